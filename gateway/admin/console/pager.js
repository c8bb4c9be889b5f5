// One page of a long list, so that the time to draw it does not grow with the list.

import { h } from "./dom.js";
import { count } from "./format.js";

/** `first` is the index of the first item shown, and `turnTo` is given a page's number. */
export function paged(items, perPage, wanted, turnTo) {
  const lastPage = Math.max(0, Math.ceil(items.length / perPage) - 1);
  const page = Math.min(wanted, lastPage);
  const first = page * perPage;
  const shown = items.slice(first, first + perPage);
  const turn = (label, to) => {
    const isPossible = to >= 0 && to <= lastPage;
    const onclick = () => isPossible && turnTo(to);
    return h("button.button", { "aria-disabled": !isPossible, onclick }, label);
  };
  return {
    first,
    shown,
    range: `${count(first + 1)}–${count(first + shown.length)} of ${count(items.length)}`,
    buttons: lastPage > 0 && [turn("Previous", page - 1), turn("Next", page + 1)],
  };
}

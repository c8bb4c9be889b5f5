// The event as stored, beside what a target gets.

import { h, remembering } from "./dom.js";
import { count, plural } from "./format.js";
import { areAlike, differences, layOut, withContext } from "./json.js";
import { paged } from "./pager.js";
import { icon } from "./parts.js";
import { change } from "./store.js";

const MOST_LINES_SHOWN = 1500;
const REQUESTS_PER_PAGE = 2;
const LONGEST_VALUE = 2000;
const LONGEST_NAME_PART = 40;

const layOutStored = remembering(layOut);

/** With `onlyChanges` null, payloads that are too long to show whole show what differs. */
export const payloads = remembering((stem, target, onlyChanges, page, original, ...bodies) => {
  const turnTo = (requestPage) => change({ requestPage });
  const { first, shown, range, buttons } = paged(bodies, REQUESTS_PER_PAGE, page, turnTo);
  const [stored, onPage] = [layOutStored(original), shown.map(layOut)];
  // A line of the original is marked only if no request has it, on any page.
  const needsAll = buttons && onPage.every((each) => areAlike(stored, each));
  const sent = needsAll ? bodies.map(layOut) : onPage;
  const all = [stored, ...sent];
  const obstacle = whyNotCompared(stored, sent);
  const isCompared = sent.length > 0 && !obstacle;
  const isLong = all.some((each) => each.lines.length > MOST_LINES_SHOWN);
  const isFolded = isCompared && (onlyChanges ?? isLong);
  const pane = (document, others, mark, about) => {
    const changed = isCompared ? differences(document, others) : new Set();
    const lines = isFolded ? withContext(document, changed) : document.lines;
    return payload({ ...about, lines, changed, mark, whole: document.whole });
  };
  const paneOfSent = (document, index) => {
    const part = bodies.length > 1 && `request ${first + index + 1}`;
    const title = [`For ${target}`, part].filter(Boolean).join(", ");
    const file = `${stem}-${fileName("for", target, part)}`;
    return pane(document, [stored], "ins", { title, file, text: shown[index] });
  };
  const onchange = (event) => change({ onlyChanges: event.target.checked });
  const toggle = h("input", { type: "checkbox", checked: isFolded, onchange });
  const place = h("span.footnote", `Requests ${range}`);
  return [
    h(".comparison", isCompared ? h("label.check", toggle, "Only what differs") : obstacle),
    buttons && h("nav.pager", { "aria-label": "Requests" }, place, buttons),
    h(
      ".payloads",
      pane(stored, sent, "del", { title: "Original", file: `${stem}-original`, text: original }),
      onPage.length > 0 && h("div", { key: first }, onPage.map(paneOfSent)),
    ),
  ];
});

/** Joins the parts into a name that every file system takes. */
export function fileName(...parts) {
  const safe = (part) => [...part.replace(/[^\p{L}\p{N}_.]+/gu, "-")].slice(0, LONGEST_NAME_PART);
  return parts
    .filter(Boolean)
    .map((part) => safe(part).join(""))
    .join("-");
}

function whyNotCompared(stored, sent) {
  if (sent.length && ![stored, ...sent].every((each) => each.whole)) {
    return "These are too long to compare here.";
  }
  const isOtherFormat = sent.some((each) => !areAlike(stored, each));
  return isOtherFormat && "This target takes another format, so the lines are not compared.";
}

function payload({ title, file, text, lines, changed, mark, whole }) {
  const shown = lines.slice(0, MOST_LINES_SHOWN);
  const cut = !whole || shown.length < lines.length;
  const download = {
    "aria-label": `Download: ${title}`,
    title: "Download",
    onclick: () => save(text, `${file}.json`),
  };
  return h(
    ".payload",
    h(
      "header",
      h("h4", title),
      changed.size > 0 && h("span.footnote", `${plural(changed.size, "line")} marked`),
      h("button.button.subtle", download, icon("download")),
    ),
    h(
      "pre",
      { tabindex: 0, role: "group", "aria-label": title },
      shown.map((line) => h(`${changed.has(line) ? mark : "span"}.line`, content(line))),
      !lines.length && whole && h("span.note", "Nothing here differs."),
      cut && h("span.note", `Cut after ${count(shown.length)} lines. Download it for the rest.`),
    ),
  );
}

function content({ depth, key, value, closer, comma }) {
  const kind = /^[{}[\]]/.test(value) ? null : value.startsWith('"') ? "string" : "literal";
  const shown = value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value;
  return [
    "  ".repeat(depth),
    key && [h("span.key", key), ": "],
    kind ? h("span", { class: kind }, shown) : shown,
    `${closer ?? ""}${comma ? "," : ""}\n`,
  ];
}

function save(text, download) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}

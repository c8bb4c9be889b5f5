// One dataset: who writes and reads it, what each target calls it, the fix, and its events.

import { copyTextOf } from "./actions.js";
import { CONFLICTS, isOpened, unresolvedTag } from "./datasets.js";
import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { sentName } from "./names.js";
import { ago, detailsHeader, icon, loading, notFound, table } from "./parts.js";
import { allJobs, datasetPicture } from "./picture.js";
import { openDataset } from "./place.js";
import { eventRow } from "./rows.js";
import { state } from "./store.js";

export function datasetDetails() {
  if (!state.dataset) return loading();
  const { dataset, yaml, missing } = state.dataset;
  if (missing) return notFound("This dataset is not in the buffer", missing);
  // Finding conflicts takes every dataset, so only the list has them, when it asks for them.
  const conflicts = state.datasets?.rows?.find(isOpened)?.conflicts ?? [];
  return [
    detailsHeader(dataset.name, unresolvedTag(dataset), {
      Namespace: dataset.namespace,
      Events: count(dataset.events),
      "Last seen": ago(dataset.last_seen),
    }),
    datasetPicture(dataset),
    allJobs("writers", dataset.writers),
    allJobs("readers", dataset.readers),
    conflicts.length > 0 && h("section", conflicts.map(conflict)),
    names(dataset),
    fix(dataset, yaml),
    events(dataset),
  ];
}

function conflict({ kind, targets, datasets, count: total }) {
  const link = (each) => h("button.link", { onclick: () => openDataset(each) }, each.name);
  const item = (each) => h("li", link(each), " ", h("span", each.namespace));
  return h(
    ".notice.warn",
    h("b", CONFLICTS[kind].title, targets.length > 0 && ` at ${targets.join(", ")}`),
    h(
      "ul",
      datasets.filter((each) => !isOpened(each)).map(item),
      total > datasets.length && h("li", `and ${count(total - datasets.length)} more`),
    ),
  );
}

function names({ targets }) {
  const row = ([target, at]) =>
    h(
      "tr",
      h("th", { scope: "row" }, target),
      h(
        "td.renamed",
        at.name === null ? h("span", "Not sent") : sentName(at),
        at.also?.map((other) => [h("span", "and, from other events"), sentName(other)]),
      ),
      h("td.rule", at.fix && h("span.warn.plain", "Unresolved"), at.rule),
    );
  return h(
    "section.at-targets",
    h("h3", "At each target"),
    table(["Target", "Name", "Rule"], Object.entries(targets).map(row)),
  );
}

function fix({ targets }, yaml) {
  const hints = new Set(Object.values(targets).flatMap((at) => at.fix ?? []));
  if (!hints.size && !yaml) return null;
  const copy = { "aria-label": "Copy the fix", onclick: () => copyTextOf("fix") };
  const command = h("code", "lineage-gateway datasets --suggest");
  return h(
    "section.fix",
    h("h3", "How to resolve it"),
    [...hints].map((hint) => h("p", sentence(hint))),
    yaml && [
      h(
        ".payload",
        h(
          "header",
          h("h4", "For the config"),
          h("button.button.subtle", copy, icon("copy"), "Copy"),
        ),
        h("pre", { id: "fix", tabindex: 0, role: "group", "aria-label": "The fix" }, yaml),
      ),
      h("p.footnote", command, " prints the entries for every unresolved dataset."),
    ],
  );
}

function events(dataset) {
  const found = state.datasetEvents?.events;
  const command = h("code", "lineage-gateway trace --dataset");
  return h(
    "section",
    h("h3", "Its events"),
    found ? h("ul.its-events", { "aria-label": "Its events" }, found.map(eventRow)) : loading(),
    found?.length < dataset.events &&
      h("p.footnote", `These are the newest ${count(found.length)}; `, command, " lists more."),
  );
}

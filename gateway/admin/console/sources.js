// Under the targets: what else the gateway reads, and its replicas.

import { h } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { ago, badge } from "./parts.js";
import { state } from "./store.js";

export function sources() {
  const { receivers, discovery, replicas } = state.status;
  const all = [...Object.entries(receivers).map(receiver), ...discovery.map(index)];
  if (replicas.length) all.push(h("li.card", h("b", "Replicas"), replicas.map(replica)));
  return all.length > 0 && h("ul.sources", { "aria-label": "Sources" }, all);
}

function replica({ name, version, delivers, problem }) {
  const props = { class: problem && "warn", title: `Version ${version}` };
  return h("span.plain", props, name, delivers && h("b", " delivers"));
}

function receiver([name, { state: condition, url, lag, refused, lost, last_event_at: last }]) {
  return h(
    "li.card",
    h("b", "Receiver ", name),
    badge(condition),
    h("span", url),
    h("span", lag === null ? "lag unknown" : `lag ${count(lag)}`),
    last && h("span", "last event ", ago(last)),
    refused > 0 && h("span.warn.plain", `${count(refused)} refused`),
    lost > 0 && h("span.bad.plain", `${count(lost)} lost`),
  );
}

function index(summary) {
  const { metalake, url, age_seconds: age, problems, problem_count: total } = summary;
  const sizes = Object.entries({
    table: summary.tables,
    "table location": summary.table_locations,
    topic: summary.topics,
    fileset: summary.filesets,
  }).flatMap(([noun, number]) => (number ? plural(number, noun) : []));
  return h(
    "li.card",
    h("b", "Discovery"),
    h("span", metalake, " at ", url),
    h("span", [plural(summary.catalogs, "catalog"), ...sizes].join(", ")),
    h("span", age === null ? "no whole index yet" : `index ${duration(age)} old`),
    total > 0 &&
      h(
        "details",
        h("summary.warn.plain", plural(total, "problem")),
        problems.map((problem) => h("span.said", problem)),
      ),
  );
}

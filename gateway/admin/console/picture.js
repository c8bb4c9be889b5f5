// An event's inputs, job and outputs; a dataset between its writers and readers.

import { h, remembering } from "./dom.js";
import { count } from "./format.js";
import { openDataset, showList } from "./place.js";

const MOST_BOXES = 5;
const LABEL = { "aria-label": "Lineage" };
const OPENERS = {
  dataset: openDataset,
  job: ({ name }) => showList({ view: "events", search: name }),
};

export const eventPicture = remembering((body) => {
  const { job, dataset, inputs, outputs } = JSON.parse(body);
  if (!job) return h("figure.picture.single", LABEL, box("dataset", dataset ?? {}));
  return picture(
    side("Inputs", "dataset", inputs),
    box("job", job),
    side("Outputs", "dataset", outputs),
  );
});

export function datasetPicture(dataset) {
  return picture(
    side("Writers", "job", dataset.writers),
    box("dataset", dataset),
    side("Readers", "job", dataset.readers),
  );
}

/** The jobs of one side in a list, if the picture has no room for them all. */
export function allJobs(title, jobs) {
  const link = (job) => h("button.link", { onclick: () => OPENERS.job(job) }, job.name);
  const item = (job) => h("li", link(job), " ", h("span", job.namespace));
  if (jobs.length <= MOST_BOXES) return null;
  const summary = h("summary", `All ${count(jobs.length)} ${title}`);
  return h("details.jobs", summary, h("ul", jobs.map(item)));
}

function picture(left, centre, right) {
  const height = Math.max(left.boxes.length, right.boxes.length);
  return h(
    "figure.picture",
    LABEL,
    h("ul", { "aria-label": left.title }, left.boxes),
    wires(left.wired, height, true),
    centre,
    wires(right.wired, height, false),
    h("ul", { "aria-label": right.title }, right.boxes),
  );
}

function side(title, kind, all) {
  const ghost = (amount) => h("li", h(".box.ghost", `${amount} ${title.toLowerCase()}`));
  if (!all?.length) return { title, wired: 0, boxes: [ghost("No")] };
  const shown = all.length > MOST_BOXES ? all.slice(0, MOST_BOXES - 1) : all;
  const boxes = shown.map((each) => h("li", box(kind, each)));
  const rest = all.length - shown.length;
  if (rest) boxes.push(ghost(`${count(rest)} more`));
  return { title, wired: boxes.length, boxes };
}

function box(kind, named) {
  const [namespace, name] = [String(named.namespace), String(named.name)];
  const onclick = () => OPENERS[kind]({ namespace, name });
  const props = { class: kind, title: `${namespace}\n${name}`, onclick };
  return h("button.box", props, h("b", name), h("span", namespace));
}

// One unit of height is one box with its gap, and both columns are centred on the job.
function wires(number, height, inward) {
  const curves = Array.from({ length: number }, (_, index) => {
    const outer = (height - number) / 2 + index + 0.5;
    const [from, to] = inward ? [outer, height / 2] : [height / 2, outer];
    return h("path", { d: `M0,${from}C.5,${from} .5,${to} 1,${to}` });
  });
  const props = { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none" };
  return h(".wires", { "aria-hidden": true, class: !number && "none" }, h("svg", props, curves));
}

// JSON text laid out as lines. It is never parsed into values, which would round large numbers.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const MOST_LINES = 2_000_000;

/** The first line is the root, and a line that opens a bracket has `children`. */
export function layOut(text) {
  const lines = [];
  let parent = null;
  let key = null;
  for (const [token] of text.matchAll(TOKEN)) {
    if (lines.length >= MOST_LINES) return { lines, whole: false };
    if (token === ":") continue;
    if (token === ",") {
      lines.at(-1).comma = true;
    } else if (token === "}" || token === "]") {
      if (parent.children.length) lines.push({ depth: parent.depth, value: token, opener: parent });
      else parent.closer = token;
      parent = parent.parent;
    } else if (parent?.value === "{" && key === null) {
      key = readable(token);
    } else {
      const children = token === "{" || token === "[" ? [] : null;
      const depth = parent ? parent.depth + 1 : 0;
      const line = { depth, key, value: readable(token), parent, children, comma: false };
      lines.push(line);
      parent?.children.push(line);
      if (children) parent = line;
      key = null;
    }
  }
  return { lines, whole: true };
}

// "\u68a8" and "梨" are the same string, and must neither differ nor be shown as an escape.
function readable(token) {
  return token.includes("\\") ? JSON.stringify(JSON.parse(token)) : token;
}

/** Whether the two are one kind of document, so that their differences tell something. */
export function areAlike(document, other) {
  const keys = new Set(document.lines[0].children?.map((line) => line.key));
  return Boolean(other.lines[0].children?.some(({ key }) => key && keys.has(key)));
}

/** The lines of `document` that none of `others` has, whatever the order of keys. */
export function differences(document, others) {
  const changed = new Set(document.lines);
  const pairs = others.map((other) => [document.lines[0], other.lines[0]]);
  while (pairs.length) {
    const [ours, theirs] = pairs.pop();
    if (ours.value !== theirs?.value) continue;
    changed.delete(ours);
    if (!ours.children) continue;
    const matches = counterparts(ours, theirs);
    ours.children.forEach((child, index) => pairs.push([child, matches[index]]));
  }
  for (const line of changed) if (line.opener && !changed.has(line.opener)) changed.delete(line);
  return changed;
}

// Where a list has gained or lost an item, the others have moved, so they are found by name.
function counterparts(ours, theirs) {
  const isList = ours.value === "[";
  if (isList && ours.children.length === theirs.children.length) return theirs.children;
  const label = isList ? nameOf : (line) => line.key;
  const byLabel = new Map(theirs.children.map((line) => [label(line), line]));
  byLabel.delete(undefined);
  const named = ours.children.map((line) => byLabel.get(label(line)));
  if (!isList) return named;
  const taken = new Set(named);
  const rest = theirs.children.filter((line) => !taken.has(line)).values();
  return named.map((line) => line ?? rest.next().value);
}

function nameOf({ children, value }) {
  return children ? children.find(({ key }) => key === '"name"')?.value : value;
}

/** The changed lines, with the brackets that enclose them. */
export function withContext(document, changed) {
  const wanted = new Set();
  for (let line of changed) {
    for (; line && !wanted.has(line); line = line.parent) wanted.add(line);
  }
  return document.lines.filter((line) => wanted.has(line.opener ?? line));
}

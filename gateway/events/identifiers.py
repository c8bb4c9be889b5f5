"""The one walk over every place where a dataset or a job is named.

A facet's content is never validated, so any JSON may stand anywhere inside one. What is not in the
published shape is passed over and left as it came. Symlinks are evidence of other names, not
references, and are never renamed.
"""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from gateway.events.facets import editable, facet, facets_of, objects
from gateway.events.merging import distinct_references, merge_datasets
from gateway.events.model import Event

Dataset = dict[str, Any]
Identifier = tuple[str, str]
"""A namespace and a name."""
Rename = Callable[[str, str], Identifier | None]

SIDES = ("inputs", "outputs")
_PARENT_FACETS = ("parent", "parentRun")
_FACETS_WITH_JOBS = (*_PARENT_FACETS, "jobDependencies")
_REFERRING_FACETS = frozenset({"columnLineage", "lineage", "lifecycleStateChange"})


class Changes(Struct, gc=False):
    """How many of the event's own datasets were affected, and how many references."""

    renamed: int = 0
    removed: int = 0
    merged: int = 0
    references: int = 0

    def __bool__(self) -> bool:
        return bool(self.renamed or self.removed or self.references)


def datasets(event: Event) -> list[Dataset]:
    """Return the event's own datasets: its inputs and outputs, or a DatasetEvent's dataset."""
    own = [*event.get("inputs", ()), *event.get("outputs", ())]
    if "dataset" in event:
        own.append(event["dataset"])
    return own


def datasets_by_side(event: Event) -> list[tuple[str, Dataset]]:
    """Return each of the event's own datasets after its key: inputs, outputs or dataset."""
    return [
        (key, each)
        for key in (*SIDES, "dataset")
        if key in event
        for each in datasets({key: event[key]})
    ]


def is_named(value: Any) -> bool:
    """Tell whether a value is an object with a namespace and a name."""
    return type(value) is dict and type(value.get("namespace")) is type(value.get("name")) is str


def rename_datasets(
    event: Event,
    rename: Rename,
    rename_own: Callable[[Dataset], Identifier | None] | None = None,
) -> Changes:
    """Rename the event's datasets and every reference to a dataset, in place.

    None removes a dataset and its references; a DatasetEvent then has no `dataset` left. Datasets
    that come to share a name on one side are merged. `rename_own`, if given, names the event's own
    datasets in place of `rename`, and has seen them all before the first reference is renamed.
    """
    walk = _Renaming(rename, rename_own)
    own = datasets(event)
    renamed, removed = walk.rename_own(own)
    for dataset in own:
        if not _REFERRING_FACETS.isdisjoint(dataset.get("facets", ())):
            walk.rename_in_facets(dataset["facets"])
    if _has_job_lineage(event):
        for holder in editable_job_holders(event):
            if facet(holder.get("job"), "lineage"):
                walk.rename_in_job_lineage(holder["job"]["facets"])
    if removed:
        _remove(event, removed)
    if renamed:
        for side in SIDES:
            if _may_repeat(event.get(side, [])):
                walk.changes.merged += _merge(event[side], renamed)
    return walk.changes


def rename_jobs(event: Event, rename: Callable[[str, str], Identifier]) -> int:
    """Rename the event's job and every reference to a job, in place; return how many changed."""
    changed = 0
    for job in _editable_jobs(event):
        # A job in a lineage facet may go without a name, and must not gain one.
        old = job["namespace"], job.get("name") or ""
        if (new := rename(*old)) != old:
            job["namespace"] = new[0]
            if old[1]:
                job["name"] = new[1]
            changed += 1
    return changed


class _Renaming:
    """One event's pass, which asks about each distinct identifier once.

    It copies only the way to each reference, and lets go of the old one as it goes: a deep copy
    would double the memory of a large event.
    """

    __slots__ = ("_answers", "_rename", "_rename_own", "changes")

    def __init__(
        self, rename: Rename, rename_own: Callable[[Dataset], Identifier | None] | None
    ) -> None:
        self._rename = rename
        self._rename_own = rename_own
        self._answers: dict[Identifier, Identifier | None] = {}
        self.changes = Changes()

    def rename_own(self, own: list[Dataset]) -> tuple[set[int], set[int]]:
        """Return the ids of the objects that were renamed, and of those to be removed."""
        renamed, removed = set(), set()
        for dataset in own:
            old = dataset["namespace"], dataset["name"]
            new = self._rename_own(dataset) if self._rename_own else self._answer(old)
            if new is None:
                removed.add(id(dataset))
            elif new != old:
                dataset["namespace"], dataset["name"] = new
                renamed.add(id(dataset))
        self.changes.renamed, self.changes.removed = len(renamed), len(removed)
        return renamed, removed

    def rename_in_facets(self, facets: dict[str, Any]) -> None:
        if type(facets.get("columnLineage")) is dict:
            columns = facets["columnLineage"] = facets["columnLineage"].copy()
            self._rename_in_fields(columns, "inputFields")
            self._rename_list(columns, "dataset")
        if type(facets.get("lineage")) is dict:
            lineage = facets["lineage"] = facets["lineage"].copy()
            self._rename_in_lineage(lineage)
        change = facets.get("lifecycleStateChange")
        if type(change) is dict and (previous := change.get("previousIdentifier")):
            change = facets["lifecycleStateChange"] = change.copy()
            if renamed := self._renamed([previous]):
                change["previousIdentifier"] = renamed[0]
            else:
                del change["previousIdentifier"]

    def rename_in_job_lineage(self, facets: dict[str, Any]) -> None:
        lineage = facets["lineage"] = facets["lineage"].copy()
        if type(lineage.get("entries")) is list:
            # Entries that come to share a name stay apart, since each has inputs of its own.
            entries = lineage["entries"] = self._renamed(lineage["entries"], distinct=False).copy()
            for index, entry in enumerate(entries):
                if type(entry) is dict:
                    entry = entries[index] = entry.copy()
                    self._rename_in_lineage(entry)

    def _rename_in_lineage(self, lineage: dict[str, Any]) -> None:
        self._rename_list(lineage, "inputs")
        self._rename_in_fields(lineage, "inputs")

    def _rename_in_fields(self, holder: dict[str, Any], key: str) -> None:
        if type(holder.get("fields")) is not dict:
            return
        fields = holder["fields"] = holder["fields"].copy()
        emptied = []
        for name, field in fields.items():
            if type(field) is dict and type(references := field.get(key)) is list and references:
                if renamed := self._renamed(references):
                    field = fields[name] = field.copy()
                    field[key] = renamed
                else:
                    emptied.append(name)
        # An empty list would claim that the column comes from nothing.
        for name in emptied:
            del fields[name]

    def _rename_list(self, holder: dict[str, Any], key: str) -> None:
        if type(references := holder.get(key)) is list:
            holder[key] = self._renamed(references)

    def _renamed(self, references: list[Any], *, distinct: bool = True) -> list[Any]:
        answers, changed, kept = self._answers, 0, []
        for reference in references:
            # This loop runs once per column: the shape is checked only for a new identifier.
            try:
                old = reference["namespace"], reference["name"]
                new = answers.get(old)
            except (KeyError, TypeError):
                kept.append(reference)
                continue
            if reference.get("type") == "JOB":
                new = old
            elif new is None:
                new = self._answer(old) if is_named(reference) else old
            if new != old:
                changed += 1
                if new is None:
                    continue
                reference = reference.copy()
                reference["namespace"], reference["name"] = new
            kept.append(reference)
        if not changed:
            return references
        self.changes.references += changed
        return distinct_references(kept) if distinct and _may_repeat(kept) else kept

    def _answer(self, old: Identifier) -> Identifier | None:
        if old not in self._answers:
            self._answers[old] = self._rename(*old)
        return self._answers[old]


def _may_repeat(items: list[Any]) -> bool:
    """A quick test that spares nearly every list the work of merging."""
    try:
        return len(items) > 1 and len({(e["name"], e.get("field")) for e in items}) < len(items)
    except (KeyError, TypeError):
        return True


def _remove(event: Event, removed: set[int]) -> None:
    for side in SIDES:
        if event.get(side):
            event[side] = [each for each in event[side] if id(each) not in removed]
    if id(event.get("dataset")) in removed:
        del event["dataset"]


def _merge(side: list[Any], renamed: set[int]) -> int:
    """Merge the datasets that renaming gave one name; those that were sent alike stay as sent."""
    groups: dict[Identifier, list[Dataset]] = {}
    for dataset in side:
        groups.setdefault((dataset["namespace"], dataset["name"]), []).append(dataset)
    absorbed: set[int] = set()
    for group in groups.values():
        if len(group) > 1 and any(id(each) in renamed for each in group):
            merge_datasets(group)
            absorbed.update(map(id, group[1:]))
    side[:] = [each for each in side if id(each) not in absorbed]
    return len(absorbed)


def editable_job_holders(event: Event) -> list[dict[str, Any]]:
    """Return the holders, each with a run, a job and maps of facets that may be changed."""
    run = event.get("run", {})
    for name in _FACETS_WITH_JOBS:
        if name in facets_of(run):
            editable(run["facets"], name)
    return _job_holders(event)


def _job_holders(event: Event) -> list[dict[str, Any]]:
    """Return every object that has a `job` beside a `run`: the event, parents, dependencies."""
    holders = [event]
    for holder in holders:
        run = holder.get("run")
        if type(run) is not dict or type(facets := run.get("facets")) is not dict:
            continue
        for name in _PARENT_FACETS:
            if type(parent := facets.get(name)) is dict:
                holders.append(parent)
                if type(root := parent.get("root")) is dict:
                    holders.append(root)
        if type(dependencies := facets.get("jobDependencies")) is dict:
            holders += objects(dependencies.get("upstream"))
            holders += objects(dependencies.get("downstream"))
    return holders


def _has_job_lineage(event: Event) -> bool:
    for holder in _job_holders(event):  # noqa: SIM110
        if facet(holder.get("job"), "lineage"):
            return True
    return False


def _editable_jobs(event: Event) -> list[dict[str, Any]]:
    jobs = [each["job"] for each in editable_job_holders(event) if is_named(each.get("job"))]
    for owner in jobs + datasets(event):
        facets = owner.get("facets")
        if (
            type(facets) is dict
            and type(facets.get("lineage")) is dict
            and any(map(_is_job, _named_in_lineage(facets["lineage"])))
        ):
            jobs += filter(_is_job, _named_in_lineage(editable(facets, "lineage")))
    return jobs


def _named_in_lineage(lineage: dict[str, Any]) -> Iterator[dict[str, Any]]:
    entries = objects(lineage.get("entries"))
    yield from entries
    for holder in (lineage, *entries):
        yield from objects(holder.get("inputs"))
        if type(fields := holder.get("fields")) is dict:
            for field in objects(list(fields.values())):
                yield from objects(field.get("inputs"))


def _is_job(entry: dict[str, Any]) -> bool:
    return (
        entry.get("type") == "JOB"
        and type(entry.get("namespace")) is str
        and type(entry.get("name") or "") is str
    )

"""What feeds what in one event: from its inputs and outputs, and from `lineage` facets.

Datasets carry their URN's platform and name, and facets have been mended.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from gateway.events.facets import facet
from gateway.events.identifiers import Identifier, identifier_of, is_named
from gateway.events.model import Dataset, Event, kind_of
from gateway.targets.datahub.columns import lineage_by_column
from gateway.targets.datahub.lifecycle import is_dropped

_Node = dict[str, Any]
Columns = dict[tuple[Identifier, str], list[_Node]]
"""By dataset and column, the references to the columns that it is made from."""


@dataclass(slots=True)
class Edges:
    """Those of one job or dataset. The dicts are sets that keep their order."""

    inputs: dict[Identifier, None] = field(default_factory=dict)
    outputs: dict[Identifier, None] = field(default_factory=dict)
    upstream_jobs: dict[Identifier, None] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)


class Graph:
    def __init__(self, event: Event) -> None:
        self.jobs: defaultdict[Identifier | None, Edges] = defaultdict(Edges)
        """None stands for the event's own job."""
        self.datasets: defaultdict[Identifier, Edges] = defaultdict(Edges)
        """Lineage in which no job has a part, such as a view's."""
        self._own_job = None if kind_of(event) == "dataset" else identifier_of(event["job"])
        if self._own_job is None:
            self._add_dataset_event(event["dataset"])
        else:
            self._add_job_event(event)

    def all_datasets(self) -> Iterator[Identifier]:
        for edges in chain(self.jobs.values(), self.datasets.values()):
            yield from chain(edges.inputs, edges.outputs)

    def _add_dataset_event(self, dataset: Dataset) -> None:
        if is_dropped(dataset):
            return
        edges = self.datasets[identifier_of(dataset)]
        edges.columns = _column_lineage(dataset)
        if lineage := facet(dataset, "lineage"):
            self._add_target(identifier_of(dataset), lineage, edges)

    def _add_job_event(self, event: Event) -> None:
        own = self.jobs[None]
        for dataset in event.get("inputs", ()):
            own.inputs[identifier := identifier_of(dataset)] = None
            own.columns |= _column_lineage(dataset)
            if lineage := facet(dataset, "lineage"):
                self._add_target(identifier, lineage, self.datasets[identifier])
        for dataset in event.get("outputs", ()):
            if not is_dropped(dataset):
                own.outputs[identifier := identifier_of(dataset)] = None
                own.columns |= _column_lineage(dataset)
                if lineage := facet(dataset, "lineage"):
                    self._add_target(identifier, lineage, own)
        for entry in (facet(event["job"], "lineage") or {}).get("entries", ()):
            if entry["type"] == "JOB":
                self._add_to_job(self._job(entry), entry)
            elif is_named(entry) and self._add_target(identifier_of(entry), entry, own):
                own.outputs[identifier_of(entry)] = None

    def _add_target(self, target: Identifier, lineage: _Node, edges: Edges) -> bool:
        """Add a dataset's sources to `edges`. Return False if only other jobs feed it."""
        by_others = by_own = False
        for source in _sources(lineage):
            if source["type"] == "DATASET":
                edges.inputs[identifier_of(source)] = None
                by_own = True
            elif job := self._job(source):
                self.jobs[job].outputs[target] = None
                by_others = True
            else:
                by_own = True
        for column, entry in (lineage.get("fields") or {}).items():
            sources = entry.get("inputs") or ()
            if fields := [it for it in sources if it["type"] == "DATASET" and it.get("field")]:
                edges.columns[target, column] = fields
        return by_own or not by_others

    def _add_to_job(self, job: Identifier | None, entry: _Node) -> None:
        edges = self.jobs[job]
        for source in _sources(entry):
            if source["type"] == "DATASET":
                edges.inputs[identifier_of(source)] = None
            elif (upstream := self._job(source)) != job and (named := upstream or self._own_job):
                edges.upstream_jobs[named] = None
                self.jobs.setdefault(upstream, Edges())

    def _job(self, node: _Node) -> Identifier | None:
        named = identifier_of(node) if is_named(node) else None
        return None if named == self._own_job else named


def _sources(lineage: _Node) -> Iterator[_Node]:
    for holder in (lineage, *(lineage.get("fields") or {}).values()):
        yield from holder.get("inputs") or ()


def _column_lineage(dataset: Dataset) -> Columns:
    identifier, columns = identifier_of(dataset), lineage_by_column(dataset).items()
    return {(identifier, name): it["inputFields"] for name, it in columns if it["inputFields"]}

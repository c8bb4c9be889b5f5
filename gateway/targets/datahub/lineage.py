"""Table and column lineage as proposals."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from gateway.events.identifiers import Identifier, identifier_of
from gateway.targets.datahub.columns import legal_column
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.connectors import column_case
from gateway.targets.datahub.edges import Columns, Edges
from gateway.targets.datahub.proposals import Proposal, add, patch, upsert
from gateway.targets.datahub.sizes import SizeLimit
from gateway.targets.datahub.urns import dataset_urn, field_urn
from gateway.targets.reasons import Edit

# What DataHub's own converter gives to lineage from OpenLineage.
_CONFIDENCE = 0.5


class LineageWriter:
    """For one event. Unless it `replaces` an entity's lineage, it adds to it."""

    def __init__(
        self, target: DataHubTarget, stamp: dict[str, Any], limit: SizeLimit, edits: Counter[str]
    ) -> None:
        self._target = target
        self._env = target.dataset_env
        self._folds_columns = target.dataset_urns == "connectors"
        self._stamp = stamp
        self._limit = limit
        self._edits = edits

    def of_job(
        self, job: str, edges: Edges, upstream_jobs: list[str], *, replaces: bool
    ) -> Iterator[Proposal]:
        sides = {
            "inputDatasetEdges": self.urns(edges.inputs),
            "outputDatasetEdges": self.urns(edges.outputs),
        } | ({"inputDatajobEdges": upstream_jobs} if upstream_jobs else {})
        if not any(sides.values()):
            return
        columns = self._columns(edges.columns, as_patch=not replaces)
        if replaces:
            aspect = {key: [*map(self._edge, urns)] for key, urns in sides.items()}
            deprecated: dict[str, Any] = {"inputDatasets": [], "outputDatasets": []}
            aspect |= deprecated | {"fineGrainedLineages": columns}
            yield upsert(job, "dataJobInputOutput", aspect)
        else:
            added = [add((key, urn), self._edge(urn)) for key in sides for urn in sides[key]]
            yield patch(job, "dataJobInputOutput", added + columns)

    def of_dataset(
        self, dataset: Identifier, edges: Edges, *, replaces: bool
    ) -> Iterator[Proposal]:
        sources = set(edges.inputs)
        if self._target.capture_column_level_lineage:
            sources.update(identifier_of(it) for each in edges.columns.values() for it in each)
        if not sources:
            return
        urn = dataset_urn(*dataset, self._env)
        upstreams: list[dict[str, Any]] = [
            {"dataset": it, "type": "TRANSFORMED", "auditStamp": self._stamp}
            for it in sorted(self.urns(sources))
        ]
        columns = self._columns(edges.columns, as_patch=not replaces)
        if replaces:
            aspect = {"upstreams": upstreams, "fineGrainedLineages": columns}
            yield upsert(urn, "upstreamLineage", aspect)
        else:
            added = [add(("upstreams", each["dataset"]), each) for each in upstreams]
            yield patch(urn, "upstreamLineage", added + columns)

    def urns(self, datasets: Iterable[Identifier]) -> list[str]:
        return [dataset_urn(*each, self._env) for each in datasets]

    def _edge(self, urn: str) -> dict[str, Any]:
        return {"destinationUrn": urn, "lastModified": self._stamp}

    def _columns(self, columns: Columns, *, as_patch: bool) -> list[Any]:
        if not self._target.capture_column_level_lineage:
            return []
        entries = self._fine_grained(columns)
        encoded = self._limit.array(_as_operations(entries) if as_patch else entries)
        if encoded is None:
            self._edits[Edit.COLUMN_LINEAGE_REMOVED] += 1
        return encoded or []

    def _fine_grained(self, columns: Columns) -> Iterator[dict[str, Any]]:
        for (dataset, name), sources in columns.items():
            upstreams = {self._field(identifier_of(each), each["field"]) for each in sources}
            yield {
                "upstreamType": "FIELD_SET",
                "upstreams": sorted(upstreams),
                "downstreamType": "FIELD_SET",
                "downstreams": [self._field(dataset, name)],
                "transformOperation": _operation(sources),
                "confidenceScore": _CONFIDENCE,
            }

    def _field(self, dataset: Identifier, column: str) -> str:
        if self._folds_columns and (fold := column_case(*dataset)):
            column = fold(column)
        return field_urn(dataset_urn(*dataset, self._env), legal_column(column))


def _operation(sources: list[dict[str, Any]]) -> str:
    steps = {
        ":".join(filter(None, (step.get("type"), step.get("subtype"))))
        for source in sources
        for step in source.get("transformations") or ()
    }
    return ",".join(sorted(filter(None, steps)))[:200] or "TRANSFORM"


def _as_operations(columns: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for column in columns:
        # NONE stands for the query entity, of which there is none.
        key = "fineGrainedLineages", column["transformOperation"], *column["downstreams"], "NONE"
        for upstream in column["upstreams"]:
            yield add((*key, upstream), {"confidenceScore": _CONFIDENCE})

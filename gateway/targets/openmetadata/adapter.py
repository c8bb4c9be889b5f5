"""OpenMetadata's OpenLineage endpoint."""

from collections import Counter
from typing import Any

from gateway.config.sections.rewrite import Rewrite
from gateway.events.facets import facet, map_objects
from gateway.events.identifiers import Identifier
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.verdicts import Skip
from gateway.targets.base import Verdict
from gateway.targets.conform.run_events import as_run_event
from gateway.targets.conform.spec import count
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.urls import endpoint_url
from gateway.targets.openmetadata.answers import edges_created
from gateway.targets.openmetadata.config import OpenMetadataTarget
from gateway.targets.openmetadata.facets import FACETS
from gateway.targets.openmetadata.names import table_of
from gateway.targets.reasons import Edit, SkipReason

_KEYS = frozenset({"eventTime", "eventType", "producer", "schemaURL", "run", "job", *SIDES})


class OpenMetadataAdapter(HttpAdapter):
    def __init__(self, target: OpenMetadataTarget, rewrite: Rewrite | None) -> None:
        # OpenMetadata's own clients are given its address with /api at the end.
        root, mark, query = target.url.partition("?")
        if root.rstrip("/").count("/") > 2:
            root = root.rstrip("/").removesuffix("/api")
        super().__init__(target, endpoint_url(root + mark + query, "/api/v1/openlineage/lineage"))
        self._types = target.event_type_filter

    def name_of(self, dataset: Dataset) -> Identifier:
        return table_of(dataset)

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = as_run_event(event, "OpenMetadata", edits)
        if (event.get("eventType") or "COMPLETE") not in self._types:
            detail = f"OpenMetadata acts only on {', '.join(self._types)} (event_type_filter)"
            raise Skip(SkipReason.IGNORED_EVENT_TYPE, detail)
        if missing := [side for side in SIDES if not event.get(side)]:
            detail = f"OpenMetadata makes no edge without {' and '.join(missing)}"
            raise Skip(SkipReason.NO_INPUTS_OR_OUTPUTS, detail)
        count(edits, Edit.FIELD_REMOVED, len(event.keys() - _KEYS))
        event = FACETS.apply({key: each for key, each in event.items() if key in _KEYS}, edits)
        event = map_objects(event, "outputs", lambda output: _with_columns_copied(output, edits))
        return super().adapt(event, edits)

    def classify(self, status: int, body: bytes) -> Verdict:
        if (edges := edges_created(status, body)) is not None:
            return Verdict.DELIVERED if edges else Verdict.BAD_EVENT
        # EditLineage is checked for tables in general, so a 403 is not about the event.
        if status == 403 or 200 <= status < 300:
            return Verdict.UNAVAILABLE
        return super().classify(status, body)


def _with_columns_copied(output: Dataset, edits: Counter[str]) -> Dataset:
    """Producers put column lineage in `facets`, and older servers read only `outputFacets`."""
    columns, others = facet(output, "columnLineage"), output.get("outputFacets") or {}
    if columns is None or "columnLineage" in others:
        return output
    edits[Edit.COLUMN_LINEAGE_COPIED] += 1
    return {**output, "outputFacets": {**others, "columnLineage": columns}}

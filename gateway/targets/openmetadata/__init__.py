"""OpenMetadata's OpenLineage endpoint, where success is an edge and not a status."""

from collections import Counter
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gateway.clients.transport import Reply
from gateway.config.sections.rewrite import Rewrite
from gateway.events.codec import encode
from gateway.events.facets import facet, map_objects
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.names import SentName
from gateway.events.verdicts import Skip
from gateway.targets.base import Finding, KeepsOriginalNames, ReadBack, TargetType, Verdict
from gateway.targets.conform.mending import EVENT_SCHEMA, as_run_event, count
from gateway.targets.conform.transformations import with_transformations_summarized
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.openmetadata.answers import (
    OpenMetadataSender,
    edges_created,
    unresolved_datasets,
)
from gateway.targets.openmetadata.catalog_reader import OpenMetadataReader, expect
from gateway.targets.openmetadata.facets import FACETS
from gateway.targets.openmetadata.tables import (
    lasting,
    table_of,
    with_lasting_datasets,
    with_readable_names,
)
from gateway.targets.reasons import Edit, SkipReason

_EventType = Annotated[
    Literal["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"],
    BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given),
]

_KEYS = frozenset({"eventTime", "eventType", "producer", "schemaURL", "run", "job", *SIDES})

_OLDER_CREATES = (
    "unless its autoCreateEntities is off, this server creates the tables and pipelines that it "
    "does not find, whatever the bot may create"
)
_NEWER_CREATES = (
    "unless its autoCreateEntities is off, this server creates the tables that it does not find, "
    "under a mapped service and if the bot has Create, which the probe does not test"
)
# The server checks the permission, and whether the endpoint is on, only after it has parsed an
# event. One without datasets it then passes over.
_PROBE = {
    "eventTime": "2026-01-01T00:00:00.000Z",
    "eventType": "OTHER",
    "producer": "urn:lineage-gateway:probe",
    "schemaURL": EVENT_SCHEMA + "RunEvent",
    "run": {"runId": "00000000-0000-4000-8000-000000000000"},
    "job": {"namespace": "lineage-gateway", "name": "probe"},
}


class OpenMetadataTarget(KeepsOriginalNames, HttpTarget):
    can_be_read = True

    type: Literal["openmetadata"]
    """OpenMetadata, at /api/v1/openlineage/lineage."""
    event_type_filter: tuple[_EventType, ...] = Field(default=("COMPLETE",), min_length=1)
    """The types of event that the server acts on, as in its own setting eventTypeFilter."""
    carry_datasets: bool = True
    """Fill an event's empty inputs or outputs from the same run's earlier events."""

    def warnings(self) -> list[str]:
        found = super().warnings()
        if not any(map(self.filter.lets_through, self.event_type_filter)):
            found.append("no event is sent: the filter stops every type in event_type_filter")
        if self.end_open_runs and "ABORT" not in self.event_type_filter:
            found.append("end_open_runs has no effect: event_type_filter lacks ABORT")
        return found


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

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        return [SentName(*identifier_of(each)) if each else None for each in lasting(event)]

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = as_run_event(event, "OpenMetadata", edits)
        if (event.get("eventType") or "COMPLETE") not in self._types:
            detail = f"OpenMetadata acts only on {', '.join(self._types)} (event_type_filter)"
            raise Skip(SkipReason.IGNORED_EVENT_TYPE, detail)
        given, event = event, with_lasting_datasets(event, edits)
        if missing := [side for side in SIDES if not event.get(side)]:
            detail = f"OpenMetadata makes no edge without {' and '.join(missing)}"
            if any(map(given.get, missing)):
                detail += ", and is sent no table that is gone, and no renamed fileset or topic"
            raise Skip(SkipReason.NO_INPUTS_OR_OUTPUTS, detail)
        count(edits, Edit.FIELD_REMOVED, len(event.keys() - _KEYS))
        event = FACETS.apply({key: each for key, each in event.items() if key in _KEYS}, edits)
        event = with_transformations_summarized(with_readable_names(event, edits), edits)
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


def _what_it_creates(reply: Reply) -> str:
    if edges_created(reply.status, reply.body) is None:
        return ""
    return _OLDER_CREATES if unresolved_datasets(reply.body) is None else _NEWER_CREATES


async def _probe(target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> Finding:
    advice = "the token was refused; use that of a bot with EditLineage on tables"
    return await probe_http(
        target, adapter, body=encode(_PROBE), when_refused=advice, remark=_what_it_creates
    )


def _read_back(target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> ReadBack:
    return ReadBack(expect, partial(OpenMetadataReader, target, adapter))


TYPE = TargetType(OpenMetadataTarget, OpenMetadataAdapter, OpenMetadataSender, _probe, _read_back)

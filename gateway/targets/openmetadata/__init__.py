"""OpenMetadata's OpenLineage endpoint, where success is an edge and not a status."""

import itertools
import re
from collections import Counter
from typing import Annotated, Any, Literal

import msgspec
import structlog
from msgspec import Raw, Struct
from msgspec.structs import replace
from pydantic import BeforeValidator, Field

from gateway.clients.transport import Reply
from gateway.config.sections.rewrite import Rewrite
from gateway.events.codec import encode
from gateway.events.facets import facet, map_objects
from gateway.events.identifiers import Identifier
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.names import Memo
from gateway.events.verdicts import Skip
from gateway.targets.base import NO_EDGES, Answer, Finding, KeepsOriginalNames, TargetType, Verdict
from gateway.targets.conform.mending import EVENT_SCHEMA, as_run_event, count
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender, describe
from gateway.targets.openmetadata.facets import FACETS, table_of
from gateway.targets.reasons import Edit, SkipReason

_EventType = Annotated[
    Literal["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"],
    BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given),
]

_KEYS = frozenset({"eventTime", "eventType", "producer", "schemaURL", "run", "job", *SIDES})

_COUNT = re.compile(rb'"lineageEdgesCreated"\s*:\s*(\d{1,9})\b')
_MESSAGE = re.compile(rb'"message"\s*:\s*"(?:Created (\d{1,9}) lineage edge|No lineage edges)')

_WARN_EVERY = 100
"""Of one job's events that made too few edges."""
_NO_EDGE = "OpenMetadata made no edge; replay this once it has the event's tables"
_NOT_THE_API = "the answer is not OpenMetadata's, and may be a proxy's page; check url and auth"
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


def edges_created(status: int, body: bytes) -> int | None:
    """None if this is not the answer to an event that was read.

    This uses patterns, since an answer that lists many unresolved datasets is cut off.
    For no edge, older servers answer 200 and `success`, and newer ones 400 and `failure`.
    """
    found = status in (200, 400) and (_COUNT.search(body) or _MESSAGE.search(body))
    return int(found[1] or 0) if found else None


class _Sides(Struct):
    inputs: list[Raw] = []
    outputs: list[Raw] = []


class OpenMetadataSender(HttpSender):
    def __init__(self, target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> None:
        super().__init__(target, adapter)
        self._partial_results: Memo[str, itertools.count[int]] = Memo(lambda job: itertools.count())

    def _judge(self, reply: Reply, body: bytes, job: str) -> Answer:
        edges = edges_created(reply.status, reply.body)
        if edges is None and 200 <= reply.status < 300:
            return Answer(Verdict.UNAVAILABLE, reply.status, _NOT_THE_API)
        answer = super()._judge(reply, body, job)
        if edges == 0:
            return replace(answer, reason=NO_EDGES, detail=f"{_NO_EDGE}: {answer.detail}")
        if edges:
            self._warn_if_partial(reply, body, job, edges)
        return answer

    def _warn_if_partial(self, reply: Reply, body: bytes, job: str, edges: int) -> None:
        """Older servers do not say so, but they make one edge for each input and output."""
        sides = msgspec.json.decode(body, type=_Sides)
        pairs = len(sides.inputs) * len(sides.outputs)
        if edges < pairs and next(self._partial_results[job]) % _WARN_EVERY == 0:
            said = describe(reply, self._client)
            structlog.get_logger().warning(
                "edges_missing", host=self._url.host, job=job, made=edges, of=pairs, answer=said
            )


async def _probe(target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> Finding:
    advice = "the token was refused; use that of a bot with EditLineage on tables"
    return await probe_http(target, adapter, body=encode(_PROBE), when_refused=advice)


TYPE = TargetType(OpenMetadataTarget, OpenMetadataAdapter, OpenMetadataSender, _probe)

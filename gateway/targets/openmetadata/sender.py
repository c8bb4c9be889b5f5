"""Requests to OpenMetadata, where success is an edge and not a status."""

from itertools import count

import msgspec
import structlog
from msgspec import Raw, Struct
from msgspec.structs import replace

from gateway.clients.transport import Reply
from gateway.events.codec import encode
from gateway.events.memo import Memo
from gateway.targets.base import NO_EDGES, Answer, Finding, Verdict
from gateway.targets.conform.spec import EVENT_SCHEMA
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender, describe
from gateway.targets.openmetadata.adapter import OpenMetadataAdapter
from gateway.targets.openmetadata.answers import edges_created
from gateway.targets.openmetadata.config import OpenMetadataTarget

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


class _Sides(Struct):
    inputs: list[Raw] = []
    outputs: list[Raw] = []


class OpenMetadataSender(HttpSender):
    def __init__(self, target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> None:
        super().__init__(target, adapter)
        self._partial_results: Memo[str, count[int]] = Memo(lambda job: count())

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


async def probe(target: OpenMetadataTarget, adapter: OpenMetadataAdapter) -> Finding:
    advice = "the token was refused; use that of a bot with EditLineage on tables"
    return await probe_http(target, adapter, body=encode(_PROBE), when_refused=advice)

"""Signed requests to DataZone."""

from collections.abc import Mapping

from msgspec.structs import replace
from yarl import URL

from gateway.clients.transport import Reply
from gateway.targets.base import Answer, Finding, Verdict
from gateway.targets.cloud.request_ids import request_id
from gateway.targets.datazone.adapter import DataZoneAdapter
from gateway.targets.datazone.config import DataZoneTarget
from gateway.targets.datazone.credentials import AwsCredentials
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender

# Errors that any AWS service may answer with 400, and that say nothing about the event.
_NOT_THE_EVENTS_FAULT = (
    "AccessDenied",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidSignature",
    "NotAuthorized",
    "RequestExpired",
    "Throttling",
    "UnrecognizedClient",
)


class DataZoneSender(HttpSender):
    def __init__(self, target: DataZoneTarget, adapter: DataZoneAdapter) -> None:
        super().__init__(target, adapter, AwsCredentials(target))

    def _address(self, body: bytes, replay: str | None) -> tuple[URL, Mapping[str, str]]:
        return self._url, {"Client-Token": request_id(body, replay)}

    def _judge(self, reply: Reply, body: bytes, job: str) -> Answer:
        answer = super()._judge(reply, body, job)
        if reply.headers.get("x-amzn-ErrorType", "").startswith(_NOT_THE_EVENTS_FAULT):
            return replace(answer, verdict=Verdict.UNAVAILABLE)
        return answer


async def probe(target: DataZoneTarget, adapter: DataZoneAdapter) -> Finding:
    advice = "the credentials were refused; check region, and allow datazone:PostLineageEvent"
    return await probe_http(target, adapter, AwsCredentials(target), when_refused=advice)

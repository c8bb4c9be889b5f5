"""DataZone's PostLineageEvent."""

from collections import Counter
from typing import Any

from gateway.config.sections.rewrite import Rewrite
from gateway.events.model import Event
from gateway.targets.base import Verdict
from gateway.targets.conform.run_events import as_run_event
from gateway.targets.datazone.config import DataZoneTarget
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.urls import endpoint_url

_VERDICTS = {
    402: Verdict.UNAVAILABLE,  # a quota
    403: Verdict.UNAVAILABLE,  # permission is for the whole domain
    409: Verdict.UNCLEAR,  # may be an earlier attempt with the same token, still under way
}


class DataZoneAdapter(HttpAdapter):
    def __init__(self, target: DataZoneTarget, rewrite: Rewrite | None) -> None:
        path = f"/v2/domains/{target.domain}/lineage/events"
        super().__init__(target, endpoint_url(target.base_url(), path))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        return super().adapt(as_run_event(event, "DataZone", edits), edits)

    def classify(self, status: int, body: bytes) -> Verdict:
        return _VERDICTS.get(status) or super().classify(status, body)

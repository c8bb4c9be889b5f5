"""The Data Lineage API's processOpenLineageRunEvent."""

from collections import Counter
from typing import Any

from gateway.config.sections.rewrite import Rewrite
from gateway.events.identifiers import identifier_of
from gateway.events.model import SIDES, Event
from gateway.events.verdicts import Unfit
from gateway.targets.base import Verdict
from gateway.targets.conform.run_events import as_run_event
from gateway.targets.google.config import GoogleTarget
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.urls import endpoint_url

_MAX_LINKS = 1000
_MAX_NAME_CHARACTERS = 4000
_VERDICTS = {
    403: Verdict.UNAVAILABLE,  # permission is for the whole project
    409: Verdict.UNCLEAR,  # ABORTED: another request was writing the same process
}


class GoogleAdapter(HttpAdapter):
    def __init__(self, target: GoogleTarget, rewrite: Rewrite | None) -> None:
        parent = f"projects/{target.project}/locations/{target.location}"
        path = f"/v1/{parent}:processOpenLineageRunEvent"
        super().__init__(target, endpoint_url(target.url, path))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = as_run_event(event, "Google Data Lineage", edits)
        _require_within_limits(event)
        return super().adapt(event, edits)

    def classify(self, status: int, body: bytes) -> Verdict:
        if status == 400 and b'"FAILED_PRECONDITION"' in body:
            return Verdict.UNCLEAR  # about the project's state, or the run's
        return _VERDICTS.get(status) or super().classify(status, body)


def _require_within_limits(event: Event) -> None:
    """Google does not say whether it refuses what is over a limit or cuts it, so none is sent."""
    inputs, outputs = (set(map(identifier_of, event.get(side, ()))) for side in SIDES)
    if (links := len(inputs) * len(outputs)) > _MAX_LINKS:
        raise Unfit(
            f"{len(inputs)} inputs and {len(outputs)} outputs make {links} links, and Google takes "
            f"{_MAX_LINKS} in an event; trim_partitions or datasets.exclude may leave fewer"
        )
    longest = max(map(":".join, inputs | outputs), key=len, default="")
    if len(longest) > _MAX_NAME_CHARACTERS:
        raise Unfit(
            f"the dataset {longest[:80]!r}... has a name of {len(longest)} characters, "
            f"and Google takes {_MAX_NAME_CHARACTERS}"
        )

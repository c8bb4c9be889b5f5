"""From the bytes of one event to what may be stored. Pure: `preview` runs it too."""

from collections import Counter

from msgspec import Struct

from gateway.config.sections.ingest import MAX_EVENT_DATASETS, Ingest, Redact
from gateway.events.codec import encode
from gateway.events.footprint import footprint_of
from gateway.events.model import SIDES, Event, Summary, summarize
from gateway.ingest.parsing import parse
from gateway.ingest.redact.redactor import Redactor
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.repair import repair, wrong_type


class CleanEvent(Struct, frozen=True, gc=False):
    body: bytes
    """The bytes received, unless something was repaired or redacted."""
    summary: Summary
    footprint: bytes
    repairs: Counter[str]
    redactions: Counter[str]
    job_namespace: str | None
    """What the sender must be allowed, as it was sent; None for an event about a dataset."""


class EventCleaner:
    def __init__(
        self, ingest: Ingest, redact: Redact, max_datasets: int = MAX_EVENT_DATASETS
    ) -> None:
        self._max_datasets = max_datasets
        self.strict = ingest.validation == "strict"
        self._zone = ingest.zone
        self._redacts = redact.enabled
        self._redactor = Redactor(redact)
        self.scrub = self._redactor.scrub
        if self.strict:
            from gateway.ingest.strict import validate

            self._validate = validate

    def clean(self, body: bytes) -> CleanEvent:
        """Raises `Refusal`."""
        repairs: Counter[str] = Counter()
        redactions: Counter[str] = Counter()
        event, canonical = parse(body, repairs, strict=self.strict)
        self._check(event, repairs)
        # Marquez takes any event with a dataset for a DatasetEvent if its schemaURL says so.
        job_namespace = None if "dataset" in event else event["job"]["namespace"]
        if repairs:
            del canonical
            body = canonical = encode(event)
        suspect = self._redacts and self._redactor.may_find(canonical)
        del canonical
        if suspect:
            self._redactor.redact(event, redactions)
        if redactions:
            body = encode(event)
        return CleanEvent(
            body, summarize(event), footprint_of(event), repairs, redactions, job_namespace
        )

    def _check(self, event: Event, repairs: Counter[str]) -> None:
        if isinstance(event, list):
            raise Refusal(
                Reason.INVALID_EVENT,
                "an event must be an object; an array of events goes to /api/v1/lineage/batch",
            )
        if not isinstance(event, dict):
            raise wrong_type("the event", dict, event)
        datasets = sum(len(event[side]) for side in SIDES if isinstance(event.get(side), list))
        if datasets > self._max_datasets:
            raise Refusal(
                Reason.TOO_LARGE,
                f"the event has {datasets} inputs and outputs, "
                f"more than server.max_event_datasets ({self._max_datasets})",
            )
        if self.strict:
            self._validate(event, self.scrub)
        else:
            repair(event, self._zone, repairs)

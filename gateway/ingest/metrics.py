"""What ingest tells operators: its metrics, the last refusals, and a few log lines."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Sequence

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from gateway.buffer.protocol import Receipt
from gateway.ingest.large import InFlightBytes
from gateway.ingest.redact.rules import Redaction
from gateway.ingest.refusal import Reason, Refusal, RefusalNote, RefusalNotes
from gateway.ingest.repair import Repair

_PREFIX = "lineage_gateway_"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_QUIET_SECONDS = 10

log = structlog.get_logger()


class IngestMetrics:
    def __init__(self, registry: CollectorRegistry, in_flight: InFlightBytes) -> None:
        def counter(name: str, text: str, label: str, values: Iterable[str] = ()) -> Counter:
            made = Counter(_PREFIX + name, text, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        self._accepted = counter("events_accepted", "Events stored, by the sender's key.", "key")
        self._refused = counter(
            "events_refused", "Events that the gateway refused.", "reason", Reason
        )
        self._repairs = counter("repairs", "Repairs to stored events.", "reason", Repair)
        self._redactions = counter("redactions", "Secrets that were replaced.", "reason", Redaction)
        self._rate_limited = counter(
            "requests_rate_limited", "Requests over a key's max_events_per_second.", "key"
        )
        self._last_event = Gauge(
            _PREFIX + "last_event_timestamp_seconds",
            "When this process last took an event from the key; 0 if never.",
            ["key"],
            registry=registry,
        )
        self._duplicates = Counter(
            _PREFIX + "events_duplicate",
            "Duplicates, which got 200 and were not stored.",
            registry=registry,
        )
        self.acknowledgement_seconds = Histogram(
            _PREFIX + "acknowledgement_seconds",
            "Time from a request's headers to its 200.",
            buckets=_SECONDS,
            registry=registry,
        )
        Gauge(
            _PREFIX + "in_flight_bytes", "The size of the unanswered requests.", registry=registry
        ).set_function(lambda: in_flight.held)
        self._accepted_by_key: dict[str, Counter] = {}
        self._last_event_by_key: dict[str, Gauge] = {}
        self._notes = RefusalNotes()
        self._quiet_until: dict[Reason, float] = {}

    def set_keys(self, names: Sequence[str]) -> None:
        for name in names:
            self._accepted_by_key[name] = self._accepted.labels(name)
            self._rate_limited.labels(name)
        # A key that was taken out of the config must not look like one that has gone quiet.
        for name in self._last_event_by_key.keys() - names:
            self._last_event.remove(name)
        self._last_event_by_key = {name: self._last_event.labels(name) for name in names}

    def stored(
        self,
        key_name: str,
        receipts: list[Receipt],
        repairs: Tally[str],
        redactions: Tally[str],
        *,
        is_imported: bool = False,
    ) -> None:
        # An import under a producer's key must not hide that the producer has gone quiet.
        if receipts and not is_imported and (last_event := self._last_event_by_key.get(key_name)):
            last_event.set(time.time())
        duplicates = sum(receipt.duplicate for receipt in receipts)
        if duplicates:
            self._duplicates.inc(duplicates)
        if duplicates == len(receipts):
            return
        self._accepted_by_key[key_name].inc(len(receipts) - duplicates)
        for reason, count in repairs.items():
            self._repairs.labels(reason).inc(count)
        for reason, count in redactions.items():
            self._redactions.labels(reason).inc(count)

    def refused(self, refusal: Refusal, key_name: str | None, sender: str) -> None:
        reason = refusal.reason
        self._refused.labels(reason).inc()
        if reason is Reason.RATE_LIMITED:
            self._rate_limited.labels(key_name).inc()
        note = RefusalNote(
            time.time(), key_name, refusal.status, reason.value, refusal.detail, sender, refusal.job
        )
        self._notes.add(note)
        if (now := time.monotonic()) >= self._quiet_until.get(reason, now):
            self._quiet_until[reason] = now + _QUIET_SECONDS
            log.warning(
                "refused an event",
                key_name=key_name,
                status=note.status,
                reason=note.reason,
                detail=note.detail,
                sender=sender,
                job=note.job,
            )

    def refusals(self) -> list[RefusalNote]:
        return self._notes.newest_first()

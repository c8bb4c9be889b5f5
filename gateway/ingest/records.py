"""From a body and its sender to records for the buffer.

All of it is pure, so it is the same on the loop, in the process for large events and in `preview`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.config.sections.ingest import MAX_EVENT_DATASETS, Ingest, Redact, Server
from gateway.events.codec import encode
from gateway.events.footprint import footprint_of
from gateway.events.model import REPLAY_HEADER, SIDES, Event, Summary, summarize
from gateway.events.names import glob_matcher
from gateway.events.packing import pack
from gateway.ingest.parsing import parse, split_batch
from gateway.ingest.redact.redactor import Redactor
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.repair import repair, wrong_type


class Principal(Struct, frozen=True, gc=False):
    key_name: str
    """From the config, never from a request, since it is a metric label."""
    job_namespaces: tuple[str, ...] = ("*",)
    subject: str = ""
    """Tells apart the holders of JWTs, who share one key name."""

    def may_report(self, job_namespace: str | None) -> bool:
        """None stands for an event about a dataset, which belongs to no job namespace."""
        if "*" in self.job_namespaces:
            return True
        return job_namespace is not None and glob_matcher(self.job_namespaces)(job_namespace)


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


_REPLAY_TOKEN = re.compile(r"[ -~]{1,256}")


class IngestSettings(Struct, frozen=True):
    server: Server
    ingest: Ingest
    redact: Redact


class RequestInfo(Struct, frozen=True, gc=False):
    """What the route and the headers say about a body."""

    principal: Principal
    replay: str | None
    is_batch: bool
    is_gzip: bool
    targets: tuple[str, ...] | None = None


class IngestResult(Struct, gc=False):
    results: list[Record | Refusal]
    """One for each event, in order."""
    repairs: Counter[str]
    redactions: Counter[str]


class RecordMaker:
    def __init__(self, settings: IngestSettings) -> None:
        self.settings = settings
        self.cleaner = EventCleaner(
            settings.ingest, settings.redact, settings.server.max_event_datasets
        )

    def make(self, body: bytes, info: RequestInfo) -> IngestResult:
        """Take an inflated body. Raises `Refusal`, except for a single event of a batch."""
        if not info.is_batch:
            try:
                cleaned = self.cleaner.clean(body)
                record = self._record(cleaned, info)
            except Refusal as refusal:
                refusal.job = job_in(body, self.cleaner.scrub)
                raise
            return IngestResult([record], cleaned.repairs, cleaned.redactions)
        result = IngestResult([], Counter(), Counter())
        limit = self.settings.server.max_batch_events
        for item in split_batch(body, limit, result.repairs, strict=self.cleaner.strict):
            try:
                cleaned = self.cleaner.clean(item)
                result.results.append(self._record(cleaned, info))
            except Refusal as refusal:
                job = job_in(item, self.cleaner.scrub)
                # The original's traceback would keep the decoded event alive.
                result.results.append(Refusal(refusal.reason, refusal.detail, job))
            else:
                result.repairs.update(cleaned.repairs)
                result.redactions.update(cleaned.redactions)
        return result

    def _record(self, cleaned: CleanEvent, info: RequestInfo) -> Record:
        principal = info.principal
        if not principal.may_report(cleaned.job_namespace):
            raise self._forbidden(principal, cleaned.job_namespace)
        # The digest is stored, so it covers the redacted body: no password can be guessed from it.
        sending = principal.key_name, principal.subject, info.replay, *(info.targets or ())
        digest = hashlib.sha256(encode(sending))
        digest.update(cleaned.body)
        return Record(
            summary=cleaned.summary,
            packed=pack(cleaned.body),
            size=len(cleaned.body),
            key_name=principal.key_name,
            digest=digest.digest()[:16],
            replay=info.replay,
            footprint=cleaned.footprint,
            targets=info.targets,
            job_namespaces=principal.job_namespaces,
        )

    def _forbidden(self, principal: Principal, job_namespace: str | None) -> Refusal:
        if job_namespace is None:
            problem = 'may not send a DatasetEvent, which needs job_namespaces: ["*"]'
        else:
            problem = f"may not report on job.namespace '{self.cleaner.scrub(job_namespace)}'"
        return Refusal(Reason.FORBIDDEN, f"the key '{principal.key_name}' {problem}")


def replay_token(replay: str | None) -> str | None:
    if replay is not None and not _REPLAY_TOKEN.fullmatch(replay):
        raise Refusal(
            Reason.BAD_REQUEST, f"{REPLAY_HEADER} must be 1 to 256 printable ASCII characters"
        )
    return replay


class _Job(Struct):
    name: str


class _AboutJob(Struct):
    job: _Job


class _Batch(Struct, array_like=True):
    """Unlike a list, it skips the other events, however many there are."""

    first: _AboutJob


def job_in(body: bytes, scrub: Callable[[str], str]) -> str | None:
    """The job of an event, or of a batch's first. All else is skipped, not decoded."""
    try:
        if body[:64].lstrip().startswith(b"["):
            event = msgspec.json.decode(body, type=_Batch).first
        else:
            event = msgspec.json.decode(body, type=_AboutJob)
    except (ValueError, RecursionError):
        return None
    return scrub(event.job.name) or None

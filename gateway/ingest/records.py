"""From a request's body to records for the buffer: the same on the loop and in the worker."""

import hashlib
from collections import Counter

from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.config.sections.ingest import Ingest, Redact, Server
from gateway.events.codec import encode
from gateway.events.packing import pack
from gateway.ingest.batches import split_batch
from gateway.ingest.cleaning import CleanEvent, EventCleaner
from gateway.ingest.origins import job_in
from gateway.ingest.principal import Principal
from gateway.ingest.refusal import Reason, Refusal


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


def too_large(limit: int, state: str = "") -> Refusal:
    return Refusal(
        Reason.TOO_LARGE, f"the body is larger than server.max_body_bytes ({limit}){state}"
    )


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

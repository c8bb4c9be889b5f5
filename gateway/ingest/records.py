"""From a request's body to records for the buffer: the same on the loop and in the worker."""

import hashlib
from collections import Counter

from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.config.ingest import Ingest, Redact, Server
from gateway.events.codec import encode
from gateway.events.packing import pack
from gateway.ingest.intake import Admitted, Intake
from gateway.ingest.parsing import split_batch
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.senders import Sender


class Settings(Struct, frozen=True):
    server: Server
    ingest: Ingest
    redact: Redact


class Envelope(Struct, frozen=True, gc=False):
    """What the route and the headers say about a body."""

    sender: Sender
    replay: str | None
    is_batch: bool
    is_gzip: bool


class Harvest(Struct, gc=False):
    results: list[Record | Refusal]
    """One for each event, in order."""
    repairs: Counter[str]
    redactions: Counter[str]


def too_large(limit: int, state: str = "") -> Refusal:
    return Refusal(
        Reason.TOO_LARGE, f"the body is larger than server.max_body_bytes ({limit}){state}"
    )


class RecordMaker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.intake = Intake(settings.ingest, settings.redact)

    def make(self, body: bytes, envelope: Envelope) -> Harvest:
        """Take an inflated body. Raises `Refusal`, except for a single event of a batch."""
        if not envelope.is_batch:
            admitted = self.intake.admit(body)
            record = self._record(admitted, envelope)
            return Harvest([record], admitted.repairs, admitted.redactions)
        harvest = Harvest([], Counter(), Counter())
        limit = self.settings.server.max_batch_events
        for item in split_batch(body, limit, harvest.repairs, strict=self.intake.strict):
            try:
                admitted = self.intake.admit(item)
                harvest.results.append(self._record(admitted, envelope))
            except Refusal as refusal:
                # The original's traceback would keep the decoded event alive.
                harvest.results.append(Refusal(refusal.reason, refusal.detail))
            else:
                harvest.repairs.update(admitted.repairs)
                harvest.redactions.update(admitted.redactions)
        return harvest

    def _record(self, admitted: Admitted, envelope: Envelope) -> Record:
        sender = envelope.sender
        if not sender.may_report(admitted.job_namespace):
            raise self._forbidden(sender, admitted.job_namespace)
        # The digest is stored, so it covers the redacted body: no password can be guessed from it.
        digest = hashlib.sha256(encode((sender.key_name, sender.subject, envelope.replay)))
        digest.update(admitted.body)
        return Record(
            summary=admitted.summary,
            packed=pack(admitted.body),
            size=len(admitted.body),
            key_name=sender.key_name,
            digest=digest.digest()[:16],
            replay=envelope.replay,
        )

    def _forbidden(self, sender: Sender, job_namespace: str | None) -> Refusal:
        if job_namespace is None:
            problem = 'may not send a DatasetEvent, which needs job_namespaces: ["*"]'
        else:
            problem = f"may not report on job.namespace '{self.intake.scrub(job_namespace)}'"
        return Refusal(Reason.FORBIDDEN, f"the key '{sender.key_name}' {problem}")

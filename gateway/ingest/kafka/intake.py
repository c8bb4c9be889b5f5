"""From a topic's records to the buffer, by the same steps as a request's body.

When those steps fail on a record, a sample event that is known to be good is put through them in
the same process. If that fails too, the gateway is at fault, and the record waits for as long as
it takes. If the sample passes and the record keeps failing, the record is passed over. A record
is never passed over because the buffer fails.
"""

import asyncio
import os
from collections import deque
from collections.abc import Sequence
from time import monotonic
from typing import Protocol

from msgspec import Struct

from gateway.buffer.protocol import EventSink, Record, TooLarge, Unavailable
from gateway.events.codec import encode
from gateway.events.model import REPLAY_HEADER
from gateway.ingest.http.routes import HttpIngest
from gateway.ingest.kafka.report import ReceiverReport
from gateway.ingest.large import PIECE_BYTES
from gateway.ingest.records import IngestResult, Principal, RequestInfo, replay_token
from gateway.ingest.refusal import Reason, Refusal, as_refusal, too_large
from gateway.ingest.repair import SPEC
from gateway.workers import LARGE_EVENT_BYTES, WorkerDied

_SHORTAGES = (MemoryError, OSError, WorkerDied)
"""Failures that may be for lack of memory or files, which can hit one record and then pass."""
_PAUSES_IN_A_SHORTAGE = (1, 2, 4, 8)
"""The seconds before each further try."""
_PAUSES_OTHERWISE = (0, 0)
"""Waiting mends no fault in the code, and one such fault may hit thousands of records."""
_PAUSE_WHILE_ALL_FAILS = 2
_SAMPLE = encode(
    {
        "eventTime": "2000-01-01T00:00:00Z",
        "producer": "urn:lineage-gateway:sample",
        "schemaURL": f"{SPEC}#/$defs/JobEvent",
        "job": {"namespace": "lineage-gateway", "name": "sample"},
    }
)


class TopicRecord(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class _Made(Struct):
    source: TopicRecord
    result: IngestResult | Refusal


class _FailingRecord(Struct):
    place: str
    own_failures: int = 0
    """How often in a row it failed while the sample passed."""
    next_try_at: float = 0
    problem: str = ""


class TopicIntake:
    """Holds the records of one poll until each is stored or refused, which happens in order."""

    def __init__(
        self, principal: Principal, ingest: HttpIngest, buffer: EventSink, report: ReceiverReport
    ) -> None:
        self._principal = principal
        self._ingest = ingest
        self._buffer = buffer
        self._report = report
        self._unmade: deque[TopicRecord] = deque()
        self._made: deque[_Made] = deque()
        self._one_at_a_time = False
        # It outlasts `hold`, or each rebalance would start the count again.
        self._failing: _FailingRecord | None = None

    def hold(self, records: Sequence[TopicRecord]) -> None:
        """Take these in place of any that are still held."""
        self._unmade, self._made = deque(records), deque()
        self._one_at_a_time = False

    async def store(self, positions: dict[int, int]) -> None:
        """Move each partition's position past what is done. After `Unavailable`, call again."""
        while self._unmade:
            try:
                result = await self._make(self._unmade[0])
            except Unavailable:
                await self._store_made(positions)
                raise
            self._made.append(_Made(self._unmade.popleft(), result))
            await asyncio.sleep(0)  # requests are waiting
        await self._store_made(positions)

    async def _make(self, source: TopicRecord) -> IngestResult | Refusal:
        """Raises `Unavailable` if the record is to be tried again later."""
        body, limit = source.value, self._ingest.maker.settings.server.max_body_bytes
        if not body:
            return Refusal(Reason.NOT_JSON, "the record has no value")
        if len(body) > limit:
            return too_large(limit)
        is_large = len(body) > LARGE_EVENT_BYTES
        token = dict(source.headers).get(REPLAY_HEADER)
        while True:
            failing = self._failing
            if failing and failing.place == _place(source) and monotonic() < failing.next_try_at:
                raise Unavailable(failing.problem)
            try:
                return await self._take_steps(body, token, in_worker=is_large)
            except Unavailable:
                raise
            except Exception as error:
                if refusal := await self._judge(_place(source), error, in_worker=is_large):
                    return refusal

    async def _take_steps(
        self, body: bytes, token: bytes | None, *, in_worker: bool
    ) -> IngestResult | Refusal:
        """Raises `Unavailable` while the worker is busy, and whatever a step fails with."""
        maker = self._ingest.maker
        try:
            replay = replay_token(None if token is None else token.decode("latin-1"))
            info = RequestInfo(self._principal, replay, is_batch=False, is_gzip=False)
            if not in_worker:
                return maker.make(body, info)
            pieces = (body[at : at + PIECE_BYTES] for at in range(0, len(body), PIECE_BYTES))
            return await self._ingest.large.make(
                deque(pieces), len(body), info, maker.settings, monotonic()
            )
        except Refusal as refusal:
            if refusal.status == 503:
                raise Unavailable(refusal.detail) from None
            # The original's traceback would keep the decoded event alive.
            return Refusal(refusal.reason, refusal.detail, refusal.job)

    async def _judge(self, place: str, error: Exception, *, in_worker: bool) -> Refusal | None:
        """Give the record up, or return None having set the time of its next try."""
        self._report.failed_on(place, error)
        if self._failing is None or self._failing.place != place:
            self._failing = _FailingRecord(place)
        failing, cause = self._failing, _cause(error)
        pauses = _PAUSES_IN_A_SHORTAGE if isinstance(error, _SHORTAGES) else _PAUSES_OTHERWISE
        if not await self._sample_passes(in_worker=in_worker):
            failing.own_failures, failing.next_try_at = 0, monotonic() + _PAUSE_WHILE_ALL_FAILS
            failing.problem = f"the gateway fails on {place} ({cause}), and on a good event too"
            return None
        failing.own_failures += 1
        if failing.own_failures <= len(pauses):
            failing.next_try_at = monotonic() + pauses[failing.own_failures - 1]
            failing.problem = f"the gateway failed on {place} ({cause}), and will try again"
            return None
        self._failing = None
        self._report.passed_over(place)
        # `status` gives each detail a row, so with the place in it no record hides another.
        return Refusal(
            Reason.INTERNAL_ERROR,
            f"passed over {place} after {failing.own_failures} failures ({cause}); "
            "it can be sent again from the topic",
        )

    async def _sample_passes(self, *, in_worker: bool) -> bool:
        """A refusal, as for the receiver's `job_namespaces`, also shows that the steps work."""
        try:
            await self._take_steps(_SAMPLE, None, in_worker=in_worker)
        except Unavailable:
            raise
        except Exception:
            return False
        return True

    async def _store_made(self, positions: dict[int, int]) -> None:
        while self._made:
            batch = [self._made[0]] if self._one_at_a_time else list(self._made)
            try:
                await self._append(batch)
            except Exception as error:
                # Part of a batch may be stored where the whole never will.
                self._one_at_a_time = True
                if len(batch) > 1:
                    continue
                if isinstance(error, Unavailable):
                    raise
                if not isinstance(error, TooLarge):
                    self._report.failed_on(place := _place(batch[0].source), error)
                    raise Unavailable(f"the buffer failed on {place} ({_cause(error)})") from None
                self._refuse(batch[0].source, as_refusal(error))
            for _ in batch:
                source = self._made.popleft().source
                positions[source.partition] = source.offset + 1

    async def _append(self, batch: list[_Made]) -> None:
        results = [each.result for each in batch if isinstance(each.result, IngestResult)]
        records = [record for each in results for record in each.results if type(record) is Record]
        receipts = await self._buffer.append(records) if records else []
        name = self._principal.key_name
        for result, receipt in zip(results, receipts, strict=True):
            self._ingest.metrics.stored(name, [receipt], result.repairs, result.redactions)
        if receipts:
            self._report.stored()
        for each in batch:
            if isinstance(each.result, Refusal):
                self._refuse(each.source, each.result)

    def _refuse(self, source: TopicRecord, refusal: Refusal) -> None:
        self._report.status.refused += 1
        self._ingest.metrics.refused(refusal, self._principal.key_name, _place(source))


def _place(source: TopicRecord) -> str:
    return f"{source.topic} partition {source.partition} offset {source.offset}"


def _cause(error: Exception) -> str:
    """Other exceptions' texts may quote the record."""
    if isinstance(error, OSError) and error.errno:
        return f"{type(error).__name__}: {os.strerror(error.errno)}"
    return str(error) if isinstance(error, WorkerDied) else type(error).__name__

"""From a topic's records to the buffer, by the same steps as a request's body."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from gateway.buffer.protocol import EventSink, Record, TooLarge, Unavailable
from gateway.events.model import REPLAY_HEADER
from gateway.ingest.headers import replay_token
from gateway.ingest.kafka.status import ReceiverReport
from gateway.ingest.principal import Principal
from gateway.ingest.records import IngestResult, RequestInfo, too_large
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.routes import HttpIngest, as_refusal
from gateway.workers import LARGE_EVENT_BYTES

_PIECE_BYTES = 1024 * 1024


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

    def hold(self, records: Sequence[TopicRecord]) -> None:
        """Take these in place of any that are still held."""
        self._unmade, self._made = deque(records), deque()
        self._one_at_a_time = False

    async def store(self, positions: dict[int, int]) -> None:
        """Move each partition's position past what is done. After `Unavailable`, call again."""
        while self._unmade:
            self._made.append(_Made(self._unmade[0], await self._make(self._unmade[0])))
            self._unmade.popleft()
            await asyncio.sleep(0)  # requests are waiting
        while self._made:
            batch = [self._made[0]] if self._one_at_a_time else list(self._made)
            try:
                await self._append(batch)
            except (TooLarge, Unavailable) as error:
                # Part of a batch may fit where the whole never will.
                self._one_at_a_time = True
                if len(batch) > 1:
                    continue
                if isinstance(error, Unavailable):
                    raise
                self._refuse(batch[0].source, as_refusal(error))
            for _ in batch:
                source = self._made.popleft().source
                positions[source.partition] = source.offset + 1

    async def _make(self, source: TopicRecord) -> IngestResult | Refusal:
        maker, body = self._ingest.maker, source.value
        limit = maker.settings.server.max_body_bytes
        if not body:
            return Refusal(Reason.NOT_JSON, "the record has no value")
        if len(body) > limit:
            return too_large(limit)
        try:
            token = dict(source.headers).get(REPLAY_HEADER)
            replay = replay_token(None if token is None else token.decode("latin-1"))
            info = RequestInfo(self._principal, replay, is_batch=False, is_gzip=False)
            if len(body) <= LARGE_EVENT_BYTES:
                return maker.make(body, info)
            pieces = (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))
            return await self._ingest.large.make(
                deque(pieces), len(body), info, maker.settings, time.monotonic()
            )
        except OSError as error:
            raise Unavailable(f"no process for large events: {error}") from error
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.status == 503:
                raise Unavailable(refusal.detail) from None
            # The original's traceback would keep the decoded event alive.
            return Refusal(refusal.reason, refusal.detail, refusal.job)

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
        place = f"{source.topic} partition {source.partition} offset {source.offset}"
        self._ingest.metrics.refused(refusal, self._principal.key_name, place)

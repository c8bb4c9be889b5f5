"""Appends events.

A write that timed out may still reach the log, after the producer's retry and the job's newer
events went through another replica. So each record carries a deadline, and the broker stamps it
with the time of writing. Writer and readers compare the same two numbers: a late record gets 503
and is never sent, so a wrong clock can cause a refusal but not a loss.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from gateway.buffer.kafka.access import KafkaAccess
from gateway.buffer.kafka.event_record import EventRecord, encode_event
from gateway.buffer.kafka.producer import Outgoing, Producer
from gateway.buffer.protocol import Receipt, Record, TooLarge, Unavailable
from gateway.clients.kafka.internals import murmur2

_MOST_DIGESTS = 100_000
_FRAMING_BYTES = 256
_BROKERS_TIME = 1


@lru_cache(maxsize=8192)
def partition_of(job: str, partitions: int) -> int:
    """Choose as Kafka's own clients do."""
    return int(murmur2(job.encode()) & 0x7FFFFFFF) % partitions


class Writer:
    def __init__(self, access: KafkaAccess, producer: Producer) -> None:
        self.deduplicate_seconds = 0.0
        self.ends: dict[int, int] = {}
        """By partition, the offset after the last event that this replica accepted."""
        self._topic = access.events
        self._seconds = access.settings.write_timeout_seconds
        self._producer = producer
        self._stored: OrderedDict[bytes, tuple[float, str]] = OrderedDict()
        self._under_way: dict[bytes, asyncio.Future[dict[bytes, str] | None]] = {}
        self._clock_leads: dict[int, float] = {}
        """By partition, how far its broker's clock is ahead of ours."""
        self._usual_lead = 0.0

    async def append(
        self, records: Sequence[Record], partitions: int, size_limit: tuple[int, str]
    ) -> list[Receipt]:
        if not self.deduplicate_seconds:
            return [Receipt(each) for each in await self._write(records, partitions, size_limit)]
        began = time.monotonic()
        ids: dict[bytes, str] = {}
        # Waiting for the originals first keeps this call's own events behind them.
        while original := self._first_under_way(records):
            if (written := await asyncio.shield(original)) is None:
                raise Unavailable("the first copy of this event could not be stored")
            ids |= written
        self._forget_before(began - self.deduplicate_seconds)
        fresh: dict[bytes, Record] = {}
        for record in records:
            if stored := self._stored.get(record.digest):
                ids[record.digest] = stored[1]
            elif record.digest not in ids:
                fresh.setdefault(record.digest, record)
        if fresh:
            ids |= await self._write_once(fresh, partitions, size_limit)
        return [
            Receipt(ids[each.digest], duplicate=fresh.pop(each.digest, None) is None)
            for each in records
        ]

    def _first_under_way(
        self, records: Sequence[Record]
    ) -> asyncio.Future[dict[bytes, str] | None] | None:
        for record in records:
            if original := self._under_way.get(record.digest):
                return original
        return None

    async def _write_once(
        self, fresh: dict[bytes, Record], partitions: int, size_limit: tuple[int, str]
    ) -> dict[bytes, str]:
        done = asyncio.get_running_loop().create_future()
        self._under_way.update(dict.fromkeys(fresh, done))
        ids = None
        try:
            written = await self._write(list(fresh.values()), partitions, size_limit)
            ids = dict(zip(fresh, written, strict=True))
        finally:
            for digest in fresh:
                del self._under_way[digest]
            done.set_result(ids)
        now = time.monotonic()
        for digest, event_id in ids.items():
            self._stored[digest] = (now, event_id)
        return ids

    def _forget_before(self, moment: float) -> None:
        stored = self._stored
        while stored and (len(stored) > _MOST_DIGESTS or next(iter(stored.values()))[0] < moment):
            stored.popitem(last=False)

    async def _write(
        self, records: Sequence[Record], partitions: int, size_limit: tuple[int, str]
    ) -> list[str]:
        now = time.time()
        messages: list[Outgoing] = []
        deadlines = []
        for record in records:
            key = record.summary.job.encode()
            partition = partition_of(record.summary.job, partitions)
            lead = self._clock_leads.get(partition, self._usual_lead)
            deadlines.append(int((now + lead + self._seconds) * 1000))
            value = encode_event(event := EventRecord.of(record, now, deadlines[-1]))
            if len(key) + len(value) + _FRAMING_BYTES > size_limit[0]:
                value = encode_event(replace(event, footprint=b""))
            _check_size(len(key) + len(value) + _FRAMING_BYTES, *size_limit)
            messages.append((self._topic, partition, key, value))
        acknowledgements = await self._producer.write(messages, self._seconds)
        late = False
        for each, deadline in zip(acknowledgements, deadlines, strict=True):
            late |= each.timestamp > deadline
            self.ends[each.partition] = max(each.offset + 1, self.ends.get(each.partition, 0))
            if each.timestamp_type == _BROKERS_TIME:
                self._learn_clock(each.partition, each.timestamp / 1000, now)
        if late:
            raise Unavailable("Kafka wrote the event too late by its own clock")
        return [f"{each.partition}-{each.offset}" for each in acknowledgements]

    def _learn_clock(self, partition: int, stamped: float, sent: float) -> None:
        """The stamp was made between the sending and now, which bounds the clocks' difference."""
        lead = self._clock_leads.get(partition, self._usual_lead)
        lead = min(max(lead, stamped - time.time()), stamped - sent)
        self._clock_leads[partition] = self._usual_lead = lead


def _check_size(size: int, limit: int, topic: str) -> None:
    if size > limit:
        raise TooLarge(
            f"the event takes {size} bytes compressed, and max.message.bytes of the Kafka topic "
            f"{topic} is {limit} (buffer.max_message_bytes sets it for a new topic)"
        )

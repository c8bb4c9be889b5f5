"""Reads on in the held partitions, as far as their schedules have room."""

import asyncio
from time import monotonic
from typing import Any

from aiokafka import TopicPartition, errors

from gateway.buffer.kafka.cluster import EARLIEST, LATEST, Cluster
from gateway.buffer.kafka.leased_partitions import LeasedPartitions
from gateway.buffer.kafka.offset_ranges import NO_END
from gateway.buffer.kafka.partition import Partition
from gateway.buffer.kafka.scanning import TURN_SECONDS, letter_copy

_POLL_MILLISECONDS = 100
_SMALL_BATCH = 64
_GATHER_SECONDS = 0.02
_LOOK_SECONDS = 2


class Fetcher:
    def __init__(self, consumer: Any, cluster: Cluster, leased: LeasedPartitions) -> None:
        self._consumer = consumer
        self._cluster = cluster
        self._leased = leased
        self._topic = cluster.access.events
        self._fetching: dict[int, int] = {}
        """For each partition that is not paused, the offset that the consumer will give next."""
        self._next_look = 0.0

    def pause_all(self, assigned: set[TopicPartition]) -> None:
        """Fetch nothing from a new assignment until it is known where to begin."""
        self._fetching = {}
        self._consumer.pause(*assigned)
        for each in assigned:
            self._consumer.seek(each, 0)

    def seek_to_positions(self) -> None:
        """Have the consumer fetch from the positions, where there is room."""
        for number, partition in self._leased.partitions.items():
            source, reader = TopicPartition(self._topic, number), partition.reader
            if not reader.wants_records:
                if self._fetching.pop(number, None) is not None:
                    self._consumer.pause(source)
            elif self._fetching.get(number) != reader.next_offset:
                self._fetching[number] = reader.next_offset
                self._consumer.seek(source, reader.next_offset)
                self._consumer.resume(source)

    async def poll(self) -> None:
        partitions = list(self._leased.partitions.values())
        for each in partitions:
            await self._read_copies(each)
        if monotonic() > self._next_look and any(each.reader.pending for each in partitions):
            await self._look_for_expired(partitions)
        self.seek_to_positions()
        try:
            batches = await self._consumer.getmany(timeout_ms=_POLL_MILLISECONDS)
        except errors.OffsetOutOfRangeError:
            await self.fit(list(self._leased.partitions.values()))
            return
        except errors.CorruptRecordException:
            await self._read_past_damage()
            return
        fetched = [
            (partition, self._fetching.get(partition.number), messages)
            for source, messages in batches.items()
            if (partition := self._leased.partitions.get(source.partition))
        ]
        for partition, _, messages in fetched:
            if partition.number in self._fetching:
                self._fetching[partition.number] = messages[-1].offset + 1
        for partition, expected, messages in fetched:
            await self._read(partition, expected, messages)
        if batches:
            # A fetch costs more than many events do, so a trickle is left to gather.
            small = sum(map(len, batches.values())) < _SMALL_BATCH
            await asyncio.sleep(_GATHER_SECONDS if small else 0)

    async def fit(self, partitions: list[Partition]) -> None:
        count = max((each.number + 1 for each in partitions), default=0)
        starts = await self._cluster.offsets(self._topic, count, EARLIEST)
        # Nothing is read meanwhile, so a frontier past these ends means that the log shrank.
        ends = await self._cluster.offsets(self._topic, count, LATEST)
        for each in partitions:
            each.reader.fit(starts[each.number], ends[each.number])
        self._leased.wake()

    async def _look_for_expired(self, partitions: list[Partition]) -> None:
        """Retention can take pending events from behind the position, where no fetch notices."""
        try:
            count = max(each.number + 1 for each in partitions)
            starts = await self._cluster.offsets(self._topic, count, EARLIEST)
        finally:
            self._next_look = monotonic() + _LOOK_SECONDS
        for each in partitions:
            each.reader.fit(starts[each.number], NO_END)
        self._leased.wake()

    async def _read(self, partition: Partition, expected: int | None, messages: list[Any]) -> None:
        """`expected` is the offset that the messages were fetched from."""
        reader, turn_ends = partition.reader, monotonic() + TURN_SECONDS
        for message in messages:
            if reader.next_offset != expected or not reader.wants_records:
                break
            reader.read(message)
            expected = message.offset + 1
            if monotonic() > turn_ends:
                self._leased.wake()
                await asyncio.sleep(0)
                turn_ends = monotonic() + TURN_SECONDS
        self._leased.wake()

    async def _read_past_damage(self) -> None:
        """The consumer gives nothing of a batch that fails its checksum, and does not say where."""
        for partition in list(self._leased.partitions.values()):
            if partition.reader.wants_records:
                start = partition.reader.next_offset
                messages, _, _ = await self._cluster.fetch(self._topic, partition.number, start)
                await self._read(partition, start, messages)
        self._fetching = dict.fromkeys(self._fetching, -1)

    async def _read_copies(self, partition: Partition) -> None:
        reader = partition.reader
        while reader.before_log:
            offset, restarts = reader.before_log[0], reader.restarts
            record = partition.bodies.get(offset)
            if record is None and (letter := reader.rewinds.expired.get(offset)):
                record = await letter_copy(self._cluster, letter.body)
            if reader.restarts == restarts and reader.before_log and reader.before_log[0] == offset:
                reader.read_copy(record)
                self._leased.wake()

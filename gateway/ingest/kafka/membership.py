"""One consumer's time in a receiver's group.

An offset is committed only once all before it is stored or refused. The library's heartbeats go on
while nothing is polled, so waiting for the buffer does not cost the membership.
"""

import asyncio
import heapq
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition, errors

from gateway.buffer.protocol import Unavailable
from gateway.ingest.kafka.intake import TopicIntake, TopicRecord
from gateway.ingest.kafka.report import ReceiverReport

ANSWER_SECONDS = 10
_POLL_MILLISECONDS = 200
_MOST_RECORDS = 200
_RETRY_SECONDS = 0.5
_LAG_SECONDS = 1
_PATIENCE_SECONDS = 10
"""How long the other partitions wait for one that has records and yields none."""
_GROUP_CHANGED = (errors.CommitFailedError, errors.IllegalStateError)


class PartitionMerge:
    """Takes the records of several partitions in the order of their timestamps.

    So catching up gives the order that reading live would have. Each partition's own order holds
    whatever its timestamps say.
    """

    def __init__(self, partitions: Iterable[int]) -> None:
        self._queues: dict[int, deque[TopicRecord]] = {number: deque() for number in partitions}

    def empty(self) -> list[int]:
        """Only these are polled, which bounds what is held."""
        return [number for number, queue in self._queues.items() if not queue]

    def add(self, polled: Mapping[int, Sequence[TopicRecord]]) -> None:
        for number, records in polled.items():
            self._queues[number].extend(records)

    def can_take(self, behind: Collection[int]) -> bool:
        """`behind` are the partitions that have records yet to be polled, which may be older."""
        return any(self._queues.values()) and all(self._queues[number] for number in behind)

    def take(self, behind: Collection[int], most: int) -> list[TopicRecord]:
        if not self.can_take(behind):
            return []
        heads = [(queue[0].timestamp, number) for number, queue in self._queues.items() if queue]
        heapq.heapify(heads)
        taken: list[TopicRecord] = []
        while heads and len(taken) < most:
            _, number = heapq.heappop(heads)
            queue = self._queues[number]
            taken.append(queue.popleft())
            if queue:
                heapq.heappush(heads, (queue[0].timestamp, number))
            elif number in behind:
                break
        return taken


class ReceiverMembership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, consumer: Any, topic: str, intake: TopicIntake, report: ReceiverReport
    ) -> None:
        self._consumer = consumer
        self._topic = topic
        self._intake = intake
        self._report = report
        self._assigned: list[TopicPartition] | None = None
        """None between assignments. Each is a new object, so that a stale one can be told."""
        self._taken_up: list[TopicPartition] | None = None
        self._positions: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._storing = asyncio.Lock()
        self._merge = PartitionMerge(())
        self._ends: dict[TopicPartition, int] = {}
        self._awaited_since: dict[int, float] = {}

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._assigned = None
        # The next owner must start behind what is being stored now.
        async with self._storing:
            pass

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._assigned = sorted(assigned)

    async def read(self, stopping: asyncio.Event) -> None:
        """Return once `stopping` is set. Raises what the consumer does."""
        while not stopping.is_set():
            assigned = self._assigned
            if assigned is not None and assigned is not self._taken_up:
                await self._take_up(assigned)
                continue
            try:
                await self._poll(assigned)
            except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError):
                self._taken_up = None
                continue
            if assigned and assigned is self._assigned:
                await self._store(assigned, stopping)

    async def watch(self, joining_seconds: float) -> None:
        """Keep the lag up to date, and raise once Kafka or the group cannot be reached."""
        while True:
            async with asyncio.timeout(joining_seconds):
                while not (self._assigned is self._taken_up is not None):
                    self._report.joining()
                    await asyncio.sleep(0.05)
            async with asyncio.timeout(ANSWER_SECONDS):
                lag = await self._lag()
            self._report.reading(sorted(self._positions), lag)
            await asyncio.sleep(_LAG_SECONDS)

    async def _take_up(self, assigned: list[TopicPartition]) -> None:
        consumer, positions = self._consumer, {}
        async with asyncio.timeout(ANSWER_SECONDS):
            commits = await asyncio.gather(*map(consumer.committed, assigned))
            firsts = await consumer.beginning_offsets(assigned) if assigned else {}
            ends = await consumer.end_offsets(assigned) if assigned else {}
        if assigned is not self._assigned:
            return
        for each, commit in zip(assigned, commits, strict=True):
            first = firsts[each]
            if commit is not None and commit < first:
                self._report.lost(each.partition, commit, first)
            # A commit beyond the end is from a topic of this name that was deleted.
            is_valid = commit is not None and first <= commit <= ends[each]
            positions[each.partition] = commit if is_valid else first
            consumer.seek(each, positions[each.partition])
        self._positions, self._committed, self._taken_up = positions, {}, assigned
        self._merge, self._ends, self._awaited_since = PartitionMerge(positions), ends, {}

    async def _poll(self, assigned: list[TopicPartition] | None) -> None:
        if not assigned:
            # The library tells of a fault in the group only when polled. `_take_up` seeks back.
            await self._consumer.getmany(timeout_ms=_POLL_MILLISECONDS, max_records=1)
        elif empty := self._merge.empty():
            is_ready = self._merge.can_take(self._behind(await self._polled_to(assigned)))
            polled = await self._consumer.getmany(
                *(TopicPartition(self._topic, number) for number in empty),
                timeout_ms=0 if is_ready else _POLL_MILLISECONDS,
                max_records=_MOST_RECORDS,
            )
            if assigned is self._assigned:
                self._merge.add({each.partition: records for each, records in polled.items()})

    async def _polled_to(self, assigned: list[TopicPartition]) -> dict[TopicPartition, int]:
        """These lie beyond the last record where a transaction's marker follows it."""
        return {each: await self._consumer.position(each) for each in assigned}

    def _behind(self, polled_to: dict[TopicPartition, int]) -> set[int]:
        """Name the partitions with more to poll, as the last fetch or count of the lag found."""
        behind = {
            each.partition
            for each, at in polled_to.items()
            if at < max(self._ends[each], self._consumer.last_stable_offset(each) or 0)
        }
        now, awaited = monotonic(), behind.intersection(self._merge.empty())
        since = self._awaited_since = {n: self._awaited_since.get(n, now) for n in awaited}
        return behind - {number for number in awaited if now > since[number] + _PATIENCE_SECONDS}

    async def _store(self, assigned: list[TopicPartition], stopping: asyncio.Event) -> None:
        polled_to = await self._polled_to(assigned)
        self._intake.hold(self._merge.take(self._behind(polled_to), _MOST_RECORDS))
        ends = {n: polled_to[TopicPartition(self._topic, n)] for n in self._merge.empty()}
        try:
            while not await self._try_to_store(assigned, ends):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS):
                        await stopping.wait()
                    return
                # Only a member can commit, so this tells whether the records are still ours.
                if assigned is not self._assigned or not await self._commit():
                    self._taken_up = None
                    return
        finally:
            self._intake.hold([])
            self._report.unblocked()

    async def _try_to_store(self, assigned: list[TopicPartition], ends: dict[int, int]) -> bool:
        async with self._storing:
            if assigned is not self._assigned:
                return True
            try:
                await self._intake.store(self._positions)
            except Unavailable as error:
                self._report.blocked(str(error))
                is_stored = False
            else:
                self._positions |= ends
                is_stored = True
            if self._positions != self._committed:
                await self._commit()
            return is_stored

    async def _commit(self) -> bool:
        positions = dict(self._positions)
        offsets = {TopicPartition(self._topic, number): at for number, at in positions.items()}
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._consumer.commit(offsets)
        except _GROUP_CHANGED:
            return False
        self._committed = positions
        return True

    async def _lag(self) -> int:
        consumer = self._consumer
        numbers = consumer.partitions_for_topic(self._topic) or ()
        every = [TopicPartition(self._topic, number) for number in numbers]
        if not every:
            raise errors.UnknownTopicOrPartitionError(self._topic)
        others = [each for each in every if each.partition not in self._positions]
        commits = await asyncio.gather(*map(consumer.committed, others))
        firsts, ends = await consumer.beginning_offsets(every), await consumer.end_offsets(every)
        self._ends |= ends
        done = {each.partition: commit or 0 for each, commit in zip(others, commits, strict=True)}
        done |= self._positions
        return sum(
            max(0, ends[each] - max(firsts[each], done.get(each.partition, 0))) for each in every
        )

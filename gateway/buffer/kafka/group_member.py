"""This replica's place in one target's consumer group.

Each commit is also the proof of membership that renews the lease: the group accepts one only
from a member of its current generation, and counts it as a heartbeat.
"""

import asyncio
import contextlib
import time
from typing import Any

import structlog
from aiokafka import ConsumerRebalanceListener, TopicPartition, errors

from gateway.buffer.kafka.body_loader import keep_loading
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.committer import Committer
from gateway.buffer.kafka.fetcher import Fetcher
from gateway.buffer.kafka.leased_partitions import LeasedPartitions
from gateway.buffer.kafka.long_checkpoints import CheckpointShortener, lengthen
from gateway.buffer.kafka.offset_ranges import OffsetRanges
from gateway.buffer.kafka.outbox import Outbox
from gateway.buffer.kafka.partition import Partition
from gateway.buffer.kafka.producer import Producer
from gateway.buffer.kafka.progress import checkpoint_of
from gateway.buffer.kafka.records import NewerFormat
from gateway.buffer.kafka.run_state_store import RunStateStore
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.kafka.target_view import TargetView
from gateway.clients.kafka.brokers import CLIENT_ERRORS
from gateway.clients.kafka.internals import stop_consumer

log = structlog.get_logger()

_HAND_OVER_SECONDS = 3
_FETCH_BYTES = 256 * 1024


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Lasts as long as one consumer does."""

    def __init__(
        self,
        view: TargetView,
        cluster: Cluster,
        state: StateTopic,
        leased: LeasedPartitions,
        outbox: Outbox,
        store: RunStateStore,
        producer: Producer,
    ) -> None:
        self._view = view
        self._target = view.name
        self._cluster = cluster
        self._access = cluster.access
        self._state = state
        self._leased = leased
        self._outbox = outbox
        self._store = store
        self._session = self._access.settings.session_timeout_seconds
        self._interval = min(0.5, self._session / 12)
        self._consumer = self._new_consumer()
        self._fetcher = Fetcher(self._consumer, cluster, leased)
        shortener = CheckpointShortener(view.name, self._access.letters, producer)
        self._committer = Committer(self._consumer, self._access.events, leased, shortener, store)
        self._assigned: set[int] | None = None
        """None between assignments. Each is a new object, so that a stale one can be told."""
        self._taken_up: set[int] | None = None
        self._heard_at = time.monotonic()
        self._committing = asyncio.Lock()
        self._handing_over = asyncio.Lock()

    async def run(self) -> None:
        """Deliver until cancelled, or until this consumer is of no more use, which raises."""
        tasks = []
        try:
            await self._consumer.start()
            self._consumer.subscribe([self._access.events], listener=self)
            work = self._read(), self._keep_lease(), keep_loading(self._cluster, self._leased)
            tasks = [asyncio.create_task(each) for each in work]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def leave(self, graceful: bool) -> None:
        """End the membership; if `graceful`, only once the entries that are out have come back."""
        try:
            await self._hand_over(self._session * 2 / 3 if graceful else 0)
        finally:
            await stop_consumer(self._consumer, _HAND_OVER_SECONDS)
            self._committer.close()

    async def on_partitions_revoked(self, revoked: Any) -> None:
        # The heartbeats go on meanwhile, and the group waits for as long as a session lasts.
        await self._hand_over(self._session * 2 / 3)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._fetcher.pause_all(assigned)
        self._heard()
        self._assigned = {
            each.partition for each in assigned if each.partition < self._state.partitions
        }

    def reorder(self) -> None:
        if self._assigned is not None:
            for partition in self._leased.partitions.values():
                partition.reader.reorder()
            self._fetcher.seek_to_positions()

    def apply_rewinds(self) -> None:
        if self._assigned is not None:
            for partition in self._leased.partitions.values():
                self._rewind(partition)
            self._fetcher.seek_to_positions()

    def _heard(self) -> None:
        self._heard_at = time.monotonic()

    def _rewind(self, partition: Partition) -> None:
        target = self._state.targets[self._target]
        if rewinds := target.rewinds_of(partition.number, partition.reader.rewinds.begun):
            partition.reader.rewind(rewinds)

    async def _read(self) -> None:
        while True:
            try:
                assigned = self._assigned
                if assigned is not None and assigned is not self._taken_up:
                    await self._take_up(assigned)
                elif assigned is None and self._leased.partitions:
                    await asyncio.sleep(self._interval / 10)
                else:
                    await self._fetcher.poll()
            except CLIENT_ERRORS as error:
                if not getattr(error, "retriable", True):
                    raise
                await asyncio.sleep(self._interval)

    async def _take_up(self, assigned: set[int]) -> None:
        commits = await self._cluster.commits(self._access.group(self._target), assigned)
        await self._state.sync()
        target = self._state.targets[self._target]
        if (registration := target.registration) is None:
            await asyncio.sleep(self._interval)
            return
        partitions, tenures = [], {}
        for number in assigned:
            try:
                short = checkpoint_of(target, registration, commits, number)
                checkpoint = await lengthen(self._cluster, short)
            except NewerFormat as error:
                reason, name = str(error), self._target
                log.error("delivery from a partition stopped", target=name, reason=reason)
                continue
            tenures[number] = checkpoint.states
            offsets = OffsetRanges.while_configured(registration, number)
            room = self._access.settings.read_ahead_bytes
            partitions.append(
                Partition(self._view, number, offsets, checkpoint, room, len(assigned))
            )
            self._rewind(partitions[-1])
        await self._store.take_up(tenures, self._heard)
        await self._fetcher.fit(partitions)
        if self._assigned is assigned:
            self._taken_up = assigned
            self._leased.take_up(partitions)
            self.reorder()
            self.apply_rewinds()
            await self._renew()

    async def _keep_lease(self) -> None:
        while True:
            await self._commit_is_due()
            if not await self._renew():
                await asyncio.sleep(self._interval / 5)
            # A consumer never asks the bootstrap servers again, but a new one does.
            if time.monotonic() - self._heard_at > 3 * self._session:
                raise errors.KafkaTimeoutError

    async def _commit_is_due(self) -> None:
        wanted = self._leased.commit_wanted
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._interval):
                while not any(each.wants_commit for each in self._leased.partitions.values()):
                    wanted.clear()
                    await wanted.wait()

    async def _renew(self) -> bool:
        async with self._committing:
            assigned, asked_at = self._assigned, time.monotonic()
            if assigned is None or assigned is not self._taken_up:
                return False
            if (
                not await self._committer.commit(self._session / 3)
                or self._assigned is not assigned
            ):
                return False
            self._heard_at = asked_at
            self._leased.renew(asked_at)
            return True

    async def _hand_over(self, seconds: float) -> None:
        self._assigned = None
        self._leased.withdraw_all()
        if not self._leased.partitions:
            return
        await self._leased.wait_for_entries(seconds)
        async with self._handing_over:
            try:
                if self._leased.partitions:
                    await self._outbox.flush(min(_HAND_OVER_SECONDS, self._session / 6))
                    with contextlib.suppress(*CLIENT_ERRORS):
                        await self._committer.commit(_HAND_OVER_SECONDS)
            finally:
                self._leased.give_up()

    def _new_consumer(self) -> Any:
        return self._access.new_group_consumer(
            self._access.group(self._target), self._session, max_partition_fetch_bytes=_FETCH_BYTES
        )

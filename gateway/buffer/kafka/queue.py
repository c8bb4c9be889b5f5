"""One target's queue: the pending events of the partitions that this replica holds."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import cast

import structlog

from gateway.buffer.kafka.body_loader import record_at
from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.group_member import GroupMember
from gateway.buffer.kafka.leased_partitions import LeasedPartitions
from gateway.buffer.kafka.outbox import Outbox
from gateway.buffer.kafka.partition import KafkaEntry, Partition
from gateway.buffer.kafka.producer import Producer
from gateway.buffer.kafka.records import NewerFormat, Place
from gateway.buffer.kafka.run_state_store import RunStateStore
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.kafka.target_view import TargetView
from gateway.buffer.protocol import Entry, Outcome, Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS
from gateway.events.relations import Ordering

log = structlog.get_logger()

_REJOIN_SECONDS = 1


class KafkaQueue:
    def __init__(
        self,
        target: str,
        cluster: Cluster,
        state: StateTopic,
        producer: Producer,
        accepted_ends: Mapping[int, int],
        most_state_bytes: Callable[[], int],
    ) -> None:
        self._target = target
        self._cluster = cluster
        self._state = state
        self._producer = producer
        self._shared = state.targets[target]
        self._accepted_ends = accepted_ends
        self._leased = LeasedPartitions(cluster.access.settings.session_timeout_seconds)
        self.view = TargetView(target, self._shared.purged)
        self._outbox = Outbox(target, cluster.access.letters, producer, state, self._letter_written)
        self._store = RunStateStore(
            target, self.view.run_states, cluster, producer, most_state_bytes
        )
        self._member: GroupMember | None = None
        self._last_failure: str | None = None
        self._running: asyncio.Task[None] | None = None
        self._delivered_from = 0

    # Delivery's side: see the Queue protocol.

    def watch(self, wake: Callable[[], None]) -> None:
        self._leased.wake = wake

    def order_by(self, ordering: Ordering, on_skip: Callable[[str], None]) -> None:
        self.view.ordering, self.view.on_skip = ordering, on_skip
        if self._member:
            self._member.reorder()
        self._leased.wake()

    def take(self) -> Entry | None:
        if self._shared.paused or self._state.unreadable or not self._leased.leased:
            return None
        return self._leased.take()

    def finish(self, entry: Entry, outcome: Outcome) -> None:
        held, was_withdrawn = cast("KafkaEntry", entry), entry.withdrawn
        if (partition := self._leased.holder_of(held)) and partition.finish(held, outcome):
            self._record(held, outcome)
        if was_withdrawn:
            self._came_back(held)

    def release(self, entry: Entry) -> None:
        held, was_withdrawn = cast("KafkaEntry", entry), entry.withdrawn
        if partition := self._leased.holder_of(held):
            partition.release(held)
        if was_withdrawn:
            self._came_back(held)

    async def load(self, entry: Entry) -> bytes:
        return cast("KafkaEntry", entry).record.packed

    async def last_delivered(self) -> Entry | None:
        partitions = self._leased.partitions.values()
        for each in sorted(partitions, key=lambda each: each.number != self._delivered_from):
            if entry := await self._lend("last", each, each.last_delivered):
                return entry
        return None

    async def pending_after(self, entry: Entry | None) -> Entry | None:
        after = Place(cast("KafkaEntry", entry).partition, entry.position) if entry else (0, -1)
        for number, each in sorted(self._leased.partitions.items()):
            if number >= after[0]:
                offset = each.schedule.position_after(after[1] if number == after[0] else -1)
                if offset is not None:
                    return await self._lend("ahead", each, offset)
        return None

    async def run_state(self, run: str) -> bytes | None:
        return self.view.run_states.get(run)

    @property
    def paused(self) -> bool:
        return self._shared.paused

    @property
    def drained(self) -> bool:
        """Only what this replica accepted is waited for; the others never stop adding more."""
        if self.paused or not self._leased.leased:
            return True
        return all(
            partition.reader.halted or partition.is_done_before(self._accepted_ends.get(number, 0))
            for number, partition in self._leased.partitions.items()
        )

    # The buffer's side.

    @property
    def problem(self) -> str | None:
        """Why this replica is out of the target's group."""
        if self._leased.leased:
            self._last_failure = None
        return self._last_failure and f"target {self._target}: {self._last_failure}"

    def start(self) -> None:
        if self._running is None:
            self._running = asyncio.create_task(self._stay_in_group())

    def state_changed(self) -> None:
        if self._member:
            self._member.apply_rewinds()
        self._leased.wake()

    def checkpoints(self) -> dict[int, Checkpoint]:
        """Those that are fresher than the committed ones."""
        return self._leased.checkpoints() if self._leased.leased else {}

    async def flush(self, seconds: float) -> None:
        await self._outbox.flush(seconds)

    async def close(self, graceful: bool) -> None:
        """Leave the group; if `graceful`, only once the entries that are out have come back."""
        async with contextlib.aclosing(self._outbox):
            try:
                if self._running:
                    self._running.cancel()
                    await asyncio.wait([self._running])
            finally:
                if self._member:
                    await self._member.leave(graceful)

    async def _stay_in_group(self) -> None:
        while True:
            self._member = GroupMember(
                self.view,
                self._cluster,
                self._state,
                self._leased,
                self._outbox,
                self._store,
                self._producer,
            )
            try:
                await self._member.run()
            except NewerFormat as error:
                self._log_failure(str(error))
            except CLIENT_ERRORS as error:
                self._log_failure(self._cluster.access.explain(error))
            except Exception as error:
                log.exception("a consumer failed", target=self._target)
                self._log_failure(f"its consumer failed ({type(error).__name__})")
            await self._member.leave(graceful=True)
            self._member = None
            await asyncio.sleep(_REJOIN_SECONDS)

    def _log_failure(self, problem: str) -> None:
        if problem != self._last_failure:
            log.warning("cannot read the target's events", target=self._target, reason=problem)
        self._last_failure = problem

    def _record(self, entry: KafkaEntry, outcome: Outcome) -> None:
        self.view.run_states.finished(entry.run, entry.partition, outcome)
        if outcome.state == "dead":
            self._outbox.add_dead_letter(entry, outcome)
        elif outcome.state == "delivered":
            self._delivered_from = entry.partition
            if self._leased.leased:
                self._leased.lent.clear()
        letters = self._shared.letter_for
        if letters and (letter := letters.get(Place(entry.partition, entry.position))):
            self._outbox.retract(letter)

    def _letter_written(self, entry: KafkaEntry) -> None:
        if partition := self._leased.partitions.get(entry.partition):
            partition.letter_written(entry)
            self._leased.wake()

    def _came_back(self, entry: KafkaEntry) -> None:
        if self._leased.came_back(entry):
            log.warning("a request outlasted its partition's hand-over", target=self._target)
            # The request may also have been that of an event which was sent on its behalf.
            for each in (entry, *self._leased.lent.values()):
                self._outbox.repair(each)
            self._leased.lent.clear()

    async def _lend(self, purpose: str, partition: Partition, offset: int | None) -> Entry | None:
        if offset is None or not self._leased.leased:
            return None
        try:
            record = await record_at(self._cluster, partition, offset)
        except CLIENT_ERRORS as error:
            raise Unavailable(self._cluster.access.explain(error)) from error
        if record is None or self._leased.partitions.get(partition.number) is not partition:
            return None
        return self._leased.lend(purpose, partition.entry(offset, record))

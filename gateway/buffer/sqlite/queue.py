"""One target's queue: keeps a `Schedule` in step with the target's `pending` rows.

While the target keeps up, new events enter the schedule straight from the commit and nothing is
read back. Otherwise their heads are read in order, and their bodies when their turn is near.

Invariants:
- Every pending event up to `_seen_through` is in the schedule, and no later one.
- A later one whose outcome is not written yet is in `_finished_unseen`, or it would be sent twice.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable

import structlog

from gateway.buffer.order.schedule import Schedule
from gateway.buffer.protocol import Entry, Outcome, Record, Unavailable
from gateway.buffer.sqlite import reading
from gateway.buffer.sqlite.heads import read_heads
from gateway.buffer.sqlite.progress import Finished
from gateway.buffer.sqlite.run_states import RunStates
from gateway.buffer.sqlite.thread import DatabaseThread
from gateway.events.relations import NO_RELATED_NAMES, EventHead, JobOrder, Ordering, RelatedNames
from gateway.events.verdicts import Skip

log = structlog.get_logger()

_MOST_UNWRITTEN = 10_000
_READ_AGAIN_SECONDS = 1


class SqliteQueue:
    def __init__(
        self,
        name: str,
        target: int,
        reader: DatabaseThread,
        states: RunStates,
        ask_for_write: Callable[[bool], None],
        paused: bool,
    ) -> None:
        """`ask_for_write` is told whether events are waiting for it."""
        self.name = name
        self.target = target
        self.ordering: Ordering = JobOrder()
        self.finished: list[Finished] = []
        """Outcomes that the buffer has yet to write."""
        self.rewinding = False
        self._reader = reader
        self._states = states
        self._ask_for_write = ask_for_write
        self._paused = paused
        self._closed = False
        self._wake: Callable[[], None] = lambda: None
        self._on_skip: Callable[[str], None] = lambda _: None
        self._schedule = Schedule(self.remembered)
        self._seen_through = self._newest = 0
        self._has_seen_all = False
        self._finished_unseen: set[int] = set()
        self._scanning: asyncio.Task[None] | None = None
        self._loading: asyncio.Task[None] | None = None
        self._last_delivered: Entry | None = None

    # Delivery's side: see the Queue protocol.

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def order_by(self, ordering: Ordering, on_skip: Callable[[str], None]) -> None:
        self.ordering, self._on_skip = ordering, on_skip
        self._start_over()

    def take(self) -> Entry | None:
        if self._paused or self.rewinding or len(self.finished) >= _MOST_UNWRITTEN:
            return None
        entry = self._schedule.take()
        if entry is None and self._schedule.wants_write:
            self._ask_for_write(True)
        if self._loading is None and (positions := self._schedule.missing()):
            self._loading = asyncio.create_task(self._load_entries(positions))
        return entry

    def finish(self, entry: Entry, outcome: Outcome) -> None:
        if not self._schedule.finish(entry):
            return
        if outcome.state == "delivered":
            self._last_delivered = entry
        if entry.run:
            outcome = self._states.finished(entry.run, outcome)
        self._record(entry.position, entry.run, outcome)

    def release(self, entry: Entry) -> None:
        self._schedule.release(entry)

    async def load(self, entry: Entry) -> bytes:
        packed = entry.packed or await self._reader.call(reading.packed_body, entry.position)
        if packed is None:
            raise Unavailable(f"event {entry.position} is no longer in the buffer")
        return packed

    async def last_delivered(self) -> Entry | None:
        if (entry := self._last_delivered) and entry.packed:
            return entry
        return await self._reader.call(
            reading.last_delivered, self.target, entry.position if entry else None
        )

    async def pending_after(self, entry: Entry | None) -> Entry | None:
        position = self._schedule.position_after(entry.position if entry else 0)
        entries = await self._reader.call(reading.entries, self.target, [position or 0])
        return entries[0] if entries else None

    async def run_state(self, run: str) -> bytes | None:
        return await self._states.get(run)

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def drained(self) -> bool:
        return self._paused or (self._has_seen_all and not self._schedule.pending)

    # The buffer's side.

    def remembered(self, head: EventHead) -> RelatedNames | None:
        try:
            state = self._states.peek(head.run) if head.run else None
        except Unavailable:
            return None
        return self.ordering.remembered(head, state) if state else NO_RELATED_NAMES

    def offer(self, events: Iterable[tuple[EventHead, Record]], at: float) -> None:
        """Take note of events that have just been committed."""
        schedule = self._schedule
        for head, record in events:
            self._newest = head.position
            if head.position <= self._seen_through or self.rewinding:
                continue
            self._has_seen_all &= not schedule.is_full
            if not self._has_seen_all:
                self._skip_if_unwanted(head)  # it may be long until there is room to look at it
            elif self._see(head) and schedule.has_room_for_entries:
                schedule.hold(_entry(head, record, at))
        self._wake()

    def written(self, count: int) -> None:
        """The first `count` of `finished` are now in the database."""
        for position, run, outcome in self.finished[:count]:
            self._schedule.written(position)
            if run:
                self._states.written(run, outcome)
            if self._scanning is None:  # a read under way may still return it
                self._finished_unseen.discard(position)
        del self.finished[:count]
        self._scan_on()
        self._wake()

    def dropped(self, through: int) -> None:
        """The pending events up to this one are gone from the database."""
        self._schedule.withdraw(lambda entry: entry.position <= through)
        self._start_over()

    def read_anew(self) -> None:
        """The file has been replaced."""
        self._start_over()

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._wake()

    def begin_rewind(self) -> None:
        """Hand out nothing until `end_rewind`."""
        self.rewinding = True
        self._start_over()

    def withdraw_jobs(self, jobs: Collection[str]) -> None:
        self._schedule.withdraw(lambda entry: entry.job in jobs)
        self._wake()

    def end_rewind(self) -> None:
        self.rewinding = False
        self._start_over()

    def close(self) -> None:
        self._paused = self._closed = True
        self._schedule.withdraw(lambda _: True)
        self._start_over()

    # Keeping the schedule in step.

    def _start_over(self) -> None:
        for task in filter(None, (self._scanning, self._loading)):
            task.cancel()
        self._scanning = self._loading = None
        self._schedule.reset()
        self._seen_through, self._has_seen_all = 0, False
        self._finished_unseen = {position for position, *_ in self.finished}
        self._scan_on()
        self._wake()

    @property
    def _may_scan(self) -> bool:
        has_room = not self._schedule.is_full and len(self.finished) < _MOST_UNWRITTEN
        return has_room and not (self._has_seen_all or self.rewinding or self._closed)

    def _scan_on(self) -> None:
        if self._scanning is None and self._may_scan:
            self._scanning = asyncio.create_task(self._scan())

    async def _scan(self) -> None:
        while self._may_scan:
            newest = self._newest
            try:
                async for head in read_heads(self._reader, self._seen_through, self.target):
                    self._see(head)
                    self._wake()
                    if not self._may_scan:
                        break
                else:
                    self._seen_through = max(self._seen_through, newest)
                    self._has_seen_all = self._seen_through >= self._newest
            except Unavailable as error:
                log.error("cannot read the buffer", error=str(error))
                await asyncio.sleep(_READ_AGAIN_SECONDS)
        self._finished_unseen &= {position for position, *_ in self.finished}
        self._scanning = None

    def _see(self, head: EventHead) -> bool:
        """Take the next pending event into the schedule, unless it needs no attempt."""
        self._seen_through = head.position
        if head.position in self._finished_unseen:
            return False
        relations = self.ordering.relations(head, self.name)
        if isinstance(relations, Skip):
            self._skip(head, relations)
            return False
        self._schedule.add(head, relations)
        return True

    def _skip_if_unwanted(self, head: EventHead) -> None:
        if isinstance(relations := self.ordering.relations(head, self.name), Skip):
            self._skip(head, relations)

    def _skip(self, head: EventHead, skip: Skip) -> None:
        self._schedule.withdraw(lambda entry: entry.position == head.position)
        self._record(head.position, None, Outcome("skipped", skip.reason, skip.detail))
        self._on_skip(skip.reason)

    def _record(self, position: int, run: str | None, outcome: Outcome) -> None:
        self.finished.append((position, run, outcome))
        if position > self._seen_through:
            self._finished_unseen.add(position)
        self._ask_for_write(False)

    async def _load_entries(self, positions: list[int]) -> None:
        try:
            entries = await self._reader.call(reading.entries, self.target, positions)
            if len(entries) < len(positions):
                raise Unavailable("a pending event is gone")
            for entry in entries:
                self._schedule.hold(entry)
        except Unavailable as error:
            await asyncio.sleep(_READ_AGAIN_SECONDS)  # if it was dropped, this is cancelled
            log.error("cannot read the buffer", error=str(error))
            self._start_over()
        self._loading = None
        self._wake()


def _entry(head: EventHead, record: Record, at: float) -> Entry:
    packed = record.packed if len(record.packed) <= reading.LARGEST_HELD_BYTES else None
    return Entry(
        head.job, head.position, at, head.run, head.key_name, record.size, record.replay, packed
    )

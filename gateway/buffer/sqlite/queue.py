"""One target's queue: a bounded window on its `pending` rows.

While the target keeps up, new events enter the window straight from the commit and nothing is
read back. When it falls behind, each job's next few are read by index, so a long backlog costs
no memory and one job's backlog hides no other job.

Invariants:
- A job with a cursor has all its pending events up to `cursor.after` in its lane.
- A job without one has no pending events, unless `_unlisted` is set.
- A cursor is kept until the job's outcomes are written, or they would be read as pending.
"""

import asyncio
from collections.abc import Callable, Iterable

import structlog
from msgspec import Struct

from gateway.buffer.lanes import Lanes
from gateway.buffer.protocol import Entry, Outcome, Record, Unavailable
from gateway.buffer.sqlite import reading
from gateway.buffer.sqlite.run_states import RunStates
from gateway.buffer.sqlite.thread import DatabaseThread

log = structlog.get_logger()

MOST_JOBS = 1024
_MOST_ENTRIES = 1024
_MOST_BYTES = 2 * 1024 * 1024
_DEEPEST_LANE = 128
_ENTRIES_PER_READ = 256
_MOST_UNWRITTEN = 10_000


class _Cursor(Struct, eq=False, gc=False):
    more: bool
    """Whether the table may hold events of this job after `after`."""
    after: int = 0
    newest: int = 0
    """The newest event that was left on disk; a read under way may not have seen it."""
    unwritten: int = 0
    """How many of the job's outcomes have yet to be written."""


class SqliteQueue:
    def __init__(
        self,
        target: int,
        reader: DatabaseThread,
        states: RunStates,
        on_finish: Callable[[], None],
        paused: bool,
    ) -> None:
        self.target = target
        self.finished: list[tuple[Entry, Outcome]] = []
        """Outcomes that the buffer has yet to write."""
        self._reader = reader
        self._on_finish = on_finish
        self._paused = paused
        self.rewinding = False
        self._wake: Callable[[], None] = lambda: None
        self._lanes = Lanes()
        self._states = states
        self._cursors: dict[str, _Cursor] = {}
        self._hungry: dict[str, None] = {}
        self._filling: asyncio.Task[None] | None = None
        # Jobs are listed in rounds, by name. A round that missed none is the last.
        self._unlisted = True
        self._listed_through: str | None = None
        self._missed = False

    # Delivery's side: see the Queue protocol.

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def take(self) -> Entry | None:
        if self._paused or self.rewinding or len(self.finished) >= _MOST_UNWRITTEN:
            return None
        if self._filling is None and (self._hungry or self._may_list):
            self._filling = asyncio.create_task(self._fill())
        return self._lanes.take()

    def finish(self, entry: Entry, outcome: Outcome) -> None:
        if not self._lanes.finish(entry):
            return
        if entry.run_id:
            outcome = self._states.finished(entry.run_id, outcome)
        entry.packed = None
        self.finished.append((entry, outcome))
        cursor = self._cursors[entry.job]
        cursor.unwritten += 1
        if cursor.more and not self._crowded:
            self._feed(entry.job)
        self._on_finish()

    def release(self, entry: Entry) -> None:
        self._lanes.release(entry)
        if self._crowded and not entry.withdrawn:
            # Its turn comes after the jobs that are still on disk.
            self._lanes.withdraw_job(entry.job)
            unwritten = self._cursors[entry.job].unwritten
            self._cursors[entry.job] = _Cursor(True, entry.position - 1, unwritten=unwritten)
            self._retire_if_idle(entry.job)

    async def load(self, entry: Entry) -> bytes:
        packed = entry.packed or await self._reader.call(reading.packed_body, entry.position)
        if packed is None:
            raise Unavailable(f"event {entry.position} is no longer in the buffer")
        return packed

    async def following(self, entry: Entry, limit: int) -> list[Entry]:
        cursor = self._cursors.get(entry.job)
        lacking = limit + 1 - self._lanes.depth(entry.job)
        if cursor and cursor.more and lacking > 0 and not entry.withdrawn:
            await self._read([entry.job], lacking)
        return self._lanes.following(entry, limit)

    async def run_state(self, run_id: str) -> bytes | None:
        return await self._states.get(run_id)

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def drained(self) -> bool:
        on_disk = self._unlisted or self.rewinding or any(c.more for c in self._cursors.values())
        return self._paused or not (self._lanes.entries or on_disk)

    # The buffer's side.

    def offer(self, events: Iterable[tuple[int, Record]], at: float) -> None:
        """Take note of events that have just been committed."""
        for position, record in events:
            job = record.summary.job
            cursor = self._cursors.get(job)
            if cursor is None:
                if self.rewinding or len(self._cursors) >= MOST_JOBS:
                    self._list_again()
                    continue
                cursor = self._cursors[job] = _Cursor(more=self._unlisted)
            if position <= cursor.after:
                continue
            if cursor.more or (self._lanes.depth(job) > 1 and not self._wanted(job)):
                cursor.more, cursor.newest = True, position
                self._feed(job)
                continue
            cursor.after = position
            room = min(_MOST_BYTES - self._lanes.bytes, reading.LARGEST_HELD_BYTES)
            packed = record.packed if len(record.packed) <= room else None
            run_id, key_name = record.summary.run_id, record.key_name
            self._lanes.add(
                Entry(job, position, at, run_id, key_name, record.size, record.replay, packed)
            )
        self._wake()

    def written(self, count: int) -> None:
        """The first `count` of `finished` are now in the database."""
        for entry, outcome in self.finished[:count]:
            if entry.run_id and outcome.run_state is not None:
                self._states.written(entry.run_id, outcome.run_state)
            self._cursors[entry.job].unwritten -= 1
            self._retire_if_idle(entry.job)
        del self.finished[:count]
        self._wake()

    def dropped(self, through: int) -> None:
        """The pending events up to this one are gone from the database."""
        self._lanes.withdraw(lambda entry: entry.position <= through)
        for job, cursor in list(self._cursors.items()):
            cursor.after = max(cursor.after, through)
            if cursor.more:
                self._feed(job)
            self._retire_if_idle(job)
        self._wake()

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._wake()

    def begin_rewind(self, jobs: Iterable[str]) -> None:
        """Hand out nothing, and forget what is known of these jobs, until `end_rewind`."""
        self.rewinding = True
        for job in jobs:
            if cursor := self._cursors.get(job):
                self._lanes.withdraw_job(job)
                self._cursors[job] = _Cursor(more=True, unwritten=cursor.unwritten)
        self._wake()

    def end_rewind(self) -> None:
        self.rewinding = False
        for job, cursor in self._cursors.items():
            if cursor.more:
                self._feed(job)
        self._list_again()
        self._wake()

    def close(self) -> None:
        self._paused = True
        self._lanes.withdraw(lambda _: True)
        if self._filling:
            self._filling.cancel()
        self._wake()

    # Keeping the window full.

    @property
    def _crowded(self) -> bool:
        """Whether jobs must take turns at being in the window."""
        return self._unlisted and len(self._cursors) >= MOST_JOBS * 3 // 4

    @property
    def _may_list(self) -> bool:
        return self._unlisted and len(self._cursors) <= MOST_JOBS * 7 // 8

    @property
    def _lane_depth(self) -> int:
        return max(1, min(_DEEPEST_LANE, _MOST_ENTRIES // (len(self._cursors) or 1)))

    def _wanted(self, job: str) -> int:
        """How many more entries the job's lane may take. Every job may have two."""
        depth = self._lanes.depth(job)
        return max(0, 2 - depth, min(self._lane_depth - depth, _MOST_ENTRIES - self._lanes.entries))

    def _feed(self, job: str) -> None:
        if self._lanes.depth(job) <= max(1, self._lane_depth // 4):
            self._hungry[job] = None

    def _retire_if_idle(self, job: str) -> None:
        cursor = self._cursors[job]
        if cursor.unwritten or self._lanes.depth(job):
            return
        if cursor.more:
            if not self._crowded:
                self._feed(job)
                return
            self._list_again()
        del self._cursors[job]
        self._hungry.pop(job, None)

    def _list_again(self) -> None:
        self._missed = self._unlisted
        self._unlisted = True

    async def _fill(self) -> None:
        try:
            if self._may_list:
                await self._list_jobs()
            if not self.rewinding:
                await self._read(*self._next_meal())
        except Unavailable as error:
            log.error("cannot read the buffer", error=str(error))
            await asyncio.sleep(1)
        finally:
            self._filling = None
            self._wake()

    async def _list_jobs(self) -> None:
        if self._listed_through is None:
            self._missed = False
        limit = MOST_JOBS - len(self._cursors)
        jobs = await self._reader.call(reading.next_jobs, self.target, self._listed_through, limit)
        for job in jobs:
            if job not in self._cursors:
                self._cursors[job] = _Cursor(more=True)
                self._hungry[job] = None
        self._listed_through = jobs[-1] if len(jobs) == limit else None
        if self._listed_through is None:
            self._unlisted = self._missed

    def _next_meal(self) -> tuple[list[str], int]:
        """Choose some hungry jobs, and how many entries to read for each."""
        jobs: list[str] = []
        count = 0
        for job in list(self._hungry):
            del self._hungry[job]
            if self._cursors[job].more and (wanted := self._wanted(job)):
                jobs.append(job)
                count = min(count or wanted, wanted)
                if count * len(jobs) >= _ENTRIES_PER_READ:
                    break
        return jobs, count

    async def _read(self, jobs: list[str], count: int) -> None:
        if not jobs:
            return
        cursors = {job: self._cursors[job] for job in jobs}
        after = {job: cursor.after for job, cursor in cursors.items()}
        room = _MOST_BYTES - self._lanes.bytes
        try:
            lanes = await self._reader.call(reading.next_entries, self.target, after, count, room)
        except Unavailable:
            self._hungry.update(dict.fromkeys(cursors.keys() & self._cursors.keys()))
            raise
        for job, entries in lanes.items():
            cursor = cursors[job]
            if self._cursors.get(job) is not cursor:
                continue  # rewound or retired while we read
            for entry in entries:
                if entry.position > cursor.after:
                    cursor.after = entry.position
                    self._lanes.add(entry)
            cursor.more = len(entries) == count or cursor.newest > cursor.after
            self._retire_if_idle(job)

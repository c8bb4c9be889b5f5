"""Keeps a `Schedule` in step with one partition's log, for one target. It does no I/O.

                  position              frontier
    ... done ...     |   read again       |   never read, all pending ...

Normally position and frontier are the same, and the schedule has every pending event before them.
After a take-over, a rewind or a reload the position is behind, and of the records up to the
frontier only those of the jobs that still need them are taken.
"""

from collections import deque
from collections.abc import Mapping

import structlog

from gateway.buffer.kafka.bodies import Bodies
from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.event_record import EventRecord, accepted_event
from gateway.buffer.kafka.offset_ranges import OffsetRanges
from gateway.buffer.kafka.records import Message, NewerFormat, Place, Rewind
from gateway.buffer.kafka.resend import ResendSearch
from gateway.buffer.kafka.rewinds import ActiveRewinds
from gateway.buffer.kafka.target_view import TargetView
from gateway.buffer.order.lane import END
from gateway.buffer.order.schedule import Schedule
from gateway.events.relations import EventHead, JobOrder
from gateway.events.verdicts import Skip

log = structlog.get_logger()


class PartitionReader:
    def __init__(
        self,
        view: TargetView,
        number: int,
        offsets: OffsetRanges,
        checkpoint: Checkpoint,
        schedule: Schedule,
        bodies: Bodies,
    ) -> None:
        self.position = self.frontier = checkpoint.frontier
        self.offsets = offsets
        self.rewinds = ActiveRewinds(checkpoint)
        self.search: ResendSearch | None = None
        self.before_log: deque[int] = deque()
        """Pending events that retention has deleted, but that have a copy. They go first."""
        self.restarts = 0
        self.halted: str | None = None
        self.dropped = checkpoint.dropped
        self.mean_size = checkpoint.mean_size
        self._view = view
        self._number = number
        self._schedule = schedule
        self._bodies = bodies
        self._log = log.bind(target=view.name, partition=number)
        self._log_start = 0
        self._again: dict[str, int] = {}
        """Where the jobs that need records before the frontier begin."""
        self._unread = 0
        self._most_lost = 0
        self._ordering = self._earlier_ordering = view.ordering
        self._passed_over = 0
        self._restart({}, checkpoint.owed, checkpoint.pending, search=True)

    @property
    def next_offset(self) -> int:
        """A search reads on where the schedule has no room."""
        return self.search.position if self.search else self.position

    @property
    def wants_records(self) -> bool:
        has_room = self.search is not None or not self._schedule.is_full
        return has_room and not (self.halted or self.before_log)

    @property
    def pending(self) -> int:
        """How many events before the frontier are."""
        if self.search:
            return self.search.pending
        is_behind = self.before_log or self.position < self.frontier
        return self._schedule.pending + (max(1, self._unread) if is_behind else 0)

    def firsts(self) -> tuple[dict[str, int], Mapping[int, int]]:
        """Return where each job must resume before the frontier: by name, and by fingerprint."""
        if self.search:
            return dict(self.search.by_name), self.search.by_fingerprint
        unseen = self._first_unseen
        firsts = {job: max(first, unseen) for job, first in self._again.items()}
        firsts |= self._schedule.heads()
        return {job: first for job, first in firsts.items() if first < self.frontier}, {}

    def has_scheduled(self, offset: int) -> bool:
        return offset < self._first_unseen

    def has_finished(self, job: str, offset: int) -> bool:
        return self.has_scheduled(offset) and not self._schedule.has(job, offset)

    def read(self, message: Message) -> None:
        """Take in the record at `next_offset`."""
        offset, search = message.offset, self.search
        try:
            record = accepted_event(message)
        except NewerFormat as error:
            self.halted = f"delivery stopped at {self._number}-{offset}: {error}"
            self._log.error("delivery from a partition stopped", reason=self.halted)
            return
        schedules = not search or (self.position == search.position and not self._schedule.is_full)
        if record is None:
            self._pass_over(offset)
        elif self._is_for_target(record.job, offset):
            self._consider(offset, record, schedules)
        if search:
            search.position = offset + 1
        if schedules:
            self.position = offset + 1
        self._note_progress()

    def read_copy(self, record: EventRecord | None) -> None:
        """Take in the first of `before_log`; None if its copy is gone too."""
        offset = self.before_log.popleft()
        if record is None:
            self.rewinds.expired.pop(offset, None)
            self._drop(1)
        else:
            self._consider(offset, record, schedules=True)
        self._note_progress()

    def finished_unscheduled(self, job: str, offset: int) -> None:
        """An entry that was out when the reading began anew has finished before it was reached."""
        firsts = self.search.by_name if self.search else self._again
        if firsts.get(job) == offset:
            firsts[job] += 1
            self._unread -= 1
            if self.search:
                self.search.pending -= 1
        if offset in self.before_log:
            self.before_log.remove(offset)
            self._note_progress()

    def reorder(self) -> None:
        """Order all that is pending anew, by the view's ordering."""
        # What was done under an ordering stays done, but a search under none has told little.
        search = self.search is not None or isinstance(self._ordering, JobOrder)
        self._restart(*self.firsts(), self.pending, search=search)

    def rewind(self, rewinds: Mapping[int, Rewind]) -> None:
        (by_name, by_fingerprint), pending = self.firsts(), self.pending
        for rewind_id, rewind in rewinds.items():
            jobs, added = self.rewinds.begin(rewind_id, rewind, self.frontier)
            pending += added
            for job, first in jobs.items():
                by_name[job] = min(first, by_name.get(job, END))
        self._schedule.withdraw(lambda entry: self.rewinds.covers(entry.job, entry.position))
        self._log_start = max(self._log_start, max(self.rewinds.expired, default=-1) + 1)
        self._restart(by_name, by_fingerprint, pending, search=True)

    def fit(self, start: int, end: int) -> None:
        """Adapt to a log that now runs from `start` to `end`."""
        by_name, by_fingerprint = self.firsts()
        floor = max(
            self._log_start, min([self.frontier, *by_name.values(), *by_fingerprint.values()])
        )
        pending, self._log_start = self.pending, start
        if self.frontier > end:
            self._log.error("the partition is shorter than it was: sending all that it holds")
            self._schedule.withdraw(lambda _: True)
            self._bodies.clear()
            self.frontier, self.offsets = start, OffsetRanges([])
            self.rewinds.end = min(self.rewinds.end, end)
            self.rewinds.expired.clear()
            self._restart({}, {}, 0, search=False)
        elif floor < start:
            # How many of the events before the frontier were pending shows once the rest is read.
            self._most_lost += min(start, self.frontier) - floor
            self._drop(self.offsets.count(self.frontier, start))
            self.frontier = max(self.frontier, start)
            self._restart(by_name, by_fingerprint, pending, search=True)

    @property
    def _first_unseen(self) -> int:
        return self.before_log[0] if self.before_log else self.position

    def _restart(
        self, by_name: dict[str, int], by_fingerprint: Mapping[int, int], pending: int, search: bool
    ) -> None:
        if self.search:  # what it found is forgotten, and so is what followed from these entries
            self._schedule.withdraw(lambda _: True)
        if self.position >= self.frontier:
            self._earlier_ordering = self._ordering
        self._ordering = self._view.ordering
        self.restarts += 1
        self._schedule.reset()
        self.before_log = deque(
            sorted(self._bodies.before(self._log_start).union(self.rewinds.expired))
        )
        floor = min([self.frontier, *by_name.values(), *by_fingerprint.values()])
        self.position = min(self.frontier, max(floor, self._log_start))
        self._again, self._unread, self.search = by_name, pending, None
        if search:
            plan = self._view.new_plan()
            self.search = ResendSearch(by_name, by_fingerprint, pending, self.position, plan)
        self._note_progress()

    def _note_progress(self) -> None:
        if self.before_log:
            return
        if (search := self.search) and search.position >= self.frontier:
            self._again, self._unread, self.search = search.firsts, search.unscheduled, None
            self._drop(max(0, min(self._most_lost, search.pending - search.named)))
            self._most_lost = 0
        if self.position >= self.frontier:
            self.frontier, self._again = self.position, {}

    def _is_for_target(self, job: str, offset: int) -> bool:
        if self._view.purged and Place(self._number, offset) in self._view.purged:
            return False
        return offset in self.offsets or self.rewinds.covers(job, offset)

    def _consider(self, offset: int, record: EventRecord, schedules: bool) -> None:
        job, search, is_new = record.job, self.search, offset >= self.frontier
        is_due = is_new or offset < self._log_start
        if not (search or is_due or offset >= self._again.get(job, END)):
            return
        head = record.head(self._number, offset)
        is_named = not search or is_due or search.is_named(job, offset)
        if search and not search.takes(head, is_named):
            return
        relations = self._ordering.relations(head, self._view.name)
        if isinstance(relations, Skip):
            self._skip(head, relations, is_new, schedules)
            return
        if search:
            search.named += is_named
            search.unscheduled += not schedules
            if not is_named:
                self.rewinds.note_repeat(job, offset)
        if not schedules:
            self._withdraw(head)  # it cannot be told yet whether it must wait
            return
        self._unread -= not is_new
        self._schedule.add(head, relations)
        if (out := self._schedule.out.get(job)) and out.withdrawn:
            self.rewinds.note_repeat(job, out.position)
        size = len(record.packed)
        self.mean_size = (15 * (self.mean_size or size) + size) // 16
        if self._bodies.has_room_to_read_ahead:
            self._bodies.add(offset, record)

    def _skip(self, head: EventHead, skip: Skip, is_new: bool, schedules: bool) -> None:
        self._withdraw(head)
        self._bodies.discard(head.position)
        self.rewinds.expired.pop(head.position, None)
        # One that is read again has been counted, unless it is the ordering that is new.
        if schedules and (
            is_new or not isinstance(self._earlier_ordering.relations(head, self._view.name), Skip)
        ):
            self._view.on_skip(skip.reason)

    def _withdraw(self, head: EventHead) -> None:
        if (out := self._schedule.out.get(head.job)) and out.position == head.position:
            self._schedule.withdraw(lambda entry: entry is out)

    def _drop(self, count: int) -> None:
        if count:
            self.dropped += count
            self._log.error("retention deleted events before they were delivered", events=count)

    def _pass_over(self, offset: int) -> None:
        self._passed_over += 1
        if self._passed_over.bit_count() == 1:
            reason = "no gateway wrote it, or its producer had been refused by then"
            so_far = self._passed_over
            self._log.warning("passed over a record", offset=offset, reason=reason, so_far=so_far)

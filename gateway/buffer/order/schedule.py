"""Which of a target's pending events may be sent now.

Invariants:
- Events are added in the order accepted, and one is handed out only once the outcome of every
  earlier related event is written. So what a crash repeats has been followed by nothing related.
  That matters: Marquez ties a read that comes again to the version that is current by then.
- Only within one run, or in a job's own order, is it enough that the event before has finished.
- Jobs whose first event is free take turns.
- All that is held of a pending event is its position, and what it waits for in other jobs. So a
  flood costs little, and the events that come after it can be seen.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import islice

from gateway.buffer.order.dependencies import Dependencies, JobTables, Told
from gateway.buffer.order.lane import END, Awaited, Lane
from gateway.buffer.protocol import Entry
from gateway.events.relations import EventHead, Relations, Remembered
from gateway.events.replay_tokens import input_filter

MOST_UNITS = 220_000
"""Of about a hundred bytes each. Beyond this, later events wait unseen until there is room."""
MOST_ENTRIES = 1024
MOST_BYTES = 2 * 1024 * 1024
_UNITS_PER_LANE = 6
_POSITIONS_PER_UNIT = 16
_FIRST_PRUNE = 4096
_LANES_PER_LOAD = 128
_DEEPEST_LOAD = 128


class Schedule:
    def __init__(self, remembered: Remembered) -> None:
        self._remembered = remembered
        self.out: dict[str, Entry] = {}
        """By job, what was taken and has not come back."""
        self.withdrawn: set[Entry] = set()
        """Those of them that must come back before anything else goes."""
        self.told = Told()
        """Outlasts a reset, or reads that are under way together would have to wait in line."""
        self._job_tables = JobTables()
        self._unwritten: dict[int, Lane | None] = {}
        """By position, the finished events whose outcomes are not written."""
        self._without_inputs: set[int] = set()
        """Those of them that a replay sent without some inputs, and so told nothing of these."""
        self.reset()

    def reset(self) -> None:
        """Forget the pending events, which must be added again, those that are out included."""
        self._lanes: dict[str, Lane] = {}
        self._turns: OrderedDict[str, Lane] = OrderedDict()
        self._next_runs: dict[str, Lane] = {}
        """The lanes whose head is of another run than their unwritten outcomes."""
        self._relates_runs = False
        self._unwritten = dict.fromkeys(self._unwritten)
        self._unplaced = len(self._unwritten)
        """How many of those are in no lane, so that anything may be related to them."""
        self._dependencies = Dependencies(self._remembered, self.told, self._job_tables)
        self._prune_at = _FIRST_PRUNE
        self._finished_since_prune = 0
        self.pending = 0
        self.entries: dict[int, Entry] = {}
        """By position, those that are loaded."""
        self.bytes = 0

    @property
    def is_full(self) -> bool:
        own = _UNITS_PER_LANE * len(self._lanes) + self.pending // _POSITIONS_PER_UNIT
        return self._dependencies.size + own >= MOST_UNITS

    @property
    def has_room_for_entries(self) -> bool:
        return len(self.entries) < MOST_ENTRIES

    @property
    def wants_write(self) -> bool:
        """Whether some events may be waiting only for `written`."""
        if self._unplaced or self._next_runs:
            return self.pending > len(self.out)
        return self.pending > len(self.out) and any(
            lane and (lane.holds_up_others or position in self._dependencies.led_by)
            for position, lane in self._unwritten.items()
        )

    def behind(self, entries: Iterable[Entry]) -> list[Counter[str]]:
        """For each entry, count by job the events that wait for it, directly or through others."""
        waiting: dict[Awaited, list[tuple[int, int, Awaited]]] = defaultdict(list)
        for lane in self._lanes.values():
            for own, other, awaited in lane.waits:
                waiting[other].append((awaited, own, lane))
        for position, readings in self._dependencies.led_by.items():
            waiting[readings[0].leader] += ((position, position, each) for each in readings)
        return [self._behind(entry, waiting) for entry in entries]

    def _behind(
        self, entry: Entry, waiting: dict[Awaited, list[tuple[int, int, Awaited]]]
    ) -> Counter[str]:
        lane = self._lanes.get(entry.job)
        found: Counter[str] = Counter()
        seen: set[Awaited] = set()
        held: list[tuple[int, int, Awaited]] = [(entry.position, id(lane), lane)] if lane else []
        while held:
            first, _, node = heappop(held)
            if node in seen:
                continue
            seen.add(node)
            if isinstance(node, Lane):
                found[node.job] = node.count_after(max(first - 1, entry.position))
            for awaited, own, other in waiting.get(node, ()):
                if awaited >= first and other not in seen:
                    heappush(held, (own, id(other), other))
        return +found

    def add(self, head: EventHead, relations: Relations) -> None:
        job, position = head.job, head.position
        if lane := self._lanes.get(job):
            lane.append(position)
        else:
            lane = self._lanes[job] = Lane(job, position)
        self.pending += 1
        self._relates_runs |= relations.job is not None
        self._dependencies.add(lane, head, relations, self._lanes.values())
        if lane.head == position:
            is_ready, out = lane.is_ready(), self.out.get(job)
            if out and not (is_ready and out.position == position):
                self.withdraw(lambda entry: entry is out)  # since a reset, others come before it
            if is_ready and (out is None or out.withdrawn):
                self._turns[job] = lane
        if self._dependencies.size > self._prune_at:
            self._prune()

    def hold(self, entry: Entry) -> None:
        """Keep a pending event's entry at hand, and its body if there is room."""
        lane = self._lanes.get(entry.job)
        if lane and lane.head <= entry.position <= lane.tail and entry.position not in self.entries:
            if self.bytes + len(entry.packed or b"") > MOST_BYTES:
                entry.packed = None
            self.entries[entry.position] = entry
            self.bytes += len(entry.packed or b"")

    def missing(self) -> list[int]:
        """Return the positions to load, if the next turn is waiting for one."""
        first = next(iter(self._turns.values()), None)
        if first is None or first.head in self.entries:
            return []
        soon = islice(self._turns.values(), _LANES_PER_LOAD)
        lanes = [lane for lane in soon if lane.head not in self.entries]
        share = (MOST_ENTRIES - len(self.entries)) // len(self._turns)
        depth = max(1, min(_DEEPEST_LOAD, share, MOST_ENTRIES // len(self._lanes)))
        return [position for lane in lanes for position in lane.first(depth)]

    def take(self) -> Entry | None:
        """A withdrawn entry's request may be under way, so nothing goes until it is back."""
        while self._turns and not (self.withdrawn or self._unplaced):
            lane = next(iter(self._turns.values()))
            if (entry := self.entries.get(lane.head)) is None:
                return None
            del self._turns[lane.job]
            is_same_run = entry.run is not None and entry.run == lane.last_run
            if lane.owed == lane.head or is_same_run or not self._relates_runs:
                self.out[lane.job] = self.entries.pop(lane.head)
                self.bytes -= len(entry.packed or b"")
                return entry
            self._next_runs[lane.job] = lane
        return None

    def finish(self, entry: Entry) -> bool:
        """False if it was withdrawn, and its outcome does not count. Else `written` follows."""
        if not self._come_back(entry):
            return False
        if input_filter(entry.replay):
            self._without_inputs.add(entry.position)
        lane = self._unwritten[entry.position] = self._lanes.get(entry.job)
        if lane is None:
            self._unplaced += 1
            return True
        lane.pop(entry.run)
        self.pending -= 1
        if lane.head != END and lane.is_ready():
            self._turns[lane.job] = lane
        return True

    def give_up(self, position: int) -> None:
        """Finish an event out of its turn. A reset must follow, and then `written`."""
        self.withdraw(lambda entry: entry.position == position)
        self._unwritten[position] = None

    def written(self, position: int, *, was_delivered: bool = True) -> None:
        """The outcome will outlast this process. Called in the order finished."""
        was_delivered &= position not in self._without_inputs
        self._without_inputs.discard(position)
        if position not in self._unwritten:
            return
        if (lane := self._unwritten.pop(position)) is None:
            self._unplaced -= 1
            return
        if not was_delivered:
            lane.last_undelivered = position
        readers = self._dependencies.written(position, was_delivered=was_delivered)
        for each in lane.written(position) + readers:
            if each.is_ready():
                self._turns[each.job] = each
        if lane.owed == END:
            self._lanes.pop(lane.job, None)
        elif lane.owed == lane.head and lane.job in self._next_runs:
            self._turns[lane.job] = self._next_runs.pop(lane.job)
        # A prune takes time in proportion to what is pending, so it waits until it is worth that.
        self._finished_since_prune += 1
        if self._finished_since_prune > min(self.pending, MOST_UNITS) // 8 and self.is_full:
            self._prune()

    def release(self, entry: Entry) -> None:
        """Put the entry back in its place; its job goes behind the others that wait."""
        if self._come_back(entry) and (lane := self._lanes.get(entry.job)):
            self._turns[entry.job] = lane
            if self.has_room_for_entries:
                self.hold(entry)

    def drop_through(self, position: int) -> None:
        """Forget the events up to the position, in a time that does not grow with the rest."""
        self.withdraw(lambda entry: entry.position <= position)
        for dropped in [each for each in self.entries if each <= position]:
            self.bytes -= len(self.entries.pop(dropped).packed or b"")
        for finished in [each for each in self._unwritten if each <= position]:
            self._unplaced -= self._unwritten.pop(finished) is None
        changed: dict[Lane, None] = {}
        for lane in [each for each in self._lanes.values() if each.owed <= position]:
            count = lane.drop_through(position)
            self.pending -= count
            if self._next_runs.pop(lane.job, None) or count:
                self._turns.pop(lane.job, None)
                changed[lane] = None
            changed.update(dict.fromkeys(lane.written(position)))
            if lane.owed == END:
                del self._lanes[lane.job]
        changed.update(dict.fromkeys(self._dependencies.drop_through(position)))
        for lane in changed:
            if lane.head != END and lane.is_ready():
                self._turns[lane.job] = lane
        if self.is_full:
            self._prune()

    def withdraw(self, unwanted: Callable[[Entry], bool]) -> None:
        """Mark entries that are out as not to be sent. Their events are pending after a reset."""
        for entry in self.out.values():
            if not entry.withdrawn and unwanted(entry):
                entry.withdrawn = True
                self.withdrawn.add(entry)

    def _come_back(self, entry: Entry) -> bool:
        if self.out.get(entry.job) is not entry:
            return False
        del self.out[entry.job]
        self.withdrawn.discard(entry)
        return not entry.withdrawn

    def _prune(self) -> None:
        self._dependencies.prune(self._lanes.values())
        self._prune_at = max(_FIRST_PRUNE, 2 * self._dependencies.size)
        self._finished_since_prune = 0

"""Finds what each pending event must wait for, by remembering who used each key last."""

from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct

from gateway.buffer.order.lane import END, Lane
from gateway.buffer.order.shared_reads import Reading
from gateway.events.relations import (
    NO_RELATED_NAMES,
    TO_ALL,
    EventHead,
    RelatedNames,
    Relations,
    Remembered,
    united,
)

_MOST_USUAL_NAMES = 64
"""Each may order a run of the job needlessly."""
_MOST_TOLD = 4096
_MOST_JOBS, _MOST_KEYS_OF_A_JOB = 2048, 128

Told = OrderedDict[int, int]
"""By key, what a delivered read has said of a table, unless a later event says something else."""
JobTables = OrderedDict[int, tuple[int, ...]]
"""By the hash of a job's name, the keys of its latest events, also of delivered ones."""


class _Use(Struct, gc=False):
    lane: Lane
    position: int
    says: int | None = None
    """Set for reads. They need no `Reading` as long as all are of this lane."""
    first: int = 0
    """The position of the first of those."""


class _Run(Struct, gc=False):
    """A run's last pending event, and the names that it may pass on. A backlog has many."""

    lane: Lane
    position: int
    names: RelatedNames


class Dependencies:
    """Events must be added in the order accepted. Finished ones are forgotten by `prune`."""

    def __init__(self, remembered: Remembered, told: Told, of_jobs: JobTables) -> None:
        self._remembered = remembered
        self._told = told
        self._of_jobs = of_jobs
        self._last: dict[int, _Use] = {}
        self._sharers: dict[int, dict[Lane, int]] = {}
        self._readings: dict[int, Reading] = {}
        """The latest of each table."""
        self.led_by: dict[int, list[Reading]] = {}
        """The readings that wait for an event, by its position."""
        self._last_to_all: _Use | None = None
        self._runs: dict[int, _Run] = {}
        """By the hash of the run's key, which takes a third of the key's room."""
        self._usual: dict[Lane, _Run] = {}
        """Stands for those of a job's runs that have the same names, which are not in `_runs`."""
        self._others = 0

    @property
    def size(self) -> int:
        """In units of about a hundred bytes."""
        groups = len(self._sharers) + len(self._readings) + 2 * len(self.led_by)
        return (
            len(self._last) + 3 * groups + 2 * (len(self._runs) + len(self._usual)) + self._others
        )

    def add(self, lane: Lane, head: EventHead, own: Relations, lanes: Iterable[Lane]) -> None:
        """Make the lane's newest event wait for the earlier ones that it is related to."""
        use, relations = _Use(lane, head.position), own
        if head.run and own.inherits is not None:
            relations = self._inherit(use, head, own)
        earlier = [self._last_to_all]
        if relations.to_all:
            earlier += (_Use(other, other.tail) for other in lanes)
            self._last_to_all = use
        for key in relations.exclusive:
            last, says = self._last.get(key), relations.reads.get(key)
            if says is not None and (reading := self._reading(key, says, lane)) is not None:
                self._join(reading, use, tells=key in own.reads)
                continue
            earlier.append(last)
            if self._told.get(key) != says:
                self._told.pop(key, None)
            if says is not None and last and last.says == says:
                self._last[key] = _Use(lane, use.position, says, last.first)
            elif says is not None and key in own.reads:
                self._last[key] = _Use(lane, use.position, says, use.position)
            else:
                self._last[key] = use
            if key in self._sharers:
                earlier += (_Use(*each) for each in self._sharers.pop(key).items())
                self._readings.pop(key, None)
        of_job = self._of_earlier_runs(lane, relations) if own.has_summaries else ()
        for key in (*relations.shared, *of_job):
            earlier.append(self._last.get(key))
            self._share(key, lane, use.position)
        for other in earlier:
            if other and other.lane is not lane:
                self._others += 2 * lane.wait_for(other.lane, other.position)

    def written(self, position: int, *, was_delivered: bool) -> list[Lane]:
        """Return the lanes whose reads were waiting for this one."""
        freed = []
        for reading in self.led_by.pop(position, ()):
            freed += reading.pass_turn(was_delivered=was_delivered)
            if reading.owed != END:
                self.led_by.setdefault(reading.owed, []).append(reading)
            elif reading.is_told and self._readings.get(reading.key) is reading:
                self._note_told(reading)
        return freed

    def drop_through(self, position: int) -> list[Lane]:
        """As `written`, for all the events up to this one, of which none was delivered."""
        freed = []
        for leader in [each for each in self.led_by if each <= position]:
            for reading in self.led_by.pop(leader):
                while reading.owed <= position:
                    freed += reading.pass_turn(was_delivered=False)
                if reading.owed != END:
                    self.led_by.setdefault(reading.owed, []).append(reading)
        return freed

    def prune(self, lanes: Iterable[Lane]) -> None:
        self._last = {key: use for key, use in self._last.items() if use.lane.owed <= use.position}
        self._prune_runs()
        self._sharers = {
            key: pending
            for key, sharers in self._sharers.items()
            if (pending := {lane: last for lane, last in sharers.items() if lane.owed <= last})
        }
        self._readings = {key: it for key, it in self._readings.items() if key in self._sharers}
        members = sum(len(each) for readings in self.led_by.values() for each in readings)
        sharers = sum(map(len, self._sharers.values()))
        self._others = members + sharers + 2 * sum(len(lane.waits) for lane in lanes)

    def _of_earlier_runs(self, lane: Lane, relations: Relations) -> list[int]:
        """Return the other tables that a summary after the event may name."""
        known = self._of_jobs.pop(job := hash(lane.job), ())
        others = [key for key in known if key not in relations.exclusive]
        self._of_jobs[job] = (*relations.exclusive, *others)[:_MOST_KEYS_OF_A_JOB]
        if len(self._of_jobs) > _MOST_JOBS:
            self._of_jobs.popitem(last=False)
        return others

    def _reading(self, key: int, says: int, lane: Lane) -> Reading | None:
        """Return the reads that this one says the same as; None if it must wait as a write does."""
        if (reading := self._readings.get(key)) is not None:
            return reading if reading.says == says else None
        if (last := self._last.get(key)) is None:
            if self._told.get(key) != says:
                return None
            reading = Reading(key, says, is_told=True)
        elif last.says != says or last.lane is lane:
            return None
        else:
            reading = self._reading_of(key, says, last)
        self._readings[key] = reading
        return reading

    def _reading_of(self, key: int, says: int, last: _Use) -> Reading:
        lane = last.lane
        reading = Reading(key, says, is_told=lane.last_undelivered < last.first < lane.owed)
        if reading.is_told:
            self._note_told(reading)
        for position in dict.fromkeys((last.first, last.position)):
            if position >= lane.owed:
                self._append(reading, lane, position, tells=position == last.first)
        self._last[key] = _Use(lane, last.first)
        return reading

    def _join(self, reading: Reading, use: _Use, *, tells: bool) -> None:
        self._others += 2 * use.lane.wait_for(reading, use.position - 1)
        self._append(reading, use.lane, use.position, tells=tells)

    def _append(self, reading: Reading, lane: Lane, position: int, *, tells: bool) -> None:
        self._share(reading.key, lane, position)
        if not reading.is_told:
            if reading.owed == END:
                self.led_by.setdefault(position, []).append(reading)
            reading.append(position, lane, tells=tells)
            self._others += 1

    def _share(self, key: int, lane: Lane, position: int) -> None:
        sharers = self._sharers.setdefault(key, {})
        self._others += lane not in sharers
        sharers[lane] = position

    def _note_told(self, reading: Reading) -> None:
        self._told[reading.key] = reading.says
        self._told.move_to_end(reading.key)
        if len(self._told) > _MOST_TOLD:
            self._told.popitem(last=False)

    def _prune_runs(self) -> None:
        self._usual = {lane: run for lane, run in self._usual.items() if lane.owed <= run.position}
        names_before: dict[Lane, RelatedNames] = {}
        kept = {}
        for key, run in self._runs.items():
            lane, names = run.lane, run.names
            if lane.owed > run.position:
                continue
            if names_before.get(lane) == names and sum(map(len, names)) <= _MOST_USUAL_NAMES:
                self._usual.setdefault(lane, run)
            names_before[lane] = names
            if (usual := self._usual.get(lane)) and usual.names == names:
                usual.position = max(usual.position, run.position)
            else:
                kept[key] = run
        self._runs = kept

    def _inherit(self, use: _Use, head: EventHead, relations: Relations) -> Relations:
        known = self._runs.get(run := hash(head.run))
        earlier = known.names if known else self._remembered(head)
        if earlier is None:
            return TO_ALL
        if not known and (usual := self._usual.get(use.lane)):
            earlier = united(usual.names, earlier)  # its run may be one of those
        if earlier is NO_RELATED_NAMES:
            self._runs[run] = _Run(use.lane, use.position, relations.parts)
            return relations
        self._runs[run] = _Run(use.lane, use.position, united(earlier, relations.parts))
        return relations.with_earlier(earlier)

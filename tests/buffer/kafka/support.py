"""A partition's owner, against a log held in a list."""

from collections import defaultdict
from types import SimpleNamespace

from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.event_record import EventRecord, accepted_event, encode_event
from gateway.buffer.kafka.offset_ranges import OffsetRanges
from gateway.buffer.kafka.partition import Partition
from gateway.buffer.kafka.records import Rewind
from gateway.buffer.kafka.target_view import TargetView
from gateway.events.relations import NO_NAMES, Relations
from gateway.events.verdicts import Skip
from tests.buffer.support import DELIVERED


def stored(job, offset, timestamp=0):
    event = EventRecord(10, 1.0, "key", 1, None, "run", job, "space", job, None, "time", b"body")
    return SimpleNamespace(offset=offset, timestamp=timestamp, key=None, value=encode_event(event))


class Tables:
    """An ordering that is told each event's table by offset, and which jobs to skip."""

    carries = False

    def __init__(self):
        self.tables = {}
        self.skipped_jobs = ""

    def relations(self, head, target):
        if head.job in self.skipped_jobs:
            return Skip("filtered", "")
        tables = frozenset(self.tables.get(head.position, ""))
        return Relations.of(head.job, (NO_NAMES, tables, NO_NAMES))


class Owner:
    """Delivers from a log, and can be replaced by one that knows only the last commit."""

    def __init__(self, jobs=(), gaps=(), tables=None, room=10**6, most_jobs=10**6):
        self.jobs = list(jobs)
        self.gaps = list(gaps)
        self.room, self.most_jobs = room, most_jobs
        self.ordering = Tables()
        self.ordering.tables = dict(tables or {})
        self.rewinds = []
        self.sequence = []
        self.skips = []
        self.arrivals = defaultdict(list)
        self.committed = Checkpoint.at(0).commit()
        self.restart()

    def restart(self):
        self.out = []
        self.view = TargetView("a")
        self.view.ordering, self.view.on_skip = self.ordering, self.skips.append
        checkpoint = Checkpoint.read(self.committed)
        self.partition = Partition(self.view, 0, OffsetRanges(self.gaps), checkpoint, self.room)
        self.reader = self.partition.reader
        self.follow()

    def follow(self):
        if new := dict(list(enumerate(self.rewinds))[self.reader.rewinds.begun + 1 :]):
            self.reader.rewind(new)

    def ask_replay(self, firsts):
        end, token = len(self.jobs), f"token-{len(self.rewinds)}"
        self.rewinds.append(
            Rewind(target="a", partition=0, token=token, jobs=firsts, end=end, added=0)
        )

    def commit(self):
        whole, covered = self.partition.checkpoint(), self.partition.covered()
        fits = len(whole.owed) <= self.most_jobs
        self.committed = (whole if fits else whole.without_jobs()).commit()
        self.partition.committed(covered)

    def read(self, count=10**6):
        for _ in range(count):
            if not self.reader.wants_records or (offset := self.reader.next_offset) >= len(
                self.jobs
            ):
                return
            self.reader.read(stored(self.jobs[offset], offset))

    def take(self):
        entry = self.partition.take()
        if wanted := self.partition.wanted:
            first, self.partition.wanted = wanted[0], []
            self.partition.bodies.add(first, accepted_event(stored(self.jobs[first], first)))
            entry = entry or self.take_loaded()
        if entry:
            self.out.append(entry)
        return entry

    def take_loaded(self):
        entry = self.partition.take()
        self.partition.wanted = []
        return entry

    def finish(self, entry, outcome=DELIVERED):
        self.out.remove(entry)
        self.arrivals[entry.job].append(entry.position)
        self.sequence.append(entry.position)
        return self.partition.finish(entry, outcome)

    def deliver(self, stuck=()):
        self.read()
        while (entry := self.take()) or self.partition.covered():
            if entry is None:
                self.commit()
            elif entry.job not in stuck:
                self.finish(entry)
            self.read()

    def offsets_of(self, job):
        return [offset for offset, name in enumerate(self.jobs) if name == job]

    def are_related(self, one, other):
        mine, theirs = (set(self.ordering.tables.get(each, "")) for each in (one, other))
        return self.jobs[one] == self.jobs[other] or bool(mine & theirs)

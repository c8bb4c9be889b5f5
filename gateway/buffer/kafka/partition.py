"""One target's progress through one partition: what to hand out, and what to commit. No I/O."""

from typing import cast

from gateway.buffer.kafka.bodies import Bodies
from gateway.buffer.kafka.checkpoint import Checkpoint, fingerprint
from gateway.buffer.kafka.event_record import EventRecord
from gateway.buffer.kafka.offset_ranges import OffsetRanges
from gateway.buffer.kafka.partition_reader import PartitionReader
from gateway.buffer.kafka.records import VERSION
from gateway.buffer.kafka.target_view import TargetView
from gateway.buffer.order.lane import END
from gateway.buffer.order.schedule import MOST_UNITS, Schedule
from gateway.buffer.protocol import Entry, Outcome

SHORT_SEARCH = 5000
"""Records. Delivery waits for such a search, since a hand-over during one repeats what was sent."""
_FEWEST_UNITS = 10_000


class KafkaEntry(Entry, kw_only=True):
    partition: int
    record: EventRecord


class Partition:
    def __init__(
        self,
        view: TargetView,
        number: int,
        offsets: OffsetRanges,
        checkpoint: Checkpoint,
        read_ahead_bytes: int,
        share: int = 1,
    ) -> None:
        """`share` is how many partitions divide the target's memory between them."""
        self.number = number
        self.schedule = Schedule(view.remembered, max(_FEWEST_UNITS, MOST_UNITS // share))
        self.bodies = Bodies(read_ahead_bytes // share)
        self.reader = PartitionReader(view, number, offsets, checkpoint, self.schedule, self.bodies)
        self.wanted: list[int] = []
        """Offsets whose records must be fetched again, the most urgent first."""
        self.last_delivered = checkpoint.last_delivered
        self._delivered = checkpoint.delivered
        self._unwritten_letters: dict[int, KafkaEntry] = {}
        self._uncommitted: dict[int, str] = {}
        """By offset and in the order finished, the jobs of the events that no commit covers."""
        self._recalled: dict[Entry, int] = {}
        self._delayed_by: tuple[int, bool] = (0, False)

    def is_done_before(self, end: int) -> bool:
        by_name, by_fingerprint = self.reader.firsts()
        firsts = *by_name.values(), *by_fingerprint.values(), *self._unwritten_letters
        return min(self.reader.position, *firsts, END) >= end

    def take(self) -> KafkaEntry | None:
        if self._waits_for_search():
            return None
        entry = self.schedule.take()
        if entry is None and not self.wanted:
            for offset in self.schedule.missing():
                if record := self.bodies.get(offset):
                    self.schedule.hold(self.entry(offset, record))
                else:
                    self.wanted.append(offset)
            entry = self.schedule.take()
            if entry and not self.bodies.has_room:
                self.wanted = []
        if entry:
            entry.replay = self.reader.rewinds.token(entry.job, entry.position) or entry.replay
        return cast("KafkaEntry | None", entry)

    def entry(self, offset: int, record: EventRecord) -> KafkaEntry:
        return KafkaEntry(
            record.job,
            offset,
            record.accepted_at,
            record.run,
            record.key_name,
            record.size,
            record.replay,
            record.packed,
            partition=self.number,
            record=record,
        )

    def is_out(self, entry: Entry) -> bool:
        return self.schedule.out.get(entry.job) is entry

    def finish(self, entry: KafkaEntry, outcome: Outcome) -> bool:
        """Return whether the outcome counts. A dead event is owed until `letter_written`."""
        # Counting what arrived during a hand-over spares the next owner a duplicate.
        if self._reinstate(entry) and outcome.state != "delivered":
            self.schedule.release(entry)
            return False
        if not self.schedule.finish(entry):
            return False
        offset = entry.position
        self._uncommitted[offset] = entry.job
        self.bodies.discard(offset)
        if outcome.state != "dead":
            self.reader.rewinds.expired.pop(offset, None)
        if not self.reader.has_scheduled(offset):
            self.reader.finished_unscheduled(entry.job, offset)
        if outcome.state == "delivered":
            self._delivered += 1
            self.last_delivered = offset
        elif outcome.state == "dead":
            self._unwritten_letters[offset] = entry
        return True

    def release(self, entry: KafkaEntry) -> None:
        self._reinstate(entry)
        self.schedule.release(entry)

    def letter_written(self, entry: KafkaEntry) -> None:
        if self._unwritten_letters.get(entry.position) is entry:
            del self._unwritten_letters[entry.position]
            if self.reader.has_finished(entry.job, entry.position):
                self.reader.rewinds.expired.pop(entry.position, None)

    def recall(self) -> None:
        """Withdraw the entries that are out. They keep their places."""
        reader = self.reader
        for entry in self.schedule.out.values():
            if not entry.withdrawn and reader.has_scheduled(entry.position):
                self._recalled[entry] = reader.restarts
        self.schedule.withdraw(lambda _: True)

    @property
    def wants_commit(self) -> bool:
        """Whether events wait for nothing else."""
        return bool(self._uncommitted) and self.schedule.wants_write and bool(self.covered())

    def covered(self) -> list[int]:
        """Return the uncommitted events that a checkpoint made now would not have sent again."""
        if self.reader.search:
            return []
        owing = {entry.job for entry in self._unwritten_letters.values()}
        return [offset for offset, job in self._uncommitted.items() if job not in owing]

    def committed(self, covered: list[int]) -> None:
        for offset in covered:
            if self._uncommitted.pop(offset, None) is not None:
                self.schedule.written(offset)

    def checkpoint(self) -> Checkpoint:
        reader, rewinds = self.reader, self.reader.rewinds
        firsts, by_fingerprint = reader.firsts()
        for offset, entry in self._unwritten_letters.items():
            firsts[entry.job] = min(offset, firsts.get(entry.job, END))
        if not (reader.search or reader.before_log):
            rewinds.end_if_complete(firsts, reader.position)
        owed = dict(by_fingerprint)
        for job, first in firsts.items():
            if first < reader.frontier and first not in rewinds.expired:
                mark = fingerprint(job)
                owed[mark] = min(first, owed.get(mark, END))
        rewound_to = min([reader.frontier, *rewinds.expired])
        oldest = self.bodies.get(min(firsts.values(), default=END))
        return Checkpoint(
            lineage_gateway=VERSION,
            frontier=reader.frontier,
            owed=owed,
            rewinds_done=rewinds.done,
            rewinds_begun=rewinds.begun,
            rewound_to=rewound_to if rewinds.begun > rewinds.done else 0,
            rewound_end=rewinds.end,
            widened=rewinds.widened,
            pending=reader.pending + len(self._unwritten_letters),
            mean_size=reader.mean_size,
            oldest=oldest.accepted_at if oldest else None,
            delivered=self._delivered,
            last_delivered=self.last_delivered,
            dropped=reader.dropped,
            halted=reader.halted,
        )

    def _waits_for_search(self) -> bool:
        reader = self.reader
        if reader.search is None:
            return False
        if self._delayed_by[0] != reader.restarts:
            is_short = reader.frontier - reader.search.position <= SHORT_SEARCH
            self._delayed_by = reader.restarts, is_short
        return self._delayed_by[1] and not reader.halted

    def _reinstate(self, entry: Entry) -> bool:
        kept_its_place = self._recalled.pop(entry, None) == self.reader.restarts
        if kept_its_place:
            self.schedule.reinstate(entry)
        return kept_its_place

"""Where a target stands in each partition, as any replica can tell from the checkpoints."""

from collections.abc import Mapping

from gateway.buffer.kafka.checkpoint import Checkpoint, Commit, fingerprint
from gateway.buffer.kafka.offset_ranges import NO_END, OffsetRanges
from gateway.buffer.kafka.records import ExpiredLetter, Place, Registration
from gateway.buffer.kafka.state import TargetState


def checkpoint_of(
    target: TargetState, registration: Registration, commits: Mapping[int, Commit], partition: int
) -> Checkpoint:
    """Use the group's checkpoint, else the saved copy, else the start. Raises `NewerFormat`."""
    saved = target.saved_commits.commits if target.saved_commits else {}
    commit = commits.get(partition) or saved.get(partition)
    return Checkpoint.read(commit) if commit else Checkpoint.at(registration.starts[partition])


class PartitionProgress:
    """One target in one partition."""

    def __init__(
        self, target: TargetState, partition: int, offsets: OffsetRanges, checkpoint: Checkpoint
    ) -> None:
        self.checkpoint = checkpoint
        self.offsets = offsets
        self.expired: list[ExpiredLetter] = []
        self._rewound: dict[str, int] = {}
        self._purged = target.purged
        self._partition = partition
        self._replayed_from: dict[str, int] = {}
        self._added = 0
        for number, rewind in target.rewinds_of(partition, checkpoint.rewinds_done).items():
            jobs, expired = checkpoint.resume(number, rewind)
            self.expired += expired
            for job, first in jobs.items():
                self._rewound[job] = min(first, self._rewound.get(job, first))
            for job, first in rewind.jobs.items():
                self._replayed_from[job] = min(first, self._replayed_from.get(job, first))
            if number > checkpoint.rewinds_begun:
                self._added += max(1, rewind.added)

    @property
    def floor(self) -> int:
        """Nothing in the log before this offset is pending."""
        return min([self.checkpoint.floor, *self._rewound.values()])

    def pending(self, start: int, end: int) -> int:
        unread = self.offsets.count(max(start, self.checkpoint.frontier), end)
        return self.checkpoint.pending + self._added + unread

    def dropped(self, start: int) -> int:
        """What retention took of the events that were never read is lost too."""
        return self.checkpoint.dropped + self.offsets.count(self.checkpoint.frontier, start)

    def is_pending(self, job: str, offset: int) -> bool:
        if Place(self._partition, offset) in self._purged:
            return False
        if offset >= self._rewound.get(job, NO_END):
            return True
        first = self.checkpoint.owed.get(fingerprint(job), self.checkpoint.frontier)
        is_replayed = offset >= self._replayed_from.get(job, NO_END)
        return offset >= first and (is_replayed or offset in self.offsets)

"""How far a target has come in a partition: a committed offset, and the rest as its metadata."""

import zlib

import msgspec
from msgspec import Struct

from gateway.buffer.kafka.records import VERSION, ExpiredLetter, NewerFormat, Rewind

MOST_JOBS = 120
"""So that the metadata fits the brokers' default `offset.metadata.max.bytes` of 4096."""

Commit = tuple[int, str]


def fingerprint(job: str) -> int:
    """Jobs that share a fingerprint resume from the earlier one's place, which only repeats."""
    return zlib.crc32(job.encode())


class Overflow(Struct, frozen=True, array_like=True):
    """What a checkpoint with more than MOST_JOBS really says: see long_checkpoints.py."""

    records: list[int]
    changes: dict[int, int]
    frontier: int
    pending: int


class Tenure(Struct, frozen=True, array_like=True):
    """Which stored run states go with a checkpoint: see run_state_store.py."""

    since: int
    """Those of this owner and later ones. If it is past `owner`, none do."""
    owner: int
    """Grows each time that another replica takes the partition up."""


class Checkpoint(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Every event from `frontier` on is pending. Of those before it, what is listed here and
    every later event that is related to that.

    An older gateway ignores the fields that it does not know, and keeps each job in order.
    """

    lineage_gateway: int
    """The format's version."""
    frontier: int
    owed: dict[int, int] = {}
    """The first pending offset, by the job's fingerprint."""
    rewinds_done: int = -1
    """The id of the last rewind that is complete."""
    rewinds_begun: int = -1
    rewound_to: int = 0
    """The rewinds that have begun are complete before this offset, but for the jobs in `owed`."""
    rewound_end: int = 0
    """They are wholly complete once they reach this one."""
    widened: bool = False
    """They have made the owner send related events that they do not name."""
    pending: int = 0
    """How many events before the frontier are pending."""
    mean_size: int = 0
    oldest: float | None = None
    delivered: int = 0
    last_delivered: int | None = None
    dropped: int = 0
    halted: str | None = None
    overflow: Overflow | None = None
    states: Tenure | None = None

    @classmethod
    def at(cls, offset: int) -> "Checkpoint":
        return cls(lineage_gateway=VERSION, frontier=offset)

    @classmethod
    def read(cls, commit: Commit) -> "Checkpoint":
        """An offset that was set with Kafka's own tools stands alone. Raises `NewerFormat`."""
        offset, metadata = commit
        try:
            version = msgspec.json.decode(metadata, type=_CheckpointVersion).lineage_gateway
            if version > VERSION:
                raise NewerFormat("a consumer group's checkpoint", version)
            return msgspec.json.decode(metadata, type=cls)
        except msgspec.DecodeError:
            return cls.at(offset)

    @property
    def floor(self) -> int:
        """The first offset that is pending, but for rewound jobs that are not listed."""
        return min(self.owed.values(), default=self.frontier)

    def resume(self, rewind_id: int, rewind: Rewind) -> tuple[dict[str, int], list[ExpiredLetter]]:
        """Return what is left of a rewind: the next offset by job, and the expired letters."""
        reached = self.rewound_to if rewind_id <= self.rewinds_begun else 0
        jobs = {job: max(first, reached) for job, first in rewind.jobs.items()}
        return jobs, [each for each in rewind.expired if each.offset >= reached]

    def commit(self) -> Commit:
        replaying = self.rewinds_begun > self.rewinds_done
        offset = min(self.floor, self.rewound_to) if replaying else self.floor
        return offset, msgspec.json.encode(self).decode()

    def without_jobs(self) -> "Checkpoint":
        """Return a small checkpoint that is safe to resume from, though it repeats more."""
        pending = 0 if self.owed else self.pending
        return msgspec.structs.replace(
            self, frontier=self.floor, owed={}, pending=pending, overflow=None
        )


class _CheckpointVersion(Struct):
    lineage_gateway: int

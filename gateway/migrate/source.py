"""What a migration reads from an old buffer, whatever its kind."""

from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple, Protocol

from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.locations.rows import Row


class CannotMigrate(Exception):
    """The text says why, and what to do."""


class OldTarget(Struct):
    paused: bool = False
    delivered: int = 0
    dropped: int = 0


class OldOutcome(NamedTuple):
    state: str
    at: float
    reason: str = ""
    detail: str = ""
    status: int | None = None


class OldEvent(Struct, gc=False):
    position: int
    accepted_at: float
    record: Record
    """Its digest is empty once a duplicate need no longer be known."""
    pending: dict[str, str | None] = {}
    """The targets that have yet to get it, each with the replay token that it is sent with."""
    outcomes: dict[str, OldOutcome] = {}
    """An event that is dead at a target, and not pending there again, is a dead letter."""
    checksum: int | None = None
    """That of its stored head, which is kept so that damage to the head is still noticed."""


class DeletedEvents(Struct, gc=False):
    """Stands in a log for one or more events that are no longer retained."""

    position: int
    """That of the last."""
    accepted_at: float
    """The time at which the merge places them."""


class OldState(NamedTuple):
    at: float
    target: str
    key: str
    state: bytes
    log: int
    """The log that the state's positions are in."""
    held_log: int
    """That of the run's held events. It differs in a state that a child run has written."""


class OldGap(NamedTuple):
    """The newest deleted event of a job. With `kind`, the newest with one footprint."""

    log: int
    position: int
    job: str
    kind: tuple[int, str | None, str, bytes | None] | None = None
    """The footprint's id, the event's type, the key's name and the footprint."""


class MigrationSource(Protocol):
    name: str
    fingerprint: str
    """Differs between any two buffers with events, and once a gateway has used this one again."""
    logs: int
    keeps_order: bool
    """Whether its own progress says all that is to be sent, and its gaps all that is lost."""
    size: int
    """About how many events it holds."""
    targets: dict[str, OldTarget]
    indexes: dict[str, bytes]
    """What was discovered, by the name that each index is stored under."""
    warnings: list[str]

    def learned(self) -> Iterator[list[Row]]:
        """Yield what it has learned of names, in pages."""

    def events(self, log: int, after: int) -> AsyncIterator[OldEvent | DeletedEvents]:
        """`after` is the position of the last event that was read before, or -1."""

    def states(self) -> Iterator[OldState]:
        """Yield the one that was written longest ago first."""

    def gaps(self) -> Iterator[OldGap]: ...

    def digests(self) -> Iterator[tuple[int, bytes, float]]:
        """Yield the position, digest and time of deleted events whose duplicates are known."""

    async def require_stopped(self) -> None:
        """Raise `CannotMigrate` if a gateway uses the buffer, or has since it was opened."""

"""What operators can ask of a buffer. Times are seconds since the epoch; ids are opaque."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from gateway.events.model import Summary
from gateway.events.relations import EventHead

if TYPE_CHECKING:
    from gateway.buffer.engine.current_graph import CurrentGraph
    from gateway.buffer.engine.history import TargetHistory
    from gateway.buffer.protocol import RetainedEvent

DeliveryState = Literal["pending", "delivered", "skipped", "dead", "dropped", "purged", "done"]
"""`done` is delivered or skipped, migrated from a Kafka buffer, which did not record which."""

NO_TARGET = "(no target)"
"""What events are pending for while the config has no target. No real one can have this name."""


class NotFound(Exception):
    """No such target, event or dead letter."""


class Conflict(Exception):
    """The request cannot be carried out as it stands; the text says what to do instead."""


class NeedsForce(Conflict):
    """Later related events are no longer retained, so a replay would leave the target outdated."""


class Verified(Struct, frozen=True, kw_only=True):
    """What `verify` found when it last looked at all of a target's jobs."""

    at: float
    jobs: int = 0
    differences: dict[str, int] = {}
    """How many there are of each kind."""
    not_compared: int = 0
    """Jobs of which it could not be told what the catalog should show, as with pending events."""
    problem: str | None = None
    """Why the catalog could not be read, or not all of it."""
    renamed: int = 0
    """How many names had changed since they were sent, if the catalog showed none of the old."""


class Backlog(Struct, frozen=True, kw_only=True):
    pending: int = 0
    pending_bytes: int = 0
    oldest_pending_seconds: float = 0.0
    delivered: int = 0
    dead_letters: int = 0
    dead_letter_bytes: int = 0
    dead_in_a_row: int = 0
    """How many events have become dead letters since the last one was delivered."""
    dropped: int = 0
    """Given up undelivered: past `max_backlog_bytes`."""
    dropped_at: float | None = None
    paused: bool = False
    removed: bool = False
    verified: Verified | None = None


class BufferUsage(Struct, frozen=True, kw_only=True):
    type: str
    bytes: int | None = None
    history_bytes: int | None = None
    """The part of `bytes` that no target waits for, which gives way when space is short."""
    latest_bytes: int | None = None
    """The part of `bytes` that is kept only as the current graph. It gives way after history."""
    max_bytes: int | None = None
    problem: str | None = None
    salvaged_at: float | None = None
    """When the file was last found damaged and rebuilt."""
    lost_events: int | None = None
    """The undelivered events that could not be read then, or any time before."""
    unrouted_events: int | None = None
    """Accepted while there was no target, and kept for the first."""


class StoredReplica(Struct, frozen=True):
    """A process that has lately been heard from on a shared buffer."""

    name: str
    delivers: bool
    report: bytes
    """What it last said of itself. The buffer does not read it."""


class BufferStatus(BufferUsage, frozen=True, kw_only=True):
    targets: dict[str, Backlog]
    replicas: list[StoredReplica] = []
    migration: str | None = None
    """`running` while `migrate` keeps the replicas from delivering, and `done` after that."""


class Delivery(Struct, frozen=True, kw_only=True):
    """What became of one event at one target."""

    state: DeliveryState
    at: float | None = None
    reason: str = ""
    detail: str = ""
    status: int | None = None
    dead_letter: str | None = None
    behind: str | None = None
    """A pending event that this one waits for: its job's oldest, or else another job's."""
    waits_for: str | None = None
    """The same in words, with what relates the two."""


class StoredEvent(Struct, frozen=True, kw_only=True):
    id: str
    accepted_at: float
    key_name: str
    size: int
    summary: Summary
    targets: dict[str, Delivery]
    unrouted: bool = False
    """It was accepted while there was no target, and is kept for the first."""


class EventQuery(Struct, frozen=True, kw_only=True):
    """Every field that is set must match. Times are those of acceptance."""

    run_id: str | None = None
    job: str | None = None
    """A job's whole name."""
    job_namespace: str | None = None
    text: str | None = None
    """Part of a job's name, in any letter case, or the start of a run id."""
    since: float | None = None
    until: float | None = None


class DeadLetter(Struct, frozen=True, kw_only=True):
    id: str
    target: str
    status: int | None
    reason: str
    detail: str
    at: float
    event_id: str
    summary: Summary


class DeadLetterQuery(Struct, frozen=True, kw_only=True):
    """Every field that is set must match. Times are those at which the letter was made."""

    ids: tuple[str, ...] = ()
    target: str | None = None
    reason: str | None = None
    """The reason itself, the HTTP status, or part of the detail, in any letter case."""
    since: float | None = None
    until: float | None = None


class RunChange(Struct, frozen=True, kw_only=True):
    """A run that a replay will tie to versions of its inputs that it did not read."""

    target: str
    job: str
    run_id: str
    tables: list[str]
    """Empty if it has too many to tell which."""
    is_certain: bool
    """If not, it holds only where the target passes events on to a Marquez."""


class Replayed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    chosen: int
    queued: int
    """The chosen events, and those that put their runs, jobs and tables at the newest state."""
    jobs: int
    excluded: int = 0
    """Matches that the target's filter excludes. The other counts leave them out."""
    changes: list[RunChange] = []
    has_more_changes: bool = False
    dry_run: bool = False


class EventGroup(Struct, array_like=True, gc=False):
    """Events with one footprint that no target's filter tells apart."""

    key_name: str
    event_type: str | None
    targets: tuple[str, ...] | None
    events: int
    last_at: float


class RetainedFootprint(Struct, array_like=True, gc=False):
    id: int
    content: bytes
    """Empty if it is damaged."""
    groups: list[EventGroup]

    @property
    def events(self) -> int:
        return sum(group.events for group in self.groups)

    @property
    def last_at(self) -> float:
        return max((group.last_at for group in self.groups), default=0.0)


class FootprintFilter(Struct, frozen=True):
    """Narrows a search to the events that have one of these footprints or run ids."""

    footprints: frozenset[int] = frozenset()
    run_ids: frozenset[str] = frozenset()


class CurrentRun(Struct, frozen=True):
    """An event without a run counts as a run of its own."""

    events: dict[int, int]
    """By footprint, the position of its newest event."""
    last_at: float


class CompletedRun(Struct, frozen=True):
    """What is retained of a run. Times are those of acceptance."""

    run_id: str
    began_at: float
    ended_at: float
    event_types: frozenset[str | None]


def footprint_id(footprint: bytes) -> int:
    return int.from_bytes(blake2b(footprint, digest_size=8).digest(), signed=True)


class Inspector(Protocol):
    """Reading, which also works while no gateway runs."""

    async def status(self) -> BufferStatus: ...

    async def search(self, query: EventQuery, limit: int) -> list[StoredEvent]:
        """Return the newest matches, newest first."""

    async def search_among(
        self, query: EventQuery, among: FootprintFilter, limit: int
    ) -> list[StoredEvent]:
        """As `search`."""

    def footprints(self) -> AsyncIterator[list[RetainedFootprint]]:
        """Yield pages that count each retained event once. A footprint may be on several."""

    async def footprints_with(self, ids: list[int]) -> list[RetainedFootprint]:
        """Leave out those that no retained event has."""

    async def footprints_after(self, position: int | None) -> tuple[list[int], int]:
        """Return the ids of the later events' footprints, and the last position. None has none."""

    async def current_runs(self, footprints: list[int], /) -> list[CurrentRun]:
        """Return the runs of the current graph that have one of them; of alike ones, the newest."""

    async def payload(self, event_id: str, target: str) -> tuple[str, bytes] | None:
        """Return the id and the record of the event that it went with, which may be itself."""

    async def first_uses(self) -> list[tuple[int, str, float]]:
        """Return each footprint's id with each key that sent it, and when, in that order."""

    async def last_completed_run(self, namespace: str, job: str) -> CompletedRun | None:
        """Pass over runs that also failed or were aborted, and imported ones."""

    async def event(self, event_id: str) -> tuple[StoredEvent, bytes]:
        """Return the event and its JSON, which is empty if it is damaged. Raises `NotFound`."""

    async def dead_letters(
        self, query: DeadLetterQuery, limit: int, after: str | None = None
    ) -> list[DeadLetter]:
        """Return a page, newest first; `after` is the last id of the page before."""

    def pending_heads(self, target: str) -> AsyncGenerator[EventHead]:
        """Yield a target's pending events in order."""

    def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        """Yield the JSON of each pending event (or dead letter) once, in the order accepted.

        It is empty for each one that cannot be read.
        """

    def export_all(self) -> AsyncIterator[bytes]:
        """As `export`, for every event that is retained when the call is made."""

    async def retained(self, target: str, after: int) -> "list[RetainedEvent]":
        """Return a page of the events after a position that the target got or is to get."""

    async def lost_until(self, target: str) -> float | None:
        """Return a time after which no event was accepted that the target got and that is gone.

        None if there is no such event. Where that cannot be told, there is taken to be one.
        """

    async def close(self) -> None: ...


class BufferAdmin(Inspector, Protocol):
    """Changes are durable when the call returns. All may raise `NotFound` and `Conflict`."""

    async def replay(
        self, target: str, query: EventQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        """Send the matches again, and what it takes for the target to end on the newest state."""

    async def replay_latest(
        self, target: str, dry_run: bool = False, only: Sequence[int] | None = None
    ) -> Replayed:
        """Replay the current graph, or `only` its events at these ascending positions."""

    def current_graph(self, target: str) -> "CurrentGraph":
        """For a configured target, in the process that delivers."""

    async def replay_dead_letters(
        self, query: DeadLetterQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        """Replay each letter at its target; letters that are queued again cease to exist."""

    async def purge_dead_letters(self, query: DeadLetterQuery) -> int: ...

    def history(self, target: str) -> "TargetHistory":
        """For a configured target, in the process that delivers."""

    async def set_paused(self, target: str, paused: bool) -> None: ...

    async def forget_target(self, target: str) -> int:
        """Free a removed target's backlog and dead letters, and return how many there were."""

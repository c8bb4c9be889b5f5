"""What relates an event to others at one target, and the little that is needed to tell."""

import zlib
from collections.abc import Callable
from typing import Protocol, Self

from msgspec import Struct

from gateway.events.verdicts import Skip

NO_NAMES: frozenset[str] = frozenset()
LARGEST_FOOTPRINT = 256 * 1024
"""About a thousand datasets. Naming more would stall the event loop."""

JOB_LINEAGE_PREFIX = "lineage:"
"""Begins the key of a state that must last from one run of a job to the next."""

_MOST_NAMES_PER_PART = 256

RelatedNames = tuple[frozenset[str], frozenset[str], frozenset[str]]
"""The names of an event's inputs, of its outputs, and of its parent and root jobs."""
NO_RELATED_NAMES: RelatedNames = NO_NAMES, NO_NAMES, NO_NAMES


class EventHead(Struct, gc=False):
    """What a buffer can tell of an event without opening its body."""

    position: int
    job: str
    run: str | None
    """See `run_key`."""
    event_type: str | None
    key_name: str
    targets: tuple[str, ...] | None
    """The only targets that it is meant for; None for all."""
    footprint: bytes | None
    """None if it is over LARGEST_FOOTPRINT, and empty if the event is damaged."""

    @property
    def id(self) -> str:
        return str(self.position)


class Relations(Struct, frozen=True, gc=False):
    """Two events are related if one has a key in `exclusive` that the other has at all.

    So a child is related to its parent, but two children of one parent are not to each other.
    Keys are hashes, since a backlog has many; a collision only orders two events needlessly.
    """

    job: str | None = None
    parts: RelatedNames = NO_RELATED_NAMES
    exclusive: tuple[int, ...] = ()
    shared: tuple[int, ...] = ()
    to_all: bool = False
    """Set where the names are not known: such an event is related to every other."""
    inherits: tuple[int, ...] | None = None
    """The parts that the run's earlier events may add to. None if the target remembers none."""

    @classmethod
    def of(
        cls, job: str | None, parts: RelatedNames, inherits: tuple[int, ...] | None = None
    ) -> Self:
        inputs, outputs, parents = parts
        own = () if job is None else (hash((job,)),)
        exclusive = (*own, *map(hash, inputs | outputs))
        shared = tuple(hash((each,)) for each in parents if each != job)
        return cls(job, parts, exclusive, shared, False, inherits)

    def with_earlier(self, earlier: RelatedNames) -> Self:
        """Return the relations of the event once it has got what it may of its run's past."""
        parts = list(self.parts)
        for index in self.inherits or ():
            parts[index] |= earlier[index]
        inputs, outputs, parents = parts
        widened = inputs, outputs, parents
        return self if widened == self.parts else self.of(self.job, widened, self.inherits)


BY_JOB_ALONE = Relations()
TO_ALL = Relations(to_all=True)

Remembered = Callable[[EventHead], RelatedNames | None]
"""Looks up the state of an event's run, and returns what `Ordering.remembered` makes of it."""


class Ordering(Protocol):
    """One target's view of events."""

    @property
    def carries(self) -> bool:
        """Whether an event can be sent with names from its run's earlier events."""

    def relations(self, head: EventHead, target: str) -> Relations | Skip:
        """Return a `Skip` for an event that the target is certain not to need."""

    def remembered(self, head: EventHead, run_state: bytes) -> RelatedNames | None:
        """Name what a run's stored state can add to the event; None if that is too much."""


class JobOrder:
    """The ordering of a target whose settings are not known."""

    carries = False

    def relations(self, head: EventHead, target: str) -> Relations:
        return BY_JOB_ALONE

    def remembered(self, head: EventHead, run_state: bytes) -> RelatedNames:
        return NO_RELATED_NAMES


def united(earlier: RelatedNames, new: RelatedNames) -> RelatedNames:
    """Return what a run may carry on. A dead letter leaves no state, so the old names stay."""
    inputs, outputs, parents = (
        old if part <= old else part if len(old) > _MOST_NAMES_PER_PART else old | part
        for old, part in zip(earlier, new, strict=True)
    )
    names = inputs, outputs, parents
    return earlier if names == earlier else names  # many runs then share one tuple


def run_key(run_id: str | None, namespace: str, job: str) -> str | None:
    """Name a run for its state. Some producers give two jobs one run id."""
    return run_id and f"{run_id} {zlib.crc32(f'{namespace} {job}'.encode()):08x}"

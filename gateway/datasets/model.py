"""What the commands and the console are told of datasets. Times are seconds since the epoch."""

from typing import Literal

from msgspec import Struct

from gateway.buffer.admin import RetainedFootprint
from gateway.events.names import SentName
from gateway.transform.rewrite.decision import Suggestion
from gateway.transform.rewrite.known import Known

ConflictKind = Literal["twins", "merged", "split"]
"""Likely one object under several names; several objects under one; one name sent as several."""
WriteKind = Literal["table", "stream"]


class Named(Struct, frozen=True, order=True, gc=False):
    """A job or a dataset, as received."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}  {self.name}"


class NameAtTarget(Struct, frozen=True, gc=False, omit_defaults=True):
    namespace: str | None
    name: str | None
    """None, like the namespace, if the target does not get the dataset; `rule` says why."""
    rule: str
    resolved: bool
    """It is sent under the name of a Gravitino object, as `preview` tells it."""
    urn: str | None = None
    fix: str | None = None
    """Set where it should be resolved and is not, which is what "unresolved" means."""
    suggestion: Suggestion | None = None
    also: tuple[SentName, ...] = ()
    """Its other names there, from events that describe it differently."""

    @property
    def sent(self) -> SentName | None:
        if self.namespace is None or self.name is None:
            return None
        return SentName(self.namespace, self.name, self.urn)

    @property
    def all_sent(self) -> tuple[SentName, ...]:
        return (sent, *self.also) if (sent := self.sent) else self.also


class NameConflict(Struct, frozen=True, gc=False):
    kind: ConflictKind
    targets: tuple[str, ...]
    datasets: tuple[Named, ...]
    """The first of them, if there are many."""
    count: int


class SeenDataset(Struct, gc=False, omit_defaults=True):
    namespace: str
    name: str
    readers: list[Named]
    writers: list[Named]
    last_seen: float
    targets: dict[str, NameAtTarget]
    events: int
    conflicts: tuple[NameConflict, ...] = ()

    @property
    def unresolved(self) -> NameAtTarget | None:
        """Its name at the first target where it is unresolved."""
        return next((each for each in self.targets.values() if each.fix), None)


class DatasetQuery(Struct, frozen=True, kw_only=True):
    search: str | None = None
    """Part of a name as received or as sent, in any letter case."""
    unresolved: bool = False
    conflicts: bool = False
    target: str | None = None
    only: Named | None = None
    most_resolved: int | None = None
    """Resolved ones past this many may be left out, and only counted."""


class DatasetPage(Struct, kw_only=True):
    datasets: list[SeenDataset] = []
    """Unresolved ones first, and then the most used."""
    total: int = 0
    """How many match."""
    events: int = 0
    """How many have been read."""
    unreadable: int = 0
    """How many of those are damaged."""
    complete: bool = True
    """False if there were too many datasets to hold, so that some are missing."""
    resolves: bool = True
    """False if no chosen target wants Gravitino's names, so that none can be unresolved."""


class EventSelector(Struct, frozen=True, kw_only=True):
    """What a search can ask for that only footprints can answer."""

    dataset: str | None = None
    """A name as received or as sent; if no dataset has just that one, part of a name."""
    dataset_namespace: str | None = None
    """Makes `dataset` the exact name as received."""
    replaced_run_id: str | None = None
    """A run id that is no UUID, as its producer sent it."""


class RunWithoutOutput(Struct, frozen=True, gc=False):
    namespace: str
    job: str
    run_id: str
    ended_at: float


class JobsWithoutOutputs(Struct, frozen=True):
    """Jobs that write but name no output, and that likely have one cure."""

    writes: WriteKind
    cure: str
    count: int
    latest_runs: list[RunWithoutOutput]
    """One for each job, newest first. If there are many, only the first of them."""


class TargetOutcome(Struct, array_like=True, gc=False):
    """What one target gets of the events with one footprint."""

    job: SentName | None
    datasets: list[SentName | None]
    skips: list[str | None]
    """For each group of events, why it is skipped."""
    undecided: list[dict[str, str]]
    """For each group that is not skipped, the settings that may yet leave out some of it."""
    is_named_from_output: bool = False


class FootprintOutcomes(Struct, array_like=True, gc=False):
    footprint: RetainedFootprint
    targets: dict[str, TargetOutcome]


class Knowledge(Struct):
    """A part of what a gateway has discovered and learned."""

    discovered: dict[str, Known] = {}
    """By `index_key`."""
    learned: list[tuple[int, int, bytes]] = []
    """Rows as they are stored."""


class NameOwner(Struct, frozen=True, gc=False):
    """The store that has a name at a target."""

    target: str
    name: str
    owner: str | None
    """None where an entry or Gravitino puts the catalog in a store that has sent no such table."""
    since: float
    refused: tuple[str, ...]
    """The stores whose table of that name is sent under another."""

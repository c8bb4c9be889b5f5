"""The steps of a migration, in their order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from itertools import accumulate, islice
from typing import TypeVar

from gateway.buffer.admin import NO_TARGET
from gateway.buffer.engine.database import Caller
from gateway.buffer.engine.events import stored_bytes
from gateway.migrate import writing
from gateway.migrate.destination import OTHER_WAY
from gateway.migrate.merging import MergedItem, merged
from gateway.migrate.source import CannotMigrate, MigrationSource, OldEvent, OldState, OldTarget
from gateway.migrate.writing import MigrationProgress

_Item = TypeVar("_Item")

_BATCH_ITEMS = 500
_BATCH_BYTES = 4 * 1024 * 1024
_STATES_PER_BATCH = 100
_RELATED_TO_ALL = 0, None, "", None
"""The kind of gap that stands for events of which nothing is known."""


class Migration:
    def __init__(self, sources: Sequence[MigrationSource]) -> None:
        # So that the order of the arguments does not matter when a migration is resumed.
        self._sources = sorted(sources, key=lambda each: each.fingerprint)
        for one, other in zip(self._sources, self._sources[1:], strict=False):
            if one.fingerprint == other.fingerprint and one.size:
                raise CannotMigrate(f"{one.name} and {other.name} are copies of one buffer")
        *self._first_logs, logs = accumulate((each.logs for each in self._sources), initial=0)
        self.progress = MigrationProgress(
            [each.fingerprint for each in self._sources],
            [each.name for each in self._sources],
            [-1] * logs,
        )
        self.size = sum(each.size for each in sources)
        self.targets = _joined_targets(sources)

    def is_done_by(self, stored: tuple[str, MigrationProgress] | None) -> bool:
        """Take what the new buffer says of a migration. Raises if it was one of other sources."""
        if stored is None or stored[0] != "done":
            return False
        if not set(self.progress.fingerprints) <= set(stored[1].fingerprints):
            raise CannotMigrate(
                f"the new buffer was already filled from {' and '.join(stored[1].names)}, and "
                "these sources are others, or a gateway has used them since. All sources must be "
                f"given in one run, into an empty buffer. {OTHER_WAY}"
            )
        return True

    async def begin(self, db: Caller, note: Callable[[str], None]) -> None:
        stored = await db.call(writing.stored_progress)
        if stored and stored[1].fingerprints == self.progress.fingerprints:
            self.progress = stored[1]
            note(f"Resuming after {self.progress.events:,} events.")
            return
        if stored and stored[1].fingerprints:
            note(
                f"Starting over: an unfinished migration of {' and '.join(stored[1].names)} is "
                "discarded, since these sources are others or have changed."
            )
        await db.call(writing.begin, self.progress, list(self.targets))

    async def copy_events(self, db: Caller, advance: Callable[[int], None]) -> None:
        batch: list[MergedItem] = []
        room = _BATCH_BYTES
        async for each in merged(self._sources, list(self.progress.read_to)):
            batch.append(each)
            room -= stored_bytes(each.item.record) if isinstance(each.item, OldEvent) else 0
            if room < 0 or len(batch) >= _BATCH_ITEMS:
                await db.call(writing.store_batch, batch, self.progress)
                advance(self.progress.events)
                batch, room = [], _BATCH_BYTES
        await db.call(writing.store_batch, batch, self.progress)

    async def copy_references(self, db: Caller) -> None:
        """Copy what refers to positions: the states of runs, digests and gaps."""
        await db.call(writing.forget_references)
        numbered = list(zip(self._first_logs, self._sources, strict=True))
        states = merge(*(_states_of(source, first) for first, source in numbered))
        for some in _batches(states, _STATES_PER_BATCH):
            await db.call(writing.store_states, some)
        for first, source in numbered:
            for digests in _batches(source.digests(), _BATCH_ITEMS):
                await db.call(writing.store_digests, first, digests)
            for gaps in _batches(source.gaps(), _BATCH_ITEMS):
                await db.call(writing.store_gaps, [g._replace(log=first + g.log) for g in gaps])
        # A source has gaps only for its own older events, and Kafka does not know what it deleted.
        if self.reorders and (last := self.progress.last_deleted):
            await db.call(writing.store_footprint_gap, last, "(unknown)", _RELATED_TO_ALL)

    @property
    def reorders(self) -> bool:
        """Whether a finished event may follow a related one that is pending."""
        return not (len(self._sources) == 1 and self._sources[0].keeps_order)

    async def finish(self, db: Caller, configured: list[str]) -> None:
        for source in self._sources:
            await source.require_stopped()
        await db.call(writing.finish, self.targets, configured, self.progress.last_id)


def _joined_targets(sources: Sequence[MigrationSource]) -> dict[str, OldTarget]:
    joined = {NO_TARGET: OldTarget()}
    for name, old in (each for source in sources for each in source.targets.items()):
        target = joined.setdefault(name, OldTarget())
        target.paused |= old.paused
        target.delivered += old.delivered
        target.dropped += old.dropped
    return joined


def _states_of(source: MigrationSource, first_log: int) -> Iterator[OldState]:
    for state in source.states():
        yield state._replace(log=first_log + state.log, held_log=first_log + state.held_log)


def _batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch

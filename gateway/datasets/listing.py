"""Gathers footprints into one entry for each dataset."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Sequence
from itertools import starmap

from msgspec import Struct

from gateway.buffer.admin import RetainedFootprint
from gateway.datasets.model import DatasetQuery, Named, SeenDataset
from gateway.datasets.naming import Appearance, NamedFootprint
from gateway.datasets.selecting import chief_name, longest_word, matches, select

MOST_DATASETS = 200_000
_DATASETS_PER_TURN = 250


class _Entry(Struct, gc=False):
    """Dicts stand for sets: the garbage collector passes over those of plain values."""

    appearances: dict[Appearance, float] = {}
    """When each was last seen."""
    readers: dict[Named, None] = {}
    writers: dict[Named, None] = {}
    events: int = 0
    counted: int = -1
    """The last footprint in `events`, which may list the dataset twice."""


class Listing:
    def __init__(self, targets: Sequence[str], query: DatasetQuery) -> None:
        self.complete = True
        self._query = query
        self._word = longest_word(query.search or "")
        self._targets = [
            (n, name) for n, name in enumerate(targets) if query.target in (None, name)
        ]
        self._entries: dict[Named, _Entry] = {}
        self._footprints = 0

    def add(self, footprint: RetainedFootprint, named: NamedFootprint) -> None:
        self._footprints += 1
        events, at, job = footprint.events, footprint.last_at, named.job
        for side, appearance in zip(named.sides, named.appearances, strict=True):
            if (entry := self._entries.get(appearance.dataset)) is None:
                if not self._admits(appearance):
                    continue
                entry = self._entries[appearance.dataset] = _Entry()
            if entry.appearances.get(appearance, -1) < at:
                entry.appearances[appearance] = at
            if entry.counted != self._footprints:
                entry.counted = self._footprints
                entry.events += events
            if job:
                (entry.readers if side == "inputs" else entry.writers)[job] = None

    async def pages(self) -> AsyncIterator[tuple[list[SeenDataset], int]]:
        """Yield the matches in the order of `select`, each page with the number of them all."""
        query, entries = self._query, self._entries
        if query.conflicts:
            found = await asyncio.to_thread(select, starmap(self._dataset, entries.items()), query)
            yield found, len(found)
            return
        ranked = []
        for number, (dataset, entry) in enumerate(entries.items()):
            if not number % _DATASETS_PER_TURN:
                await asyncio.sleep(0)
            is_fine = not self._is_unresolved(entry)
            if not (is_fine and query.unresolved) and self._has_text(dataset, entry):
                ranked.append((is_fine, -entry.events, dataset.namespace, dataset.name))
        ranked.sort()
        total = len(ranked)
        if query.most_resolved is not None:
            del ranked[bisect_left(ranked, (True,)) + query.most_resolved :]
        for start in range(0, len(ranked) or 1, _DATASETS_PER_TURN):
            names = (Named(*rank[2:]) for rank in ranked[start : start + _DATASETS_PER_TURN])
            yield [self._dataset(each, entries[each]) for each in names], total
            await asyncio.sleep(0)

    def _is_unresolved(self, entry: _Entry) -> bool:
        return any(each.targets[n].fix for each in entry.appearances for n, _ in self._targets)

    def _has_text(self, dataset: Named, entry: _Entry) -> bool:
        if not self._query.search:
            return True
        is_near = any(each.has_word(self._word) for each in entry.appearances)
        return is_near and matches(self._dataset(dataset, entry), self._query)

    def _admits(self, appearance: Appearance) -> bool:
        """Half of the room is kept for what the query asks for."""
        if self._query.only:
            return appearance.dataset == self._query.only
        if len(self._entries) < MOST_DATASETS // 2:
            return True
        if not matches(self._dataset(appearance.dataset, _Entry({appearance: 0})), self._query):
            return False
        if len(self._entries) >= MOST_DATASETS:
            self.complete = False
        return self.complete

    def _dataset(self, dataset: Named, entry: _Entry) -> SeenDataset:
        seen = entry.appearances
        if len(seen) == 1:
            [(only, last_seen)] = seen.items()
            targets = {name: only.targets[n] for n, name in self._targets}
        else:
            newest = sorted(seen, key=seen.__getitem__, reverse=True)
            last_seen = seen[newest[0]]
            targets = {
                name: chief_name([e.targets[n] for e in newest]) for n, name in self._targets
            }
        readers, writers = sorted(entry.readers), sorted(entry.writers)
        return SeenDataset(
            dataset.namespace, dataset.name, readers, writers, last_seen, targets, entry.events
        )

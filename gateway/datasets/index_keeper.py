"""Keeps the index of tables in step with the buffer and with the config."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from itertools import count
from time import monotonic

import structlog

from gateway.buffer.admin import Inspector, RetainedFootprint
from gateway.buffer.protocol import Unavailable
from gateway.datasets.footprint_names import LARGE_FOOTPRINT, NamedFootprint, name_footprint
from gateway.datasets.tables import TableStore
from gateway.transform.pipeline import Pipeline
from gateway.workers import LoopTurns

_LOWEST_ID, _HIGHEST_ID = -(2**63), 2**63 - 1
_IDS_PER_PAGE = 200
_FOLLOW_SECONDS = 5
_TURNS_PER_SWEEP = 120
_REST_FACTOR = 10
"""Discovery may change the names at every refresh, and building anew must not take all the CPU."""
_LONGEST_COUNTED_SECONDS = 120

log = structlog.get_logger()


class IndexKeeper:
    """New events are found by their positions. Only `sweep` finds those that have expired."""

    def __init__(
        self, inspector: Inspector, pipelines: Callable[[], Mapping[str, Pipeline]]
    ) -> None:
        self.events_read = 0
        """How far the reading of all footprints is."""
        self._inspector, self._in_use = inspector, pipelines
        self._pipelines: Mapping[str, Pipeline] = {}
        self._tables: TableStore | None = None
        self._read_through: int | None = None
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def using(self, tables: TableStore) -> AsyncIterator[TableStore]:
        """Take turns, since a query in a thread would block the event loop's own."""
        async with self._lock:
            try:
                yield tables
            except sqlite3.Error as error:
                self._tables = None
                raise Unavailable(f"the temporary index of datasets: {error}") from error

    async def update(self, *, sweep: bool = False) -> TableStore:
        """Return the index, with all that has been accepted, under today's names."""
        while True:
            if self._tables is None or self._in_use() != self._pipelines:
                self._tables, self._pipelines, self._read_through = (
                    TableStore(),
                    self._in_use(),
                    None,
                )
            async with self.using(self._tables) as tables:
                if await self._take_in(tables, sweep):
                    return tables

    async def follow(self, is_wanted: Callable[[], bool]) -> None:
        """Take in new events as they come, so that a question has few left to wait for."""
        took = 0.0
        for turn in count(1):
            await asyncio.sleep(max(_FOLLOW_SECONDS, took * _REST_FACTOR))
            began = monotonic()
            try:
                if is_wanted():
                    await self.update(sweep=turn % _TURNS_PER_SWEEP == 0)
                else:
                    self._tables = None
            except Unavailable:
                pass  # the next question is told why
            except Exception:
                log.exception("could not index the datasets")
                await asyncio.sleep(_FOLLOW_SECONDS * _TURNS_PER_SWEEP)
            took = min(monotonic() - began, _LONGEST_COUNTED_SECONDS)

    async def refresh(self, tables: TableStore, footprints: list[int]) -> None:
        """Read these anew. The caller is `using` the index."""
        turns = LoopTurns()
        for start in range(0, len(footprints) if tables is self._tables else 0, _IDS_PER_PAGE):
            wanted = footprints[start : start + _IDS_PER_PAGE]
            page = await self._inspector.footprints_with(wanted)
            await self._store(tables, page, wanted, turns)

    async def _take_in(self, tables: TableStore, sweep: bool) -> bool:
        """Return False if the names have changed meanwhile."""
        if tables is not self._tables:
            return False
        after = None if sweep else self._read_through
        new, last = await self._inspector.footprints_after(after)
        await (self._sweep(tables) if after is None else self.refresh(tables, new))
        if tables is self._tables:
            self._read_through = last
        return tables is self._tables

    async def _sweep(self, tables: TableStore) -> None:
        first, turns, self.events_read = _LOWEST_ID, LoopTurns(), 0
        async for page in self._inspector.footprints():
            if tables is not self._tables:
                return
            await self._store(tables, page, tables.footprints_between(first, page[-1].id), turns)
            first = page[-1].id + 1
            self.events_read += sum(each.events for each in page)
        if first <= _HIGHEST_ID:
            await self._store(tables, [], tables.footprints_between(first, _HIGHEST_ID), turns)

    async def _store(
        self, tables: TableStore, page: list[RetainedFootprint], asked: list[int], turns: LoopTurns
    ) -> None:
        """Those that were asked for and are not on the page are gone."""
        pipelines = self._pipelines
        learned = tuple(each.learned.version for each in pipelines.values() if each.learned)
        for gone in set(asked).difference(each.id for each in page):
            tables.remove(gone)
            await turns.give_way_if_due()
        for each in tables.recount(page, learned):
            if len(each.content) > LARGE_FOOTPRINT:
                named: NamedFootprint | None = await asyncio.to_thread(
                    name_footprint, pipelines, each
                )
            else:
                named = name_footprint(pipelines, each) if each.content else None
            tables.put(each, named, learned)
            try:
                for appearance in named.appearances if named else ():
                    tables.add(each.id, appearance)
                    await turns.give_way_if_due()
            except asyncio.CancelledError:
                tables.remove(each.id)  # or it would pass for whole
                raise
            await turns.give_way_if_due()


async def in_turns(inspector: Inspector) -> AsyncIterator[RetainedFootprint]:
    """Whatever the caller does with each, the event loop gets a turn every few milliseconds."""
    async for page in inspector.footprints():
        turns = LoopTurns()
        for footprint in page:
            yield footprint
            await turns.give_way_if_due()

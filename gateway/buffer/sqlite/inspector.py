"""Reading the buffer, with or without a gateway running on it."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar, TypeVarTuple

from gateway.buffer.admin import (
    BufferStatus,
    DeadLetter,
    DeadLetterQuery,
    EventQuery,
    StoredEvent,
)
from gateway.buffer.footprints import FootprintFilter, RetainedFootprint
from gateway.buffer.sqlite import damaged_reading, footprints, queries, reading
from gateway.buffer.sqlite.database import Corrupt, connect_reader, way_out
from gateway.buffer.sqlite.heads import read_heads
from gateway.buffer.sqlite.retained import SqliteRetained
from gateway.buffer.sqlite.thread import DatabaseThread
from gateway.config.sections.buffer import SqliteSettings
from gateway.events.packing import unpack_or_empty
from gateway.events.relations import EventHead

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_EXPORT_PAGE = 500


async def open_sqlite_inspector(settings: SqliteSettings) -> "SqliteInspector":
    thread = DatabaseThread("buffer-inspector", partial(connect_reader, settings.path))
    try:
        with suppress(Corrupt):  # `status` and `export` can do without SQLite
            await thread.call(lambda _: None)
    except BaseException:
        await thread.close()
        raise
    return SqliteInspector(thread, settings)


class SqliteInspector:
    def __init__(self, thread: DatabaseThread, settings: SqliteSettings) -> None:
        self._thread = thread
        self._settings = settings

    async def status(self) -> BufferStatus:
        try:
            return await self._ask(queries.status, self._settings.max_bytes, None)
        except Corrupt as error:
            return damaged_reading.status(self._settings.path, str(error))

    async def search(self, query: EventQuery, limit: int) -> list[StoredEvent]:
        return await self._ask(queries.search, query, limit)

    async def search_among(
        self, query: EventQuery, among: FootprintFilter, limit: int
    ) -> list[StoredEvent]:
        return await self._ask(footprints.search_among, query, among, limit)

    async def footprints(self) -> AsyncIterator[list[RetainedFootprint]]:
        after = 0
        while True:
            page, after = await self._ask(footprints.page_from_bodies, after)
            if not page:
                break
            yield page
        first = footprints.FIRST_FOOTPRINT
        while first < 2**63 and (page := await self._ask(footprints.stored_page, first)):
            yield page
            first = page[-1].id + 1

    async def event(self, event_id: str) -> tuple[StoredEvent, bytes]:
        stored, packed = await self._ask(queries.event, event_id)
        return stored, await asyncio.to_thread(unpack_or_empty, packed)

    async def dead_letters(
        self, query: DeadLetterQuery, limit: int, after: str | None = None
    ) -> list[DeadLetter]:
        return await self._ask(queries.dead_letters, query, limit, after)

    async def pending_heads(self, target: str) -> AsyncGenerator[EventHead]:
        row = await self._ask(queries.row_with_backlog, target)
        async for head in read_heads(self._thread, 0, row):
            yield head

    def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        return self._bodies(
            lambda db, after: queries.held_events(db, target, dead_letters, after, _EXPORT_PAGE),
            partial(damaged_reading.held_bodies, self._settings.path, target, dead_letters),
        )

    def export_all(self) -> AsyncIterator[bytes]:
        last = None

        def next_ids(db: sqlite3.Connection, after: int) -> list[int]:
            nonlocal last
            last = last or footprints.last_event(db)
            return footprints.retained_events(db, after, last, _EXPORT_PAGE)

        return self._bodies(next_ids, partial(damaged_reading.all_bodies, self._settings.path))

    async def _bodies(
        self,
        next_ids: Callable[[sqlite3.Connection, int], list[int]],
        rest_from_pages: Callable[[int], Iterator[bytes]],
    ) -> AsyncIterator[bytes]:
        after = 0
        try:
            while page := await self._ask(next_ids, after):
                for event in page:
                    if (body := await self._call(_body, event)) is not None:
                        yield body
                    after = event
        except Corrupt:
            for body in rest_from_pages(after):
                yield body

    def retained(self, target: str) -> SqliteRetained:
        return SqliteRetained(self._thread, target)

    async def close(self) -> None:
        await self._thread.close()

    async def _ask(
        self, query: Callable[[sqlite3.Connection, *_Arguments], _Result], *args: *_Arguments
    ) -> _Result:
        def in_one_snapshot(db: sqlite3.Connection) -> _Result:
            db.execute("BEGIN")
            with db:
                return query(db, *args)

        return await self._call(in_one_snapshot)

    async def _call(
        self, query: Callable[[sqlite3.Connection, *_Arguments], _Result], *args: *_Arguments
    ) -> _Result:
        try:
            return await self._thread.call(query, *args)
        except Corrupt as error:
            raise Corrupt(f"{error}. {way_out(self._settings.path)}") from error


def _body(db: sqlite3.Connection, event: int) -> bytes | None:
    packed = reading.packed_body(db, event)
    return packed and unpack_or_empty(packed)

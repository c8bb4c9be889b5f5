"""Reading a stopped gateway's file. If it is damaged, it is read by pages and left as it is."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.buffer.admin import NO_TARGET, Backlog, BufferStatus, NotFound
from gateway.buffer.engine.database import Arguments, Database, DatabaseThread, Result
from gateway.buffer.engine.inspector import EngineInspector
from gateway.buffer.protocol import Corrupt
from gateway.buffer.sqlite.file import connect_reader, way_out
from gateway.buffer.sqlite.salvage.damaged_file import open_damaged
from gateway.config.sections.buffer import SqliteSettings


async def open_sqlite_inspector(settings: SqliteSettings) -> "SqliteInspector":
    thread = DatabaseThread("inspector", partial(connect_reader, settings.path))
    try:
        with suppress(Corrupt):  # `status` and `export` can do without SQLite
            await thread.call(lambda _: None)
    except BaseException:
        await thread.close()
        raise
    return SqliteInspector(thread, settings)


class SqliteInspector(EngineInspector):
    settings: SqliteSettings

    async def status(self) -> BufferStatus:
        try:
            return await super().status()
        except Corrupt as error:
            return _status(self.settings.path, str(error))

    def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        rest = partial(_held_bodies, self.settings.path, target, dead_letters)
        return _past_damage(self.held_bodies(target, dead_letters), rest)

    def export_all(self) -> AsyncIterator[bytes]:
        return _past_damage(self.all_bodies(), partial(_all_bodies, self.settings.path))

    async def call(
        self, query: Callable[[Database, *Arguments], Result], *args: *Arguments
    ) -> Result:
        try:
            return await super().call(query, *args)
        except Corrupt as error:
            raise Corrupt(f"{error}. {way_out(self.settings.path)}") from error


async def _past_damage(
    bodies: AsyncIterator[tuple[int, bytes]], rest_from_pages: Callable[[int], Iterator[bytes]]
) -> AsyncIterator[bytes]:
    after = 0
    try:
        async for position, body in bodies:
            after = position
            yield body
    except Corrupt:
        for body in rest_from_pages(after):
            yield body


def _status(directory: Path, problem: str) -> BufferStatus:
    with open_damaged(directory) as file:
        targets = {}
        for target, name in file.names.items():
            row = file.targets.get(target, {})
            counts = {k: row.get(k, 0) for k in ("pending", "pending_bytes", "delivered")}
            targets[name] = Backlog(**counts, dead_letters=row.get("dead", 0))
    unrouted = targets.pop(NO_TARGET, Backlog()).pending
    return BufferStatus(type="sqlite", targets=targets, problem=problem, unrouted_events=unrouted)


def _held_bodies(directory: Path, target: str | None, dead: bool, after: int) -> Iterator[bytes]:
    """As `Inspector.export`, from the event after `after`."""
    with open_damaged(directory) as file:
        chosen = {number for number, name in file.names.items() if target in (None, name)}
        if target and not chosen:
            raise NotFound(f"no target is named {target!r}")
        for event in file.events():
            if event.id > after and chosen & (event.letters if dead else event.pending).keys():
                yield event.body()
        yield from [b""] * file.untraced(chosen, "dead" if dead else "pending")


def _all_bodies(directory: Path, after: int) -> Iterator[bytes]:
    with open_damaged(directory) as file:
        yield from (event.body() for event in file.events() if event.id > after)
        yield from [b""] * file.untraced(file.names, "pending")

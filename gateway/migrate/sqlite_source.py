"""A SQLite buffer of any format as a source. It has one log, and an id is a position."""

import fcntl
import hashlib
import shutil
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gateway.buffer.admin import footprint_id
from gateway.buffer.engine.events import checksum_of, first_that_fit
from gateway.buffer.protocol import Record
from gateway.buffer.sqlite import formats
from gateway.buffer.sqlite.database import SqliteDatabase, shows_damage
from gateway.buffer.sqlite.file import FILE_NAME, LOG_NAME, way_out
from gateway.events.footprint import footprint_in
from gateway.events.model import Summary
from gateway.locations.file import LearnedFile
from gateway.locations.memory import memory_in
from gateway.locations.rows import Row
from gateway.migrate.source import (
    CannotMigrate,
    DeletedEvents,
    OldEvent,
    OldGap,
    OldOutcome,
    OldState,
    OldTarget,
)

_PAGE_EVENTS = 200
_PAGE_BYTES = 1024 * 1024

_EVENTS = """SELECT events.id, events.accepted_at, CAST(packed AS BLOB), size, replay, seen.digest,
        kind, namespace, run_id, event_time, footprint, content, checksum,
        events.job, events.event_type, events.key_name,
        heads.job, run, heads.event_type, heads.key_name, targets
    FROM events LEFT JOIN heads ON heads.event = events.id
    LEFT JOIN footprints ON footprints.id = footprint LEFT JOIN seen ON seen.event = events.id
    WHERE events.id BETWEEN ? AND ? ORDER BY events.id"""
_PENDING = """SELECT event, name, replay FROM targets CROSS JOIN pending ON target = id
    WHERE event BETWEEN ? AND ?"""
_OUTCOMES = """SELECT event, name, state, at, reason, detail, status
    FROM outcomes CROSS JOIN targets ON id = target WHERE event BETWEEN ? AND ?"""
# A replay that has been planned, and not yet turned into pending rows.
_PLANNED = """SELECT name, token, events FROM replay_steps CROSS JOIN targets ON id = target
    ORDER BY step"""


class SqliteSource:
    logs = 1
    keeps_order = True

    def __init__(self, db: SqliteDatabase, directory: Path, learned: LearnedFile) -> None:
        self._db = db
        self.name = str(directory)
        self.size: int = db.value("SELECT count(*) FROM heads")
        self._learned = learned
        self.indexes = {file.name: file.read_bytes() for file in directory.glob("filesets-*.json")}
        self.warnings: list[str] = []
        rows = db.rows("SELECT name, paused, delivered, dropped, pending, dead FROM targets")
        self.targets = {row[0]: OldTarget(bool(row[1]), *row[2:4]) for row in rows}
        self._planned: dict[str, dict[int, str]] = {name: {} for name in self.targets}
        for target, token, events in db.rows(_PLANNED):
            self._planned[target] |= dict.fromkeys(map(int, events.split()), token)
        self._last_event = db.events_ever_stored()
        newest = db.rows("SELECT id, accepted_at FROM events ORDER BY id DESC LIMIT 1")
        self.fingerprint = hashlib.sha256(
            repr((rows, self._last_event, newest)).encode()
        ).hexdigest()

    async def events(self, log: int, after: int) -> AsyncIterator[OldEvent | DeletedEvents]:
        """Deleted events are placed as late as they can have been accepted."""
        after = max(after, 0)
        while page := self._page(after):
            for event in page:
                if event.position > after + 1:
                    yield DeletedEvents(event.position - 1, event.accepted_at)
                yield event
                after = event.position
        if after < self._last_event:
            yield DeletedEvents(self._last_event, inf)

    def learned(self) -> Iterator[list[Row]]:
        return memory_in(self._learned).pages()

    def states(self) -> Iterator[OldState]:
        query = """SELECT at, name, run_id, state, 0, 0
            FROM run_states CROSS JOIN targets ON targets.id = target ORDER BY run_states.id"""
        return map(OldState._make, self._db.connection.execute(query))

    def gaps(self) -> Iterator[OldGap]:
        execute = self._db.connection.execute
        for event, job in execute("SELECT event, job FROM gaps"):
            yield OldGap(0, event, job)
        query = "SELECT event, job, footprint, event_type, key_name, content FROM footprint_gaps"
        for row in execute(query):
            yield OldGap(0, row[0], row[1], row[2:])

    def digests(self) -> Iterator[tuple[int, bytes, float]]:
        query = "SELECT event, digest, at FROM seen WHERE event NOT IN (SELECT id FROM events)"
        return self._db.connection.execute(query)

    async def require_stopped(self) -> None:
        """Its lock has kept gateways out."""

    def _page(self, after: int) -> list[OldEvent]:
        db = self._db
        sizes = f"SELECT id, stored FROM events WHERE id > ? ORDER BY id LIMIT {_PAGE_EVENTS}"
        if not (ids := first_that_fit(db.rows(sizes, after), _PAGE_BYTES)):
            return []
        ends = ids[0], ids[-1]
        events = {row[0]: _event_of(row) for row in db.rows(_EVENTS, *ends)}
        for event, target, *outcome in db.rows(_OUTCOMES, *ends):
            if event in events:
                events[event].outcomes[target] = OldOutcome(*outcome)
        for event, target, token in db.rows(_PENDING, *ends):
            if event in events:
                events[event].pending[target] = token
        for target, tokens in self._planned.items():
            for event in events.keys() & tokens.keys():
                events[event].pending[target] = tokens[event]
        return list(events.values())


def _event_of(row: tuple[Any, ...]) -> OldEvent:
    position, at, packed, size, replay, digest, kind, namespace, run_id, time = row[:10]
    (footprint, content, checksum), own, head = row[10:13], row[13:16], row[16:]
    job, event_type, key_name = (head[0], *head[2:4]) if checksum == checksum_of(head) else own
    is_whole = isinstance(content, bytes) and footprint_id(content) == footprint
    record = Record(
        summary=Summary(kind, job, namespace, run_id, event_type, time),
        packed=packed or b"",
        size=size,
        key_name=key_name,
        digest=digest or b"",
        replay=replay,
        footprint=content if is_whole else footprint_in(packed or b""),
        targets=tuple(head[4].split()) if head[4] else None,
    )
    return OldEvent(position, at, record, checksum=checksum)


def _learned_in(directory: Path, resources: ExitStack) -> LearnedFile:
    """A copy is read, since reading finishes or undoes a write that a kill has cut short."""
    copies = Path(resources.enter_context(TemporaryDirectory()))
    for file in directory.glob("learned.db*"):
        shutil.copyfile(file, copies / file.name)
    return resources.enter_context(closing(LearnedFile(copies)))


@contextmanager
def open_sqlite_source(directory: Path) -> Iterator[SqliteSource]:
    with ExitStack() as resources:
        try:
            _keep_gateways_out(directory, resources)
            db = resources.enter_context(closing(_connect(directory / FILE_NAME)))
            db = resources.enter_context(closing(_in_newest_format(db, directory)))
            source = SqliteSource(db, directory, _learned_in(directory, resources))
        except PermissionError as error:
            raise CannotMigrate(f"{error.filename} is private; run this as its owner") from error
        except sqlite3.Error as error:
            if shows_damage(error):
                raise _damaged(directory, str(error)) from error
            raise CannotMigrate(f"cannot read {directory / FILE_NAME}: {error}") from error
        yield source


def _keep_gateways_out(directory: Path, resources: ExitStack) -> None:
    if not (directory / FILE_NAME).is_file():
        raise CannotMigrate(f"there is no buffer in {directory.absolute()}: it has no {FILE_NAME}")
    (directory / FILE_NAME).open("rb").close()  # SQLite would not say why it cannot
    with suppress(FileNotFoundError):
        lock = resources.enter_context((directory / "buffer.lock").open("rb"))
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotMigrate(f"a gateway is still using {directory}; stop it first") from None


def _connect(path: Path) -> SqliteDatabase:
    """An ordinary reader would write the -shm file, and make the -wal file if there is none.

    A killed gateway's newest events are in the -wal file. Without locks and in exclusive mode,
    SQLite reads that with an index in memory.
    """
    log = path.with_name(LOG_NAME)
    mode = "vfs=unix-none" if log.exists() and log.stat().st_size else "immutable=1"
    uri = f"{path.absolute().as_uri()}?mode=ro&{mode}"
    db = SqliteDatabase(sqlite3.connect(uri, uri=True, isolation_level=None))
    db.rows("PRAGMA locking_mode = EXCLUSIVE")
    db.run("PRAGMA temp_store = MEMORY")
    return db


def _in_newest_format(db: SqliteDatabase, directory: Path) -> SqliteDatabase:
    if db.value("PRAGMA application_id") != formats.APPLICATION_ID:
        raise CannotMigrate(f"{directory / FILE_NAME} is not a Lineage Gateway buffer")
    if (version := db.value("PRAGMA user_version")) > formats.FORMAT:
        raise CannotMigrate(
            f"{directory / FILE_NAME} has format {version}, written by a newer gateway; "
            f"this one reads up to format {formats.FORMAT}"
        )
    # Queries can pass over a broken page without a word, and so over pending events.
    if (verdict := db.value("PRAGMA quick_check(1)")) != "ok":
        raise _damaged(directory, verdict.splitlines()[-1])
    return formats.as_newest_format(db, version)


def _damaged(directory: Path, problem: str) -> CannotMigrate:
    return CannotMigrate(f"{directory / FILE_NAME} is damaged ({problem}). {way_out(directory)}")

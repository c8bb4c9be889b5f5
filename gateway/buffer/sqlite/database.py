"""The database file: its lock, its format version and connections to it."""

import fcntl
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gateway.buffer.protocol import CannotOpen, Unavailable
from gateway.buffer.sqlite.permissions import make_private

FORMAT = 2
FILE_NAME = "buffer.db"
LOG_NAME = f"{FILE_NAME}-wal"
PAGE_BYTES = 4096
_APPLICATION_ID = int.from_bytes(b"LGwy")
_ROWS_PER_INSERT = 64

IDS = "(SELECT value FROM json_each(?))"
"""SQL for a set of any size, bound with `id_list`."""


class Corrupt(Unavailable):
    """The file is damaged, so trying again is of no use until it has been salvaged."""


def shows_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # A flipped bit can also turn a text into something else.
    is_no_text = str(error).startswith(("Could not decode to UTF-8", "JSON cannot hold BLOB"))
    return is_no_text or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def way_out(directory: Path) -> str:
    return (
        f"With the gateway stopped, `lineage-gateway export --buffer {directory}` prints the "
        "events that can be read. Then move that directory away, start, and `send` them"
    )


def missing_bytes(directory: Path) -> int:
    """How much shorter the file is than its header says. No connection may be open."""
    path = directory / FILE_NAME
    with path.open("rb") as file:
        return max(0, int.from_bytes(file.read(32)[28:]) * PAGE_BYTES - path.stat().st_size)


def id_list(values: Iterable[int | str]) -> str:
    return msgspec.json.encode(list(values)).decode()


def lock(directory: Path) -> BinaryIO:
    """Create the directory and claim it. The claim ends with the file object or the process."""
    try:
        directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        file = (directory / "buffer.lock").open("ab")
        make_private(directory)
    except OSError as error:
        raise CannotOpen(f"buffer.path: cannot write to {directory}: {error.strerror}") from error
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        raise CannotOpen(
            f"buffer.path: {directory} is locked by another gateway; each needs its own directory"
        ) from error
    return file


def connect_writer(directory: Path) -> sqlite3.Connection:
    with _opening(directory, "rwc") as db:
        version = _format_of(db, directory)
        db.execute("PRAGMA synchronous = FULL")
        if version is None:
            _create(db, directory)
        _migrate(db, version or 1, FORMAT)
        for setting in (
            "fullfsync = ON",  # on macOS, fsync alone stops at the drive's cache
            "secure_delete = FAST",
            "recursive_triggers = ON",  # so that REPLACE fires the delete triggers
        ):
            db.execute(f"PRAGMA {setting}")
        return db


def connect_reader(directory: Path) -> sqlite3.Connection:
    for path in (directory, directory / FILE_NAME):
        if path.exists() and not os.access(path, os.R_OK):
            raise CannotOpen(f"buffer.path: {path} is private; run this as the gateway's user")
    if not (directory / FILE_NAME).is_file():
        raise CannotOpen(f"buffer.path: there is no buffer in {directory}")
    # A cleanly closed buffer on a read-only volume has no log, and none can be made for it.
    is_frozen = not os.access(directory, os.W_OK) and not (directory / LOG_NAME).exists()
    with _opening(directory, "ro&immutable=1" if is_frozen else "ro") as db:
        if (version := _format_of(db, directory)) is None:
            raise CannotOpen(f"buffer.path: the buffer in {directory} was never started")
        if version == 1:  # only a gateway migrates the file; a reader finds the new tables empty
            for table in re.findall(r"(?s)CREATE (TABLE .*?;)", _script("format_2.sql")):
                db.execute(f"CREATE TEMP {table}")
        db.execute("PRAGMA cache_size = -512")
        db.create_function("casefold", 1, str.casefold, deterministic=True)
        return db


def empty_buffer(version: int = FORMAT, path: Path | str = ":memory:") -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA temp_store = MEMORY")
    _create_tables(db)
    _migrate(db, 1, version)
    return db


@contextmanager
def transaction(db: sqlite3.Connection, *, synced: bool = True) -> Iterator[None]:
    """Unsynced, a power cut may undo the transaction, but never without all later ones."""
    if not synced:
        db.execute("PRAGMA synchronous = NORMAL")
    try:
        db.execute("BEGIN IMMEDIATE")
        with db:
            yield
    finally:
        if not synced:
            db.execute("PRAGMA synchronous = FULL")


def insert_rows(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """Insert atomically, many rows a statement: each statement costs a turn at the GIL."""
    if len(rows) > _ROWS_PER_INSERT and not db.in_transaction:
        with transaction(db):
            return insert_rows(db, statement, rows)
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        chunk = rows[start : start + _ROWS_PER_INSERT]
        marks = ",".join([f"({marks_for(chunk[0])})"] * len(chunk))
        db.execute(f"{statement} VALUES {marks}", [value for row in chunk for value in row])
    return None


def marks_for(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def scalar(db: sqlite3.Connection, query: str, *parameters: Any) -> Any:
    rows = db.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def column(db: sqlite3.Connection, query: str, *parameters: Any) -> list[Any]:
    return [row[0] for row in db.execute(query, parameters)]


@contextmanager
def _opening(directory: Path, mode: str) -> Iterator[sqlite3.Connection]:
    path = directory / FILE_NAME
    db = None
    try:
        if mode == "rwc" and not path.exists():
            path.touch(0o600)  # SQLite gives the -wal and -shm files the same mode
        db = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode={mode}",
            uri=True,
            isolation_level=None,
            cached_statements=256,
        )
        db.execute("PRAGMA temp_store = MEMORY")  # the root file system may be read-only
        yield db
    except (sqlite3.Error, OSError, CannotOpen) as error:
        if db is not None:
            db.close()
        if isinstance(error, CannotOpen):
            raise
        if shows_damage(error) and _was_a_buffer(path):
            raise Corrupt(f"{path} is damaged: {error}") from error
        raise CannotOpen(f"buffer.path: cannot open {path}: {error}") from error


def _was_a_buffer(path: Path) -> bool:
    """With the first page zeroed, the second still begins as a map of tables' root pages."""
    with path.open("rb") as file:
        first, second = file.read(PAGE_BYTES), file.read(PAGE_BYTES)
    is_ours = int.from_bytes(first[68:72]) == _APPLICATION_ID
    if is_ours and int.from_bytes(first[60:64]) <= FORMAT:
        return True
    return not any(first) and second.startswith(b"\1\0\0\0\0" * 16)


def _format_of(db: sqlite3.Connection, directory: Path) -> int | None:
    """Return the file's format, or None if it is still empty."""
    path = directory / FILE_NAME
    if not scalar(db, "SELECT count(*) FROM sqlite_master"):
        return None
    if scalar(db, "PRAGMA application_id") != _APPLICATION_ID:
        raise CannotOpen(f"buffer.path: {path} is not a Lineage Gateway buffer")
    version: int = scalar(db, "PRAGMA user_version")
    if version > FORMAT:
        raise CannotOpen(
            f"buffer.path: {path} has format {version}, written by a newer gateway; "
            f"this one reads up to format {FORMAT}. Upgrade the gateway."
        )
    return version


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def _migrate(db: sqlite3.Connection, version: int, wanted: int) -> None:
    for newer in range(version + 1, wanted + 1):
        script = _script(f"format_{newer}.sql")
        db.executescript(f"BEGIN; {script} PRAGMA user_version = {newer}; COMMIT;")


def _create_tables(db: sqlite3.Connection) -> None:
    db.executescript(f"""
        PRAGMA page_size = {PAGE_BYTES};
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA journal_mode = WAL;
        BEGIN;
        {_script("schema.sql")}
        PRAGMA application_id = {_APPLICATION_ID};
        PRAGMA user_version = 1;
        COMMIT;
    """)


def _create(db: sqlite3.Connection, directory: Path) -> None:
    _create_tables(db)
    # SQLite syncs its files' directory, but not that directory's own entry.
    descriptor = os.open(directory.absolute().parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        pass  # a volume's mount point may lie on a file system that cannot be synced
    finally:
        os.close(descriptor)

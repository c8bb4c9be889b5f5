"""The database file: its lock, its permissions, and opening it."""

import fcntl
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import structlog

from gateway.buffer.protocol import CannotOpen, Corrupt
from gateway.buffer.sqlite import formats
from gateway.buffer.sqlite.database import PAGE_BYTES, SqliteDatabase, shows_damage
from gateway.buffer.sqlite.formats import APPLICATION_ID, FORMAT

log = structlog.get_logger()

FILE_NAME = "buffer.db"
LOG_NAME = f"{FILE_NAME}-wal"
# The directory may hold other files too, such as a file target's.
_OUR_FILES = ("buffer.db*", "buffer.lock", "learned.db*", "filesets-*")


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


def lock(directory: Path) -> BinaryIO:
    """Create the directory and claim it. The claim ends with the file object or the process."""
    try:
        directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        file = (directory / "buffer.lock").open("ab")
        _make_private(directory)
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


def connect_writer(directory: Path) -> SqliteDatabase:
    with _opening(directory, "rwc") as db:
        version = _format_of(db, directory)
        db.run("PRAGMA synchronous = FULL")
        if version is None:
            formats.create_tables(db)
            # SQLite syncs its files' directory, but not that directory's own entry.
            with suppress(OSError):  # a volume's mount point may lie on what cannot be synced
                sync(directory.absolute().parent)
        formats.upgrade(db, version or 1)
        db.run("PRAGMA fullfsync = ON")  # on macOS, fsync alone stops at the drive's cache
        db.rows("PRAGMA secure_delete = FAST")
        return db


def connect_reader(directory: Path) -> SqliteDatabase:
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
        db.run("PRAGMA cache_size = -512")
        return formats.as_newest_format(db, version)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_private(directory: Path) -> None:
    """Keep other users out, since events hold SQL and whatever redaction missed."""
    # The group keeps the directory, for a volume's fsGroup and for a file target's readers.
    # One that is shared like /tmp, or is another user's, stays as it is: the files need no help.
    mode = stat.S_IMODE(directory.stat().st_mode)
    if not mode & stat.S_ISVTX:
        with suppress(OSError):
            directory.chmod(mode & ~stat.S_IRWXO)
    for file in (file for pattern in _OUR_FILES for file in directory.glob(pattern)):
        try:
            file.chmod(0o600)
        except OSError as error:
            if file.stat().st_mode & stat.S_IROTH:
                log.warning("other users can read this file", file=str(file), problem=str(error))


@contextmanager
def _opening(directory: Path, mode: str) -> Iterator[SqliteDatabase]:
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
        yield SqliteDatabase(db)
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
    is_ours = int.from_bytes(first[68:72]) == APPLICATION_ID
    if is_ours and int.from_bytes(first[60:64]) <= FORMAT:
        return True
    return not any(first) and second.startswith(b"\1\0\0\0\0" * 16)


def _format_of(db: SqliteDatabase, directory: Path) -> int | None:
    """Return the file's format, or None if it is still empty."""
    path = directory / FILE_NAME
    if not db.value("SELECT count(*) FROM sqlite_master"):
        return None
    if db.value("PRAGMA application_id") != APPLICATION_ID:
        raise CannotOpen(f"buffer.path: {path} is not a Lineage Gateway buffer")
    version: int = db.value("PRAGMA user_version")
    if version > FORMAT:
        raise CannotOpen(
            f"buffer.path: {path} has format {version}, written by a newer gateway; "
            f"this one reads up to format {FORMAT}. Upgrade the gateway."
        )
    return version

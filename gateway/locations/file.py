"""What is learned, in a database of its own: beside the SQLite buffer, or as a temporary copy."""

import fcntl
import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import structlog

from gateway.locations.format_1 import rows_from_format_1
from gateway.locations.rows import EVERYONES_ID, SEEDED, Row, RowKey, id_of

MOST_ROWS = 1_200_000
"""For senders without limits, and as many again for all others. A table at a path takes two."""

_VERSION = 2
_PAGE_ROWS = 5000
_COPY_PREFIX = "lineage-gateway-learned-"
_CREATE = (
    "DROP TABLE IF EXISTS claims",
    "CREATE TABLE facts (subject INTEGER, scope INTEGER, body BLOB, UNIQUE (subject, scope))",
    "CREATE INDEX facts_by_scope ON facts (scope)",
    f"PRAGMA user_version = {_VERSION}",
)

log = structlog.get_logger()


class NewerLearnedFile(OSError):
    """Going on without it would give known tables other names."""


class LearnedFile:
    """Its calls block, and raise `OSError`. One thread may save while any others read."""

    def __init__(self, directory: Path, *, is_copy: bool = False) -> None:
        """The file is made when there is first something to keep."""
        self.most_rows = MOST_ROWS
        self.is_damaged = False
        self._path = directory / "learned.db"
        self._is_copy = is_copy
        self._reading = threading.Lock()
        self._open: dict[str, sqlite3.Connection] = {}
        weakref.finalize(self, _close, self._open)
        self._counts: Counter[int] = Counter()
        self._version = 0
        if self._path.exists():
            self._version = next(iter(self._read("PRAGMA user_version")), (0,))[0]
        if self._version > _VERSION:
            raise NewerLearnedFile(
                f"{self._path} has format {self._version}, written by a newer gateway; this one "
                f"reads up to format {_VERSION}. Upgrade the gateway, or delete the file to learn "
                "all names anew."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnedFile, (self._path.parent,)

    @property
    def count(self) -> int:
        """Of the rows, once it has been saved to."""
        return self._counts.total()

    def bodies(self, subject: int) -> dict[int, bytes]:
        """By scope."""
        query = "SELECT scope, body FROM facts WHERE subject = ?"
        return dict(self._read(query, subject)) if self._version == _VERSION else {}

    def pages(self) -> Iterator[list[Row]]:
        """In the order written. Of a damaged file, as far as it can be read."""
        after = 0
        query = "SELECT rowid, * FROM facts WHERE rowid > ? ORDER BY rowid LIMIT ?"
        while self._version == _VERSION and (page := self._read(query, after, _PAGE_ROWS)):
            after = page[-1][0]
            yield [row[1:] for row in page]

    def older_rows(self) -> list[Row]:
        """Return what a file in an earlier format holds. The first save must include it."""
        query = "SELECT key, claim FROM claims ORDER BY rowid"
        return rows_from_format_1(self._read(query)) if self._version == 1 else []

    def save(self, rows: Sequence[Row]) -> list[RowKey]:
        """Return the rows that have given way. A damaged file is put aside only here."""
        try:
            if self.is_damaged:
                self._start_afresh()
            return self._save(rows)
        except sqlite3.Error as error:
            self._note(error)
            _close(self._open, "writer")
            raise OSError(f"{self._path}: {error}") from error

    def close(self) -> None:
        with self._reading:
            _close(self._open)

    def _read(self, query: str, *values: object) -> list[Any]:
        rows: list[Any] = []
        with self._reading:
            try:
                rows.extend(self._connection("reader").execute(query, values))
            except sqlite3.Error as error:
                if not self._note(error):
                    raise OSError(f"{self._path}: {error}") from error
        return rows

    def _note(self, error: sqlite3.Error) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        is_damage = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if is_damage and not self.is_damaged:
            log.warning(
                "some learned names cannot be read", path=str(self._path), problem=str(error)
            )
            self.is_damaged = True
        return is_damage

    def _connection(self, role: str) -> sqlite3.Connection:
        if role not in self._open:
            self._open[role] = sqlite3.connect(
                self._path, isolation_level=None, check_same_thread=False
            )
        return self._open[role]

    def _writer(self) -> sqlite3.Connection:
        if "writer" in self._open:
            return self._open["writer"]
        if not self._path.exists():
            self._path.touch(0o600)
        db = self._connection("writer")
        db.execute("PRAGMA journal_mode = WAL")  # so that no reader waits for a sync
        db.execute(f"PRAGMA synchronous = {'OFF' if self._is_copy else 'FULL'}")
        db.execute("PRAGMA cache_size = -16384")
        db.execute("PRAGMA journal_size_limit = 8388608")
        if self._version == _VERSION:
            self._counts = Counter(dict(db.execute("SELECT scope, count(*) FROM facts GROUP BY 1")))
        return db

    def _save(self, rows: Sequence[Row]) -> list[RowKey]:
        with self._writer() as db:
            db.execute("BEGIN IMMEDIATE")
            counts = self._counts.copy()
            for statement in _CREATE if self._version != _VERSION else ():
                db.execute(statement)
            for row in rows:
                if db.execute("INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", row).rowcount:
                    counts[row[1]] += 1
                else:
                    db.execute("REPLACE INTO facts VALUES (?, ?, ?)", row)
            forgotten = [*self._make_room(db, counts)]
        self._counts, self._version = +counts, _VERSION
        return forgotten

    def _make_room(self, db: sqlite3.Connection, counts: Counter[int]) -> Iterator[RowKey]:
        """Limited senders take room only from each other, and first from the one with most."""
        stalest = """SELECT subject, scope FROM facts
            WHERE scope = ? AND subject != ? ORDER BY rowid LIMIT ?"""
        for scopes in ({EVERYONES_ID}, counts.keys() - {EVERYONES_ID}):
            while (excess := sum(counts[each] for each in scopes) - self.most_rows) > 0:
                largest = max(scopes, key=counts.__getitem__)
                share = min(excess, max(1, counts[largest] // 100))
                counts[largest] -= share
                keys = db.execute(stalest, (largest, id_of(SEEDED), share)).fetchall()
                db.executemany("DELETE FROM facts WHERE subject = ? AND scope = ?", keys)
                yield from keys

    def _start_afresh(self) -> None:
        """Keep what can be read, but have the next start read the retained events again."""
        aside = self._path.with_suffix(".db.damaged")
        with self._reading:
            _close(self._open)
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{self._path}{suffix}").replace(f"{aside}{suffix}")
            self._version, self._counts, self.is_damaged = 0, Counter(), False
        log.warning("learned names are written anew", path=str(self._path), old=str(aside))
        with closing(sqlite3.connect(aside)) as old, suppress(sqlite3.DatabaseError):
            rows = old.execute("SELECT * FROM facts WHERE subject != ?", (id_of(SEEDED),))
            while page := rows.fetchmany(100):
                self._save(page)


def _close(connections: dict[str, sqlite3.Connection], *roles: str) -> None:
    for role in roles or [*connections]:
        if db := connections.pop(role, None):
            db.close()


def temporary_file() -> LearnedFile:
    """Its directory ends with it. One that a killed process has left goes when the next is made."""
    for left in Path(tempfile.gettempdir()).glob(f"{_COPY_PREFIX}*/learned.db"):
        with suppress(OSError):
            _remove(left.parent, _lock(left.parent))
    directory = Path(tempfile.mkdtemp(prefix=_COPY_PREFIX))
    file = LearnedFile(directory, is_copy=True)
    weakref.finalize(file, _remove, directory, _lock(directory))
    return file


def _lock(directory: Path) -> int:
    descriptor = os.open(directory, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(directory: Path, lock: int) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    os.close(lock)

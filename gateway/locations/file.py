"""The learned locations in a database of their own, beside the SQLite buffer."""

import asyncio
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import structlog

_VERSION = 1

log = structlog.get_logger()


class ClaimsLost(OSError):
    """The file has started afresh, so every claim must be saved again."""


class NewerLearnedFile(OSError):
    """Going on without it would give known tables the names of their paths."""


class LearnedFile:
    """Keys and claims. The file is made when there is first something to keep."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "learned.db"
        self._damage: Exception | None = None

    def read(self) -> Iterator[tuple[str, bytes]]:
        """Yield all that can be read, in the order written. Raises `NewerLearnedFile`."""
        try:
            yield from self._rows()
        except (sqlite3.Error, PermissionError) as error:
            self._note_damage(error)
            log.warning(
                "some stored learned locations cannot be read",
                path=str(self._path),
                problem=str(error),
            )

    async def save(self, claims: Mapping[str, bytes | None]) -> None:
        """None deletes a claim. A damaged file is put aside only here: commands read it too."""
        if damage := self._damage:
            self._damage = None
            self._path.replace(self._path.with_suffix(".db.damaged"))
            raise ClaimsLost(f"{self._path} was damaged, and is written anew: {damage}")
        try:
            await asyncio.to_thread(self._save, claims)
        except sqlite3.Error as error:
            self._note_damage(error)
            raise OSError(f"{self._path}: {error}") from error

    def _note_damage(self, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            self._damage = error

    def _rows(self) -> Iterator[tuple[str, bytes]]:
        if self._path.exists():
            with self._connect() as db:
                yield from db.execute("SELECT key, claim FROM claims ORDER BY rowid")

    def _save(self, claims: Mapping[str, bytes | None]) -> None:
        self._path.touch(0o600)
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, claim BLOB)")
            db.execute(f"PRAGMA user_version = {_VERSION}")
            db.executemany("DELETE FROM claims WHERE key = ?", [(key,) for key in claims])
            kept = [each for each in claims.items() if each[1] is not None]
            db.executemany("INSERT INTO claims VALUES (?, ?)", kept)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise NewerLearnedFile(
                    f"{self._path} has format {version}, written by a newer gateway; this one "
                    f"reads up to format {_VERSION}. Upgrade the gateway, or delete the file to "
                    "learn all locations anew."
                )
            yield db

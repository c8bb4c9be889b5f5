"""The learned locations in a database of their own, beside the SQLite buffer."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

import structlog

_VERSION = 1


class LearnedFile:
    """Is a `ClaimStore`. The file is made when there is first something to keep."""

    is_shared = False

    def __init__(self, directory: Path) -> None:
        self._path = directory / "learned.db"

    def watch(self, put: Callable[[str, bytes | None], None]) -> None:
        if not self._path.exists():
            return
        try:
            with closing(self._connect()) as db:
                rows = db.execute("SELECT key, claim FROM claims ORDER BY rowid").fetchall()
        except sqlite3.Error as error:
            structlog.get_logger().warning(
                "ignoring the stored learned locations", path=str(self._path), problem=str(error)
            )
            return
        for key, claim in rows:
            put(key, claim)

    async def save(self, claims: Mapping[str, bytes | None]) -> None:
        try:
            await asyncio.to_thread(self._save, claims)
        except sqlite3.Error as error:
            raise OSError(f"{self._path}: {error}") from error

    async def catch_up(self) -> None:
        """Nobody else writes the file."""

    def _save(self, claims: Mapping[str, bytes | None]) -> None:
        with closing(self._connect()) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, claim BLOB)")
            db.execute(f"PRAGMA user_version = {_VERSION}")
            db.executemany("DELETE FROM claims WHERE key = ?", [(key,) for key in claims])
            kept = [each for each in claims.items() if each[1] is not None]
            db.executemany("INSERT INTO claims VALUES (?, ?)", kept)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, isolation_level=None)
        try:
            version = db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.Error:
            db.close()
            raise
        if version > _VERSION:
            db.close()
            raise sqlite3.DatabaseError(
                f"it has format {version}, and this release reads up to {_VERSION}"
            )
        return db

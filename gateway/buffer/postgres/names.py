"""Learned locations and discovery indexes, which SQLite keeps in files beside the buffer."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing

from gateway.buffer.engine.database import Database, Result
from gateway.buffer.postgres.database import PostgresDatabase
from gateway.buffer.protocol import Unavailable
from gateway.config.sections.buffer import PostgresSettings


def read_locations(db: Database) -> list[tuple[str, bytes]]:
    """In the order written."""
    rows = db.rows("SELECT key, claim FROM learned_locations ORDER BY id")
    return [(key.decode(), claim) for key, claim in rows]


def write_locations(db: Database, claims: Mapping[str, bytes | None]) -> None:
    """A claim of None is deleted."""
    if claims:
        rows = [(key.encode(), claim) for key, claim in claims.items()]
        db.run(
            """DELETE FROM learned_locations USING unnest(CAST(? AS bytea[])) AS gone
                WHERE key = gone""",
            [key for key, _ in rows],
        )
        db.insert("learned_locations (key, claim)", [row for row in rows if row[1] is not None])


class StoredNames:
    """Is an `IndexStore`. Each call blocks, has a connection of its own, and raises `OSError`."""

    def __init__(self, settings: Callable[[], PostgresSettings]) -> None:
        self._settings = settings

    def locations(self) -> list[tuple[str, bytes]]:
        return self._call(read_locations, writes=False)

    def names(self) -> list[str]:
        query = "SELECT name FROM discovery_indexes ORDER BY at"
        return self._call(lambda db: db.column(query), writes=False)

    def read(self, name: str) -> bytes:
        query = "SELECT content FROM discovery_indexes WHERE name = ?"
        return bytes(self._call(lambda db: db.value(query, name), writes=False))

    def write(self, name: str, content: bytes) -> None:
        statement = """INSERT INTO discovery_indexes VALUES (?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET at = excluded.at, content = excluded.content"""
        self._call(lambda db: db.run(statement, name, time.time(), content), writes=True)

    def _call(self, function: Callable[[Database], Result], *, writes: bool) -> Result:
        try:
            with closing(PostgresDatabase(self._settings, writes=writes)) as db:
                return db.call(function)
        except Unavailable as error:
            raise OSError(str(error)) from error

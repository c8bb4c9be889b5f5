"""Learned names and discovery indexes, which SQLite keeps in files beside the buffer."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing

from gateway.buffer.engine.database import Database, Result
from gateway.buffer.postgres.database import PostgresDatabase
from gateway.buffer.protocol import Unavailable
from gateway.config.sections.buffer import PostgresSettings

_PAGE_ROWS = 10_000

LearnedChanges = Mapping[tuple[int, int], bytes | None]
"""Rows by their subject and scope, with None for one to delete."""
_TakePage = Callable[[list[tuple[int, int, bytes]]], None]


def _read_learned(db: Database, take: _TakePage) -> None:
    after = 0
    query = "SELECT id, subject, scope, body FROM learned WHERE id > ? ORDER BY id LIMIT ?"
    while page := db.rows(query, after, _PAGE_ROWS):
        after = page[-1][0]
        take([row[1:] for row in page])


def write_learned(db: Database, changes: LearnedChanges) -> None:
    if changes:
        db.run(
            """DELETE FROM learned USING unnest(CAST(? AS bigint[]), CAST(? AS bigint[]))
                AS gone (subject, scope)
                WHERE learned.subject = gone.subject AND learned.scope = gone.scope""",
            *map(list, zip(*changes, strict=True)),
        )
        rows = [(*key, body) for key, body in changes.items() if body is not None]
        db.insert("learned (subject, scope, body)", rows)


class StoredNames:
    """Is an `IndexStore`. Each call blocks, has a connection of its own, and raises `OSError`."""

    def __init__(self, settings: Callable[[], PostgresSettings]) -> None:
        self._settings = settings

    def read_learned(self, take: _TakePage) -> None:
        """Hand over the rows page by page, in the order written."""
        self._call(lambda db: _read_learned(db, take), writes=False)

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

"""A connection to the file, as the engine uses it."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from gateway.buffer.admin import BufferStatus
from gateway.buffer.engine.database import Condition, Database, Result
from gateway.buffer.protocol import Corrupt, Full, Unavailable

PAGE_BYTES = 4096
_EMPTY_PAGES = 24
# Unquoted, a number would be rounded to 15 digits.
_AS_JSON = {"": "{}", "REAL": "json(lower(quote({})))", "BLOB": "hex({})"}
# A flipped bit can turn a value into one of another type.
_WRONG_TYPES = "Could not decode to UTF-8", "JSON cannot hold BLOB", "malformed JSON"


def shows_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return str(error).startswith(_WRONG_TYPES) or code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
    )


class SqliteDatabase(Database):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        connection.create_function("casefold", 1, str.casefold, deterministic=True)

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            return function(self, *args)
        except (sqlite3.DatabaseError, OSError) as error:
            if shows_damage(error):
                raise Corrupt(f"the buffer is damaged: {error}") from error
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise Full("the buffer's disk is full") from error
            raise Unavailable(f"buffer: {error}") from error

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self._execute(query, values).fetchall()

    def run(self, statement: str, *values: Any) -> int:
        return self._execute(statement, values).rowcount

    def rows_at_once(self, columns: str, query: str, *values: Any) -> list[Any]:
        """As one row of JSON, since the thread must win the GIL anew for every row."""
        typed = [each.partition(" ")[::2] for each in columns.split(", ")]
        row = ", ".join(_AS_JSON[kind].format(name) for name, kind in typed)
        whole = f"SELECT json_group_array(json_array({row})) FROM ({query})"
        rows: list[Any] = msgspec.json.decode(self.value(whole, *values))
        for place in (place for place, (_, kind) in enumerate(typed) if kind == "BLOB"):
            for each in rows:
                each[place] = bytes.fromhex(each[place])
        return rows

    def contains(self, column: str, folded: str) -> Condition:
        # SQLite's own function knows only ASCII, but spares a scan a call to Python for each row.
        is_ascii = f"length({column}) = length(CAST({column} AS BLOB))"
        return f"instr(iif({is_ascii}, lower({column}), casefold({column})), ?)", [folded]

    @contextmanager
    def transaction(self, *, synced: bool = True) -> Iterator[None]:
        if self.connection.in_transaction:
            yield
            return
        if not synced:
            self.connection.execute("PRAGMA synchronous = NORMAL")
        try:
            self.connection.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield
        finally:
            if not synced:
                self.connection.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.connection.execute("BEGIN")
        with self.connection:
            yield

    def store_events(self, rows: Sequence[Sequence[Any]]) -> None:
        self.insert("new_events", rows)

    def events_ever_stored(self) -> int:
        return int(self.value("SELECT last_event FROM totals"))

    def used_bytes(self) -> int:
        """The pages in use, less those of the empty tables."""
        pages: int = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return max(0, pages - _EMPTY_PAGES) * PAGE_BYTES

    def complete_status(self, status: BufferStatus) -> BufferStatus:
        return replace(
            status,
            type="sqlite",
            salvaged_at=self.value("SELECT at FROM salvages ORDER BY rowid DESC LIMIT 1"),
            lost_events=self.value("SELECT coalesce(sum(lost_events), 0) FROM salvages"),
        )

    def close(self) -> None:
        self.connection.close()

    def _execute(self, sql: str, values: Sequence[Any]) -> sqlite3.Cursor:
        if with_lists := _with_lists(sql):
            values = [msgspec.json.encode(v).decode() if type(v) is list else v for v in values]
        return self.connection.execute(with_lists or sql, values)


@lru_cache(512)
def _with_lists(sql: str) -> str | None:
    return sql.replace("IN ?", "IN (SELECT value FROM json_each(?))") if "IN ?" in sql else None

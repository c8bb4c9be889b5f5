"""A connection to the server, as the engine uses it. It connects again by itself."""

import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from itertools import count
from typing import Any, cast

import psycopg
from msgspec.structs import replace
from psycopg import sql

from gateway.buffer.admin import BufferStatus, StoredReplica
from gateway.buffer.engine.database import Condition, Database, Result
from gateway.buffer.postgres.connection import (
    LOCK_TIMEOUT,
    SILENCE_SECONDS,
    WatchedConnection,
    connect,
    explain,
)
from gateway.config.sections.buffer import PostgresSettings

# A queue's tables swing between empty and huge faster than their statistics follow. So the planner
# is held to what SQLite does: index look-ups, in the order written.
_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "join_collapse_limit": "1",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "statement_timeout": "0",
    "lock_timeout": LOCK_TIMEOUT,
    "extra_float_digits": "3",  # with fewer, times come back rounded
    # This frees the locks of a replica that has frozen.
    "idle_in_transaction_session_timeout": "5s",
}
_SYNCED = """set_config('synchronous_commit',
    replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
_OUR_SQL = {"IN ?": "= ANY (?)", "CROSS JOIN": "JOIN", "AS BLOB": "AS bytea"}
_LONGEST_STATEMENT_SECONDS = 120
"""A search may have to read every event. What begins a transaction is always quick."""
_NOT_STORABLE = re.compile("[\0\ud800-\udfff]")


class PostgresDatabase(Database):
    """Each `call` is one transaction."""

    def __init__(
        self, settings: Callable[[], PostgresSettings], *, writes: bool, epoch: int | None = None
    ) -> None:
        """With an epoch, every transaction fails once the lease has another."""
        self._settings = settings
        self._writes = writes
        self._cursor: psycopg.RawCursor[Any] | None = None
        self._has_begun = False
        local = _SETTINGS | {"search_path": sql.Identifier(settings().schema_name).as_string()}
        calls = [f"set_config('{key}', {sql.quote(value)}, true)" for key, value in local.items()]
        mode = "READ COMMITTED" if writes else "REPEATABLE READ READ ONLY"
        self._begin = [f"BEGIN ISOLATION LEVEL {mode}", f"SELECT {', '.join([*calls, _SYNCED])}"]
        if epoch is not None:
            self._begin.append(f"SELECT require_lease({epoch})")

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            result = function(self, *args)
            if self._has_begun:
                self._open().execute("COMMIT")
        except BaseException as error:
            # Closing ends the transaction, and the next connection finds the new primary, if any.
            self.close()
            if isinstance(error, psycopg.Error):
                raise explain(error, self._settings()) from error
            raise
        self._has_begun = False
        return result

    def only_query(self, query: str, *values: Any) -> list[Any]:
        """Send a whole transaction at once, so that our freezing cannot keep its locks held."""
        cursor = self._first(query.format(*map(sql.quote, values)), "COMMIT")
        for _ in self._begin:
            cursor.nextset()
        return cursor.fetchall()

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self._execute(query, values).fetchall()

    def run(self, statement: str, *values: Any) -> int:
        return self._execute(statement, values).rowcount

    def rows_at_once(self, columns: str, query: str, *values: Any) -> list[Any]:
        names = re.sub(" REAL| BLOB", "", columns)
        return self.rows(f"SELECT {names} FROM ({query}) AS page", *values)

    def contains(self, column: str, folded: str) -> Condition:
        """The server's own folding depends on its locale, so beyond ASCII it is told of each."""
        single, longer, replaced = {}, list[str](), column
        for letter, fold in _case_folds().items():
            if len(fold) == 1 and fold in folded:
                single[letter] = fold
            elif len(fold) > 1 and not set(fold).isdisjoint(folded):
                replaced = f"replace({replaced}, ?, ?)"
                longer += letter, fold
        values = [*longer, "".join(single), "".join(single.values()), folded]
        either = f"""CASE octet_length({column}) WHEN length({column})
            THEN lower({column} COLLATE "C") ELSE translate({replaced}, ?, ?) END"""
        return f"strpos({either}, ?) > 0", values

    def transaction(self, *, synced: bool = True) -> AbstractContextManager[object]:
        return nullcontext()

    def snapshot(self) -> AbstractContextManager[object]:
        return nullcontext()

    def store_events(self, rows: Sequence[Sequence[Any]]) -> None:
        """Their ids must be below the inbox's own."""
        if rows:
            self.insert("inbox", rows)
            span = rows[0][0], rows[-1][0]
            self.run(
                """INSERT INTO seen SELECT id, digest, accepted_at FROM inbox
                    WHERE id BETWEEN ? AND ? AND digest IS NOT NULL""",
                *span,
            )
            self.run("SELECT move_events(?, ?)", *span)

    def events_ever_stored(self) -> int:
        return int(self.value("SELECT events_ever FROM totals"))

    def used_bytes(self) -> int:
        """An estimate from the rows, since a table's file does not shrink when they go."""
        return int(self.value("SELECT event_bytes + run_state_bytes FROM totals"))

    def complete_status(self, status: BufferStatus) -> BufferStatus:
        """What is in the inbox counts as pending for every target."""
        [(events, size, oldest)] = self.rows("""
            SELECT i.last_event - o.last_event, i.bytes - o.bytes,
                (SELECT accepted_at FROM inbox WHERE id = o.last_event + 1)
            FROM inbox_in AS i, inbox_out AS o""")
        age = time.time() - oldest if oldest else 0.0
        live = {
            name: replace(
                backlog,
                pending=backlog.pending + events,
                pending_bytes=backlog.pending_bytes + size,
                oldest_pending_seconds=max(backlog.oldest_pending_seconds, age),
            )
            for name, backlog in status.targets.items()
            if not backlog.removed
        }
        replicas = self.rows("""
            SELECT name, id IS NOT DISTINCT FROM holder AND expires_at > now(), report
            FROM live_replicas, lease ORDER BY name""")
        return replace(
            status,
            type="postgres",
            targets=status.targets | live,
            unrouted_events=(status.unrouted_events or 0) + (0 if live else events),
            bytes=status.bytes + size,
            replicas=[StoredReplica(*each) for each in replicas],
            migration=self.value("SELECT state FROM migration"),
        )

    def close(self) -> None:
        cursor, self._cursor, self._has_begun = self._cursor, None, False
        if cursor is not None:
            cursor.connection.close()

    def _open(self) -> psycopg.RawCursor[Any]:
        if self._cursor is None:
            self._cursor = psycopg.RawCursor(connect(self._settings(), writes=self._writes))
        return self._cursor

    def _first(self, *statements: str) -> psycopg.RawCursor[Any]:
        """Begin a transaction. The server may have closed the connection while that was idle."""
        script = ";".join([*self._begin, *statements])
        if self._cursor is not None:
            try:
                return self._with_patience(SILENCE_SECONDS).execute(script)
            except psycopg.Error:
                if not self._cursor.connection.closed:
                    raise
                self.close()
        return self._open().execute(script)

    def _with_patience(self, seconds: float) -> psycopg.RawCursor[Any]:
        cursor = self._open()
        cast(WatchedConnection, cursor.connection).silence_seconds = seconds
        return cursor

    def _execute(self, query: str, values: Sequence[Any]) -> psycopg.RawCursor[Any]:
        if not self._has_begun:
            self._first()
            self._has_begun = True
        cursor = self._with_patience(_LONGEST_STATEMENT_SECONDS)
        return cursor.execute(_translated(query), [*map(_parameter, values)], binary=True)


def storable(value: Any) -> Any:
    """PostgreSQL's text holds neither NUL nor a lone surrogate."""
    if type(value) is not str or (value.isascii() and "\0" not in value):
        return value
    return _NOT_STORABLE.sub("\ufffd", value)


def _parameter(value: Any) -> Any:
    if type(value) is list and value and type(value[0]) is int:
        return f"{{{','.join(map(str, value))}}}"  # psycopg takes ten times as long over this
    return [*map(storable, value)] if type(value) is list else storable(value)


@lru_cache(512)
def _translated(query: str) -> str:
    for ours, theirs in _OUR_SQL.items():
        query = query.replace(ours, theirs)
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r"INDEXED BY \w+", "", query))


@cache
def _case_folds() -> dict[str, str]:
    letters = map(chr, range(sys.maxunicode + 1))
    return {letter: fold for letter in letters if (fold := letter.casefold()) != letter}

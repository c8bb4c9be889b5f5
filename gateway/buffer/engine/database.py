"""What the engine needs of a database, and the thread on which it talks to one."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple

from gateway.buffer.admin import BufferStatus
from gateway.buffer.protocol import Unavailable

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Condition = tuple[str, Sequence[Any]]
"""SQL, and the values for its placeholders."""

_Connection = TypeVar("_Connection", bound="Database", covariant=True)
_Call = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]

_ROWS_PER_INSERT = 64


class Database(ABC):
    """One connection.

    `?` stands for a value, and `IN ?` for a list of any length. `CROSS JOIN ... ON` fixes the order
    of a join, and `INDEXED BY` may be ignored. Truth values are stored as 0 and 1.
    """

    @abstractmethod
    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call the function with this connection. Raises `Unavailable` for a database error."""

    @abstractmethod
    def rows(self, query: str, *values: Any) -> list[Any]: ...

    @abstractmethod
    def run(self, statement: str, *values: Any) -> int:
        """Return how many rows it changed."""

    @abstractmethod
    def rows_at_once(self, columns: str, query: str, *values: Any) -> list[Any]:
        """As `rows`, in any order, and quicker for many.

        `columns` names the query's, with REAL or BLOB after each that has that type.
        """

    @abstractmethod
    def contains(self, column: str, folded: str) -> Condition:
        """Tell whether the column, once case-folded as Python does it, contains the text."""

    @abstractmethod
    def transaction(self, *, synced: bool = True) -> AbstractContextManager[object]:
        """Unsynced, a power cut may undo the transaction, but never without all later ones."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[object]:
        """Let several queries see one state."""

    @abstractmethod
    def store_events(self, rows: Sequence[Sequence[Any]]) -> None:
        """Store each id, time and `event_row`, as pending for every target that is not removed."""

    @abstractmethod
    def events_ever_stored(self) -> int: ...

    @abstractmethod
    def used_bytes(self) -> int:
        """Return what counts towards `buffer.max_bytes`."""

    @abstractmethod
    def complete_status(self, status: BufferStatus) -> BufferStatus:
        """Add what only this kind of database has."""

    @abstractmethod
    def close(self) -> None: ...

    def value(self, query: str, *values: Any) -> Any:
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def first_rows(self, columns: str, query: str, limit: int, *values: Any) -> Iterator[Any]:
        """As `rows_at_once`, ordered by the first column, where the first row is often enough."""
        if first := self.rows_at_once(columns, f"{query} LIMIT 1", *values):
            yield first[0]
            yield from sorted(self.rows_at_once(columns, f"{query} LIMIT {limit}", *values))[1:]

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Insert atomically, with many rows in a statement: each costs a turn at the GIL."""
        if len(rows) > _ROWS_PER_INSERT:
            with self.transaction():
                for start in range(0, len(rows), _ROWS_PER_INSERT):
                    self.insert(table, rows[start : start + _ROWS_PER_INSERT])
        elif rows:
            marks = ",".join([f"({marks_for(rows[0])})"] * len(rows))
            self.run(f"INSERT INTO {table} VALUES {marks}", *(each for row in rows for each in row))


def marks_for(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


class Caller(Protocol):
    def call(
        self, function: Callable[[Database, *Arguments], Result], *args: *Arguments
    ) -> Awaitable[Result]: ...


class DatabaseThread(Generic[_Connection]):
    """Calls run one at a time and finish in the order made, which callers rely on.

    An executor would do, but its two futures and their locks cost more than a small commit.
    """

    def __init__(self, name: str, connect: Callable[[], _Connection]) -> None:
        """It connects at the first call."""
        self.on_failure: Callable[[Exception], None] = lambda _: None
        self._connect = connect
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._db: _Connection | None = None
        self._closed = False
        threading.Thread(target=self._work, name=f"buffer-{name}", daemon=True).start()

    def call(
        self, function: Callable[[_Connection, *Arguments], Result], *args: *Arguments
    ) -> asyncio.Future[Result]:
        """A call that is cancelled still runs."""
        return self._put(self._with_connection, function, args)

    def disconnect_until(self, resume: threading.Event) -> asyncio.Future[None]:
        """The result comes once the connection is closed. Later calls wait, and get a new one."""
        closing = self._put(self._disconnect)
        self._put(resume.wait)
        return closing

    def close(self) -> asyncio.Future[None]:
        """The calls made so far still run. The result comes once the connection is closed."""
        closing = self._put(self._disconnect)
        self._closed = True
        self._calls.put(None)
        return closing

    def _put(self, function: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        future = self._loop.create_future()
        if self._closed:
            future.set_exception(Unavailable("the buffer is closed"))
        else:
            self._calls.put((future, function, args))
        return future

    def _with_connection(self, function: Callable[..., Any], args: Any) -> Any:
        if self._db is None:
            self._db = self._connect()
        return self._db.call(function, *args)

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()

    def _work(self) -> None:
        while call := self._calls.get():
            self._run(*call)
            del call  # it may hold a large body, and the next call may be long in coming

    def _run(self, future: asyncio.Future[Any], function: Callable[..., Any], args: Any) -> None:
        result = failure = None
        try:
            result = function(*args)
        except Exception as error:
            failure = error
        if not self._loop.is_closed():  # nobody waits for a server that hangs past the shutdown
            self._loop.call_soon_threadsafe(self._resolve, future, result, failure)

    def _resolve(self, future: asyncio.Future[Any], result: Any, failure: Exception | None) -> None:
        if failure is not None:
            self.on_failure(failure)
        if future.cancelled():
            return
        if failure is None:
            future.set_result(result)
        else:
            future.set_exception(failure)

"""A connection with a thread of its own, so that the event loop never waits for the disk."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self, TypeVar, TypeVarTuple

from gateway.buffer.protocol import Full, Unavailable
from gateway.buffer.sqlite.database import Corrupt, shows_damage

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")
_Call = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]


class DatabaseThread:
    """Calls run one at a time and finish in the order made, which callers rely on.

    An executor would do, but its two futures and their locks cost more than a small commit.
    """

    def __init__(self, name: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self.on_damage: Callable[[], None] = lambda: None
        self._connect = connect
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._db: sqlite3.Connection | None = None
        self._closed = False
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @classmethod
    async def start(cls, name: str, connect: Callable[[], sqlite3.Connection]) -> Self:
        thread = cls(name, connect)
        try:
            await thread.call(lambda _: None)
        except BaseException:
            thread._calls.put(None)
            raise
        return thread

    def call(
        self, function: Callable[[sqlite3.Connection, *_Arguments], _Result], *args: *_Arguments
    ) -> asyncio.Future[_Result]:
        """A call that is cancelled still runs."""
        return self._put(self._with_connection, function, args)

    def disconnect_until(self, resume: threading.Event) -> asyncio.Future[None]:
        """The result comes once the connection is closed. Later calls wait, and get a new one."""
        closing = self._put(self._disconnect)
        self._put(resume.wait)
        return closing

    async def close(self) -> None:
        closing = self._put(self._disconnect)
        self._closed = True
        self._calls.put(None)
        await closing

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
        return function(self._db, *args)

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
        except (sqlite3.DatabaseError, OSError) as error:
            failure = _explain(error)
        except Exception as error:
            failure = error
        if isinstance(failure, Corrupt):
            self._loop.call_soon_threadsafe(self.on_damage)
        self._loop.call_soon_threadsafe(_resolve, future, result, failure)


def _explain(error: Exception) -> Exception:
    is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    failure = Full("the buffer's disk is full") if is_full else Unavailable(f"buffer: {error}")
    if shows_damage(error):
        failure = Corrupt(f"the buffer is damaged: {error}")
    failure.__cause__ = error
    return failure


def _resolve(future: asyncio.Future[Any], result: Any, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure is None:
        future.set_result(result)
    else:
        future.set_exception(failure)

"""Passing a request to the leader, and its reply back in parts, through two tables."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from time import monotonic

import structlog

from gateway.buffer.engine.database import Database, DatabaseThread
from gateway.buffer.postgres.database import PostgresDatabase
from gateway.buffer.protocol import NoLeader, Unavailable

log = structlog.get_logger()

Answerer = Callable[[bytes], AsyncGenerator[bytes]]

_LOOK_SECONDS = 0.1
_REPLY_SECONDS = 0.02
_HAND_OVER_SECONDS = 3
_MOST_UNREAD_PARTS = 32
_BROKEN_OFF = b""
"""No other part is empty."""


class Relay:
    def __init__(self, thread: DatabaseThread[PostgresDatabase], replica: str) -> None:
        self._thread = thread
        self._replica = replica

    async def ask(self, request: bytes) -> AsyncGenerator[bytes]:
        """Yield the reply. Raises `NoLeader` only if the request was never carried out."""
        number = secrets.randbits(63)
        try:
            await self._thread.call(_put_request, number, self._replica, request)
            give_up_at = monotonic() + _HAND_OVER_SECONDS
            while True:
                parts = await self._thread.call(_take_parts, number, monotonic() > give_up_at)
                if parts is None:
                    raise NoLeader("no replica delivers now; `status` tells more")
                for part in parts:
                    if part is None:
                        return
                    if part == _BROKEN_OFF:
                        raise Unavailable("the replica that delivers has broken off its answer")
                    yield part
                if not parts:
                    await asyncio.sleep(_REPLY_SECONDS)
        finally:
            self._thread.call(_withdraw, number).add_done_callback(lambda done: done.exception())

    async def serve(self, answer: Answerer) -> None:
        """Answer the other replicas' requests until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(Unavailable):
                    for number, request in await self._thread.call(_take_requests, self._replica):
                        tasks.create_task(self._reply(number, answer(request)))
                await asyncio.sleep(_LOOK_SECONDS)

    async def _reply(self, number: int, parts: AsyncGenerator[bytes]) -> None:
        count = 0
        last: bytes | None = _BROKEN_OFF
        try:
            async with aclosing(parts):
                async for part in parts:
                    count += 1
                    unread = await self._thread.call(_put_part, number, count, part)
                    while unread is not None and unread > _MOST_UNREAD_PARTS:
                        await asyncio.sleep(_REPLY_SECONDS)
                        unread = await self._thread.call(_unread, number)
                    if unread is None:
                        return  # the sender has hung up
            last = None
        except Exception as error:
            log.warning("answer cut short", error=str(error))
        finally:
            ending = self._thread.call(_put_part, number, count + 1, last)
            ending.add_done_callback(lambda done: done.exception())


def _put_request(db: Database, number: int, sender: str, request: bytes) -> None:
    db.run("DELETE FROM relay_requests WHERE sender NOT IN (SELECT id FROM replicas)")
    db.insert("relay_requests (id, sender, request)", [(number, sender, request)])


def _withdraw(db: Database, number: int) -> None:
    db.run("DELETE FROM relay_requests WHERE id = ?", number)


def _take_parts(db: Database, number: int, is_overdue: bool) -> list[bytes | None] | None:
    """Return None if nobody has taken the request in time, and it has been withdrawn."""
    # The taker is looked at first, since it may finish its reply and then stop.
    is_abandoned = not db.value(
        """SELECT taker IS NULL OR taker IN (SELECT id FROM live_replicas) FROM relay_requests
            WHERE id = ?""",
        number,
    )
    parts = db.rows("DELETE FROM relay_replies WHERE request = ? RETURNING part, content", number)
    if parts:
        return [content for _, content in sorted(parts)]
    if is_overdue and db.run("DELETE FROM relay_requests WHERE id = ? AND taker IS NULL", number):
        return None
    return [_BROKEN_OFF] if is_abandoned else []


def _take_requests(db: PostgresDatabase, taker: str) -> list[tuple[int, bytes]]:
    return db.only_query(
        """UPDATE relay_requests SET taker = holder FROM lease WHERE holder = {} AND id IN (
                SELECT id FROM relay_requests WHERE taker IS NULL
                AND sender IN (SELECT id FROM live_replicas) FOR UPDATE SKIP LOCKED)
            RETURNING id, request""",
        taker,
    )


def _put_part(db: Database, number: int, part: int, content: bytes | None) -> int | None:
    db.run(
        """INSERT INTO relay_replies SELECT id, ?, CAST(? AS bytea) FROM relay_requests
            WHERE id = ? FOR KEY SHARE""",
        *(part, content, number),
    )
    return _unread(db, number)


def _unread(db: Database, number: int) -> int | None:
    """Return None once the sender has gone."""
    unread: int | None = db.value(
        """SELECT (SELECT count(*) FROM relay_replies WHERE request = id) FROM relay_requests
            WHERE id = ? AND sender IN (SELECT id FROM live_replicas)""",
        number,
    )
    return unread

"""Deciding which replica delivers."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Literal

import structlog

from gateway.buffer.engine.database import DatabaseThread
from gateway.buffer.postgres.database import PostgresDatabase

log = structlog.get_logger()

Purpose = Literal["nothing", "to deliver", "to deliver after a migration", "to migrate"]

_SHORTEST_SECONDS = 5
_BEAT_SECONDS = 0.5
_SILENCE_SECONDS = 3.5


def lease_seconds(longest_timeout_seconds: float) -> float:
    """A request may begin in the first third, and so has timed out before anyone can take over."""
    return max(_SHORTEST_SECONDS, 1.5 * longest_timeout_seconds)


class Lease:
    """Its heartbeat also tells the others that this process is alive, and us that the server is."""

    def __init__(self, thread: DatabaseThread[PostgresDatabase], name: str) -> None:
        self.id = uuid.uuid4().hex
        self.buffer_id = self.id
        """The same for all replicas, once they have reached the server."""
        self.seconds: float = _SHORTEST_SECONDS
        self.wanted_for: Purpose = "nothing"
        self.report: Callable[[], bytes] = bytes
        """What the others are to know of this process."""
        self.epoch = 0
        """Set from winning the lease until `release`, even if it is lost meanwhile."""
        self._last_epoch = 0
        self._thread = thread
        self._name = name
        self._failure: Exception | None = None
        self._asked_at = inf
        self._reported: bytes | None = None
        self._safe_until = self._valid_until = -inf
        self._beating = asyncio.Lock()
        self._changed = asyncio.Condition()

    @property
    def problem(self) -> str | None:
        if monotonic() > self._asked_at + _SILENCE_SECONDS:
            return "PostgreSQL does not answer"
        return str(self._failure) if self._failure else None

    def is_safe(self) -> bool:
        """Tell whether a request that begins now will have ended within the lease."""
        return monotonic() < self._safe_until

    async def until_safe(self) -> None:
        if not self.is_safe():
            await self._until(self.is_safe)

    async def until_won(self) -> None:
        await self._until(lambda: self.epoch > 0)

    async def until_lost(self) -> None:
        while (left := self._valid_until - monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._until(lambda: self._valid_until == -inf)

    async def release(self) -> None:
        """No request to a target may be under way. If this fails, the next heartbeat does it."""
        self.wanted_for = "nothing"
        self.epoch, self._safe_until, self._valid_until = 0, -inf, -inf
        await self.beat()

    async def leave(self) -> None:
        """Strike this process off the list of replicas."""
        await self._thread.call(lambda db: db.run("DELETE FROM replicas WHERE id = ?", self.id))

    async def run(self) -> None:
        while True:
            await self.beat()
            await asyncio.sleep(_BEAT_SECONDS)

    async def beat(self) -> Exception | None:
        async with self._beating:
            before = self._failure
            try:
                await self._beat()
                self._failure = None
            except Exception as error:  # a fault of ours must not end the heartbeat either
                self._failure, self._reported = error, None
            finally:
                self._asked_at = inf
            if self._failure and str(self._failure) != str(before):
                log.error("the buffer is in trouble", reason=str(self._failure))
            elif before and not self._failure:
                log.info("the buffer has recovered")
        async with self._changed:
            self._changed.notify_all()
        return self._failure

    async def _beat(self) -> None:
        began = self._asked_at = monotonic()
        held, seconds, report = self.epoch, self.seconds, self.report()
        [(epoch, is_allowed, has_report, self.buffer_id)] = await self._thread.call(
            PostgresDatabase.only_query,
            "SELECT * FROM heartbeat({}, {}, {}, {}, {}, {}, {})",
            *(self.id, self._name, None if report == self._reported else report),
            *(held, self._last_epoch, seconds, self.wanted_for),
        )
        self._last_epoch = epoch or self._last_epoch
        self._reported = report if has_report else None
        if held != self.epoch or self.wanted_for == "nothing":
            return  # it was released meanwhile
        if epoch and is_allowed:
            self.epoch = epoch
            self._safe_until, self._valid_until = began + seconds / 3, began + seconds
        else:
            self._safe_until = self._valid_until = -inf

    async def _until(self, condition: Callable[[], bool]) -> None:
        async with self._changed:
            await self._changed.wait_for(condition)

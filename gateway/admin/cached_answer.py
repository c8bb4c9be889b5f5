"""An answer that takes all retained events to work out, and so is kept for a while."""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import Generic, TypeVar

import structlog

from gateway.buffer.protocol import Unavailable

_Value = TypeVar("_Value")

_REST_FACTOR = 50
"""Reading rests this many times as long as it took, which bounds its share of the CPU."""
_OUTDATED_SECONDS = 300

log = structlog.get_logger()


class CachedAnswer(Generic[_Value]):
    def __init__(self, what: str, read: Callable[[], Awaitable[_Value]]) -> None:
        self.value: _Value | None = None
        self._what = what
        self._read = read
        self._reading: asyncio.Task[None] | None = None
        self._due = 0.0

    async def refresh(self, patience_seconds: float) -> None:
        """A reading that takes longer goes on in the background, for a later question."""
        is_due = self._reading is None and monotonic() >= self._due
        if is_due:
            if monotonic() > self._due + _OUTDATED_SECONDS:  # nobody has asked for so long
                self.value = None
            self._reading = asyncio.create_task(self._take())
        if self._reading and (is_due or self.value is None):
            await asyncio.wait([self._reading], timeout=patience_seconds)

    async def close(self) -> None:
        if reading := self._reading:
            reading.cancel()
            await asyncio.wait([reading])

    async def _take(self) -> None:
        began, longest_rest = monotonic(), inf
        try:
            self.value = await self._read()
        except Unavailable:
            # The last value stands, and /readyz tells why. The time went on waiting, not on work.
            longest_rest = _OUTDATED_SECONDS
        except Exception:
            log.exception(f"could not count the {self._what}")
        self._due = began + min((monotonic() - began) * _REST_FACTOR, longest_rest)
        self._reading = None

"""Spreads the preparing of events over the event loop's turns, so that producers come between.

A request needs several turns to get its 200. Were all targets to prepare all they may in each of
them, one hiccup would make the next turns longer, and those the next.
"""

import asyncio
from collections import deque
from time import time

_BYTES_PER_TURN = 16 * 1024
_LEAST_BYTES = 4 * 1024
# Giving way for good would let a flood outrun the targets, and the backlog be read back from disk.
_LATE_SECONDS = 0.3
_DISCOUNT_WHEN_LATE = 16


class Turnstile:
    """One for all targets. First come, first served."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()
        self._passed = 0
        """Bytes in this turn. While above zero, `_next_turn` is scheduled."""

    def enter(self, size: int, accepted_at: float) -> asyncio.Future[None] | None:
        """Return what must be awaited before such an event is prepared, if anything."""
        size = max(size, _LEAST_BYTES)
        if time() - accepted_at > _LATE_SECONDS:
            size //= _DISCOUNT_WHEN_LATE
        if self._waiting or self._passed >= _BYTES_PER_TURN:
            admission = self._loop.create_future()
            self._waiting.append((admission, size))
            return admission
        if not self._passed:
            self._loop.call_soon(self._next_turn)
        self._passed += size
        return None

    def _next_turn(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < _BYTES_PER_TURN:
            admission, size = self._waiting.popleft()
            if not admission.cancelled():
                admission.set_result(None)
                self._passed += size
        if self._passed:
            self._loop.call_soon(self._next_turn)

"""Spreads the preparing of events over the event loop's turns, so that producers come between.

A request needs several turns to get its 200. Were all targets to prepare all they may in each of
them, one hiccup would make the next turns longer, and those the next.
"""

import asyncio
from collections import deque

_BYTES_PER_TURN = 16 * 1024
_LEAST_BYTES = 4 * 1024


class Turnstile:
    """One for all targets. First come, first served."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()
        self._passed = 0
        """Bytes in this turn. While above zero, `_next_turn` is scheduled."""

    def enter(self, size: int) -> asyncio.Future[None] | None:
        """Return what must be awaited before an event of this size is prepared, if anything."""
        size = max(size, _LEAST_BYTES)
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

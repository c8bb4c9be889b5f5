"""Decides when events may be prepared, so that producers get their answers first.

A request needs several of the loop's turns to get its 200. Were all targets to prepare all they may
in each of them, one hiccup would make the next turns longer, and those the next. So a turn has room
for only a few events.

While large events keep the processors busy, that is not enough, and events also wait for a gap
between requests. At other times this would only leave the loop idle during each sync.
"""

import asyncio
from collections.abc import Callable
from time import time

_BYTES_PER_TURN = 16 * 1024
_LEAST_BYTES = 4 * 1024
# Giving way for good would let a flood outrun the targets, and the backlog be read back from disk.
_LATE_SECONDS = 0.3
_LATE_SECONDS_WHEN_BUSY = 2
_DISCOUNT_WHEN_LATE = 16
_LOOK_AGAIN_SECONDS = 0.02


class Turnstile:
    """One for all targets. Of the events that may pass, the first to come is the first served.

    A request waits for the buffer inside `with turnstile:`.
    """

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        """`is_busy` tells whether large events are being worked on."""
        self._loop = asyncio.get_running_loop()
        self._is_busy = is_busy
        self._waiting: list[tuple[asyncio.Future[None], int, float]] = []
        self._requests = 0
        self._passed = 0
        """Bytes in this turn."""
        self._has_next_turn = False
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._requests += 1

    def __exit__(self, *_: object) -> None:
        self._requests -= 1
        if self._waiting and not self._requests:
            self._ask_for_turn()

    def enter(self, size: int, accepted_at: float) -> asyncio.Future[None] | None:
        """Return what must be awaited before such an event is prepared, if anything."""
        self._ask_for_turn()
        if not self._waiting and self._lets_pass(size, accepted_at):
            return None
        admission = self._loop.create_future()
        self._waiting.append((admission, size, accepted_at))
        return admission

    def _lets_pass(self, size: int, accepted_at: float) -> bool:
        if self._passed >= _BYTES_PER_TURN:
            return False
        size, is_busy = max(size, _LEAST_BYTES), self._is_busy()
        if time() - accepted_at > (_LATE_SECONDS_WHEN_BUSY if is_busy else _LATE_SECONDS):
            size //= _DISCOUNT_WHEN_LATE
        elif is_busy:
            if self._requests:
                return False
            size = _BYTES_PER_TURN  # one at a time, since the gap may end at any moment
        self._passed += size
        return True

    def _ask_for_turn(self) -> None:
        if not self._has_next_turn:
            self._has_next_turn = True
            self._loop.call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._has_next_turn, self._passed = False, 0
        waiters, self._waiting = self._waiting, []
        for admission, size, accepted_at in waiters:
            if admission.cancelled():
                continue
            if self._lets_pass(size, accepted_at):
                admission.set_result(None)
            else:
                self._waiting.append((admission, size, accepted_at))
        if self._passed:
            self._ask_for_turn()
        elif self._waiting and self._timer is None:
            self._timer = self._loop.call_later(_LOOK_AGAIN_SECONDS, self._look_again)

    def _look_again(self) -> None:
        """No gap may come, and nothing tells when an event is late or the large ones are done."""
        self._timer = None
        self._ask_for_turn()

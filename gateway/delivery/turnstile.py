"""Decides when events may be prepared, so that producers get their answers first.

The loop and the buffer's writer share one interpreter lock, and a request needs several of the
loop's turns. So events are prepared in the gaps between requests, a few in each turn. That must
not let a flood outrun the targets, or a slow disk hold them up, so there are two exceptions:

- In a rush, when requests have left no gap for a while, events do not wait for one.
- Late events wait for no gap either, and pass many in a turn. A rush makes events late sooner.
"""

import asyncio
from time import monotonic, time

_BYTES_PER_TURN = 8 * 1024
_LEAST_BYTES = 4 * 1024
_RUSH_SECONDS = 0.25
_LATE_SECONDS = 2
_DISCOUNT_WHEN_LATE = 32


class Turnstile:
    """One for all targets. Of the events that may pass, the first to come is the first served.

    A request waits for the buffer inside `with turnstile:`.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[asyncio.Future[None], int, float]] = []
        self._requests = 0
        self._rush_at = 0.0
        """When the present requests become a rush, unless they leave a gap before."""
        self._late_by_rush = 0.0
        """Events accepted before this time are late."""
        self._passed = 0
        """Bytes in this turn."""
        self._has_next_turn = False
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        if not self._requests:
            self._rush_at = monotonic() + _RUSH_SECONDS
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
        size = max(size, _LEAST_BYTES)
        is_rush = self._requests and monotonic() >= self._rush_at
        if is_rush:
            self._late_by_rush = time() - _RUSH_SECONDS
        if accepted_at < self._late_by_rush or accepted_at < time() - _LATE_SECONDS:
            size //= _DISCOUNT_WHEN_LATE
        elif self._requests and not is_rush:
            return False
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
            seconds = max(0.001, self._rush_at - monotonic())
            self._timer = self._loop.call_later(seconds, self._look_for_rush)

    def _look_for_rush(self) -> None:
        self._timer = None
        self._ask_for_turn()

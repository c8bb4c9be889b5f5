"""When a target may be sent to. Knows no events, only how attempts ended."""

from gateway.delivery.backoff import Backoff

NEVER = float("inf")
_SHORTEST_STREAK = 3


class Pacer:
    """Times are on the monotonic clock.

    A target that is plainly unwell is left alone, and then probed with one request at a time.
    One whose failures may be the events' fault keeps getting other events, though at a bounded
    rate while none succeeds.
    """

    def __init__(self, backoff: Backoff, concurrency: int) -> None:
        self._backoff = backoff
        self._concurrency = concurrency
        self._held_since: float | None = None
        self._held_until = 0.0
        self._holds = 0
        self._streak = 0
        self._next_probe = 0.0
        self._blind_failures = 0
        self.next_blind_retry = 0.0
        """When an event may be retried although nothing has succeeded since it failed."""

    @property
    def held(self) -> bool:
        return self._held_since is not None

    @property
    def is_clear(self) -> bool:
        """Whether attempts may begin at any time."""
        return self._held_since is None and not self._next_probe

    @property
    def failing(self) -> bool:
        """Whether so many attempts have failed in a row that it looks like an outage."""
        return self._streak >= max(_SHORTEST_STREAK, self._concurrency)

    def next_start(self, latest_in_flight: float | None) -> float:
        """Return when an attempt may begin, given when the newest one under way began."""
        if self._held_since is None:
            return self._next_probe
        probing = latest_in_flight is not None and latest_in_flight >= self._held_since
        return NEVER if probing else self._held_until

    def succeeded(self, started: float) -> None:
        if self.answered(started):
            self._holds = self._streak = self._blind_failures = 0
            self._next_probe = self.next_blind_retry = 0.0

    def answered(self, started: float) -> bool:
        """The target is there. Returns False if that is older news than its present trouble."""
        if self._held_since is not None and started < self._held_since:
            return False
        self._held_since = None
        return True

    def unwell(self, now: float, started: float, retry_after: float | None) -> None:
        # Attempts that were under way together count as one, or the wait would leap.
        if self._held_since is None or started >= self._held_since:
            self._held_since = now
            self._holds += 1
            self._held_until = now + self._backoff.after(self._holds, retry_after)
        elif retry_after:
            self._held_until = max(self._held_until, now + self._backoff.after(1, retry_after))

    def unclear(self, now: float, started: float, *, blind: bool) -> None:
        self.answered(started)
        self._streak += 1
        if self.failing:
            gap = self._backoff.shortest / self._concurrency
            self._next_probe = max(self._next_probe, now) + gap
        if blind:
            self._blind_failures += 1
            self.next_blind_retry = now + self._backoff.after(self._blind_failures + 1)

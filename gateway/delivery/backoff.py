"""How long to wait after failures. Times are on the monotonic clock."""

import random

from gateway.config.sections.delivery import Retry

NEVER = float("inf")
_HURRIED_SECONDS = 0.25
_SHORTEST_STREAK = 3


class Backoff:
    """Half of each wait is certain and half is jitter, so that replicas do not retry in step."""

    def __init__(self, retry: Retry, *, hurried: bool = False) -> None:
        self.hurried = hurried
        self.longest = min(retry.max_seconds, _HURRIED_SECONDS) if hurried else retry.max_seconds
        self.shortest = min(retry.initial_seconds, self.longest)

    def after(self, failures: int) -> float:
        doublings = min(max(0, failures - 1), 64)
        return min(self.shortest * 2.0**doublings, self.longest) * random.uniform(0.5, 1)


class FailureStreak:
    """Bounds the rate of attempts while all of them fail in a way that may be the events' fault."""

    def __init__(self, backoff: Backoff, concurrency: int) -> None:
        self._backoff = backoff
        self._concurrency = concurrency
        self._failures = self._blind_failures = 0
        self.next_start = 0.0
        self.next_blind_retry = 0.0
        """When an event may be retried although nothing has succeeded since it failed."""

    @property
    def looks_like_outage(self) -> bool:
        return self._failures >= max(_SHORTEST_STREAK, self._concurrency)

    def end(self) -> None:
        self._failures = self._blind_failures = 0
        self.next_start = self.next_blind_retry = 0.0

    def add(self, now: float, *, blind: bool) -> None:
        self._failures += 1
        if self.looks_like_outage:
            gap = self._backoff.shortest / self._concurrency
            self.next_start = max(self.next_start, now) + gap
        if blind:
            self._blind_failures += 1
            self.next_blind_retry = now + self._backoff.after(self._blind_failures + 1)

"""Limits how many events a key may send in a second."""

import time
from collections.abc import Sequence

from gateway.config.sections.ingest import ApiKey
from gateway.ingest.refusal import Reason, Refusal


class TokenBucket:
    """Holds one second's allowance. It can be overdrawn, so a batch of any size gets its turn."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._tokens = max(rate, 1)
        self._filled_at = time.monotonic()

    def has_token(self) -> bool:
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._filled_at) * self.rate, max(self.rate, 1))
        self._filled_at = now
        return self._tokens >= 1

    def take(self, count: int) -> None:
        self._tokens -= count


class RateLimits:
    def __init__(self) -> None:
        self._buckets: dict[str, TokenBucket] = {}

    def configure(self, keys: Sequence[ApiKey]) -> None:
        """What a key has used up stays used up, so a reload hands out no fresh allowance."""
        previous, self._buckets = self._buckets, {}
        for key in keys:
            if rate := key.max_events_per_second:
                self._buckets[key.name] = previous.get(key.name) or TokenBucket(rate)
                self._buckets[key.name].rate = rate

    def take(self, key_name: str, events: int) -> None:
        """Raises `Refusal` unless one more event is allowed, even when `events` is 0."""
        if bucket := self._buckets.get(key_name):
            if not bucket.has_token():
                raise Refusal(
                    Reason.RATE_LIMITED,
                    f"the key '{key_name}' sends more than its max_events_per_second "
                    f"({bucket.rate:g}); try again",
                )
            bucket.take(events)

    def give_back(self, key_name: str, events: int) -> None:
        if bucket := self._buckets.get(key_name):
            bucket.take(-events)

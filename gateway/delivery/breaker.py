"""Leaves a target that is plainly unavailable alone, and probes it one request at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from tenacity import AsyncRetrying, retry_if_not_result, wait_exponential, wait_random_exponential

from gateway.delivery.backoff import Backoff


class Breaker:
    def __init__(
        self, backoff: Backoff, probe: Callable[[], Awaitable[bool]], on_close: Callable[[], None]
    ) -> None:
        """`probe` makes one attempt, and returns whether the target is back."""
        self.backoff = backoff
        self._probe = probe
        self._on_close = on_close
        self._probing: asyncio.Task[None] | None = None
        self.not_before = 0.0
        """The end of the wait that the target has asked for, on the monotonic clock."""

    @property
    def is_open(self) -> bool:
        return self._probing is not None

    def open(self, retry_after: float | None) -> None:
        """Attempts that were under way together count as one, or the wait would leap."""
        if retry_after and not self.backoff.hurried:
            self.not_before = max(self.not_before, monotonic() + retry_after)
        if self._probing is None:
            self._probing = asyncio.create_task(self._probe_until_back())

    def close(self) -> None:
        if self._probing:
            self._probing.cancel()
        self._probing, self.not_before = None, 0.0

    async def _probe_until_back(self) -> None:
        await self._sleep(self.backoff.after(1))
        half = {"multiplier": self.backoff.shortest, "max": self.backoff.longest / 2}
        await AsyncRetrying(
            retry=retry_if_not_result(bool),
            wait=wait_exponential(**half) + wait_random_exponential(**half),
            sleep=self._sleep,
        )(self._probe)
        self._probing = None
        self._on_close()

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        while (asked := self.not_before - monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(asked)

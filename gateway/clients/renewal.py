"""Credentials that expire, and are renewed before they do."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

import structlog
from yarl import URL

from gateway.clients.failures import NoAnswer, Stage, Unreachable

_RENEW_AFTER = 0.75
"""The part of a grant's life after which the next one is fetched."""
_TRY_AGAIN_AFTER = 0.05
"""The part of a grant's life between failed early renewals."""
_TRUSTED_FOR = 0.98
"""The part of a grant's life in which it is sent; a request needs time to arrive."""


@dataclass(frozen=True, repr=False)
class Grant:
    sign: Callable[[str, URL, Mapping[str, str], bytes | None], Mapping[str, str]]
    """From a request's method, URL, headers and body to the headers that authorize it."""
    secrets: tuple[str, ...]
    seconds: float
    """How long it lasts, from when it was asked for."""


def bearer_grant(token: str, seconds: float, headers: Mapping[str, str] | None = None) -> Grant:
    constant = {**(headers or {}), "Authorization": f"Bearer {token}"}
    return Grant(lambda *_: constant, (token,), seconds)


class RenewedCredentials(ABC):
    """At most one request for a grant is under way, and all who need one share its result."""

    refusals = frozenset({401})
    """The statuses after which a new grant may help."""

    def __init__(self, *own_secrets: str) -> None:
        self._own_secrets = own_secrets
        self._issued: deque[Grant] = deque(maxlen=4)
        self._renew_at = self._expires_at = -math.inf
        self._fetching: asyncio.Task[Unreachable | None] | None = None

    @abstractmethod
    async def fetch(self) -> Grant:
        """Raises `NoAnswer`, with words that hold no secret."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self._own_secrets, *(each for grant in self._issued for each in grant.secrets))

    async def current(self) -> Grant:
        """A grant that has not expired. Raises `Unreachable`."""
        now = monotonic()
        if now >= self._renew_at:
            self._fetching = fetching = self._fetching or asyncio.create_task(self._renew())
            if now >= self._expires_at:
                # Unlike a plain await, this passes no cancellation on, in either direction.
                await asyncio.wait([fetching])
                if fetching.cancelled():
                    raise Unreachable(Stage.CREDENTIALS, "the client is closed")
                if failure := fetching.result():
                    raise Unreachable(failure.stage, failure.detail)
        return self._issued[-1]

    async def instead_of(self, refused: Grant) -> Grant:
        """A new grant, unless another request has already seen to that."""
        if refused is self._issued[-1]:
            self._renew_at = self._expires_at = -math.inf
        return await self.current()

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    async def _renew(self) -> Unreachable | None:
        """Returns its failure, because nobody waits for an early renewal."""
        asked_at = monotonic()
        try:
            grant = await self.fetch()
        except NoAnswer as error:
            if monotonic() < self._expires_at:
                next_try = monotonic() + self._issued[-1].seconds * _TRY_AGAIN_AFTER
                self._renew_at = min(next_try, self._expires_at)
                structlog.get_logger().warning("token_renewal_failed", error=error.detail)
            return Unreachable(Stage.CREDENTIALS, error.detail)
        finally:
            self._fetching = None
        self._issued.append(grant)
        self._renew_at = asked_at + grant.seconds * _RENEW_AFTER
        self._expires_at = asked_at + grant.seconds * _TRUSTED_FOR
        return None

"""Credentials that expire, and are renewed before they do.

`Tokens` gets them from an OAuth2 server, with the client credentials grant (RFC 6749, section 4.4).
The cloud targets have their own kinds.
"""

import asyncio
import math
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
import structlog
from yarl import URL

from gateway.clients.failures import NoAnswer, Stage, Unreachable
from gateway.clients.replies import excerpt
from gateway.clients.tls import client_context
from gateway.clients.transport import Reply, Transport
from gateway.config.sections.clients import OAuth2Auth, Remote, basic_credentials, read_proxy

_RENEW_AFTER = 0.75
"""The part of a grant's life after which the next one is fetched."""
_TRY_AGAIN_AFTER = 0.05
"""The part of a grant's life between failed early renewals."""
_TRUSTED_FOR = 0.98
"""The part of a grant's life in which it is sent; a request needs time to arrive."""

_MAX_ANSWER_BYTES = 256 * 1024
_TOKEN = re.compile(r"[!-~]+")
_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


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


class Tokens(RenewedCredentials):
    def __init__(self, auth: OAuth2Auth, remote: Remote) -> None:
        proxy = read_proxy(auth.proxy or remote.proxy)
        self._url = URL(auth.token_url)
        self._transport = Transport(
            connections=1,
            timeout_seconds=remote.timeout_seconds,
            tls=client_context(auth.tls or remote.tls),
            headers=_HEADERS,
            proxy=proxy,
        )
        secret = auth.client_secret.get_secret_value()
        basic = basic_credentials(quote_plus(auth.client_id), quote_plus(secret))
        asked = {"scope": auth.scope, "audience": auth.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in asked.items() if v}
        # Servers want the secret in a header or in the form. The way that worked goes first.
        self._ways: list[tuple[dict[str, str], dict[str, str]]] = [
            ({"Authorization": f"Basic {basic}"}, form),
            ({}, form | {"client_id": auth.client_id, "client_secret": secret}),
        ]
        super().__init__(secret, basic, *(proxy.secrets if proxy else ()))

    async def fetch(self) -> Grant:
        try:
            return bearer_grant(*_read_grant(await self._ask()))
        except NoAnswer as error:
            detail = f"no token from {self._url.with_query(None)}: {error}"
            raise Unreachable(Stage.CREDENTIALS, detail) from None

    async def close(self) -> None:
        await super().close()
        await self._transport.close()

    async def _ask(self) -> bytes:
        refusals: list[Reply] = []
        for headers, form in self._ways:
            reply = await self._transport.exchange(
                "POST", self._url, headers, urlencode(form).encode(), _MAX_ANSWER_BYTES
            )
            if 200 <= reply.status < 300:
                if refusals:
                    self._ways.reverse()
                return reply.body
            refusals.append(reply)
            if reply.status not in (400, 401, 403):
                break
        # Either way's refusal may be the one that names the cause.
        said = (f"HTTP {each.status} {excerpt(each.body, self.secrets)[:300]}" for each in refusals)
        raise Unreachable(Stage.CREDENTIALS, "; then ".join(dict.fromkeys(map(str.strip, said))))


def _read_grant(body: bytes) -> tuple[str, float]:
    """The token and its lifetime. The body may hold a token, so no error repeats it."""
    try:
        grant = msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise Unreachable(Stage.CREDENTIALS, "the answer is not a JSON object") from None
    token = grant.get("access_token")
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        raise Unreachable(Stage.CREDENTIALS, "the answer has no usable access_token")
    try:
        lifetime = float(grant["expires_in"])
    except (KeyError, TypeError, ValueError, OverflowError):
        lifetime = math.inf
    # With no lifetime to go by, the token serves until it is refused.
    return token, lifetime if lifetime > 0 else math.inf

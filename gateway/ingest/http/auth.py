"""Tells who sent a request from its headers alone, and limits how many events a key may send."""

import hashlib
import hmac
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from aiohttp import hdrs

from gateway.config.sections.ingest import ANONYMOUS, ApiKey, Auth
from gateway.ingest.records import Principal
from gateway.ingest.refusal import Reason, Refusal

if TYPE_CHECKING:
    from gateway.ingest.http.tokens import TokenChecker

_ANYONE = Principal(ANONYMOUS)


class Authenticator:
    def __init__(self, auth: Auth, previous: "Authenticator | None" = None) -> None:
        """What `previous` fetched is kept, so that a reload cannot expose a JWKS outage."""
        self._auth = auth
        self._is_open = auth.is_unset
        self._keys = [
            (key.digest, Principal(key.name, key.job_namespaces)) for key in auth.api_keys
        ]
        self._tokens: TokenChecker | None = None
        if auth.jwt:
            from gateway.ingest.http import tokens

            self._tokens = tokens.TokenChecker(auth.jwt, previous._tokens if previous else None)

    async def identify(self, headers: Mapping[str, str]) -> Principal:
        """Raises `Refusal`."""
        header = headers.get(hdrs.AUTHORIZATION)
        if self._is_open or (not header and self._auth.allow_anonymous):
            # Any web page can make a browser post to loopback or an intranet. An Origin that
            # equals the Host proves nothing, since a site can point its own name at this address.
            if hdrs.ORIGIN in headers:
                raise Refusal(
                    Reason.CROSS_ORIGIN,
                    "the request has an Origin header, as one from a web page does, and no key; "
                    "leave the header out, or send one of auth.api_keys as a Bearer token",
                )
            return _ANYONE
        if not header:
            raise _unknown("the Authorization header is missing; send a key as a Bearer token")
        scheme, _, credentials = header.partition(" ")
        if scheme.lower() != "bearer":
            raise _unknown("the Authorization header must be the word Bearer, a space and the key")
        token = credentials.strip().encode(errors="surrogateescape")
        digest = hashlib.sha256(token).digest()
        # Hashes have one length and every key is compared, so the time taken tells nothing.
        matches = [
            principal for known, principal in self._keys if hmac.compare_digest(known, digest)
        ]
        if matches:
            return matches[0]
        if self._tokens and token.count(b".") == 2:
            return await self._tokens.identify(token, digest)
        raise _unknown("the API key is not one of auth.api_keys")

    async def close(self) -> None:
        if self._tokens:
            await self._tokens.keys.close()


def _unknown(detail: str) -> Refusal:
    return Refusal(Reason.UNAUTHENTICATED, detail)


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

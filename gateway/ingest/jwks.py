"""The identity provider's public keys: fetched rarely, and kept through its outages."""

import asyncio
import contextlib
import math
import time
from typing import Any, NamedTuple

import jwt
import msgspec
import structlog

from gateway.clients.client import Client
from gateway.clients.failures import NoAnswer
from gateway.config.sections.clients import Remote
from gateway.config.sections.ingest import Jwt

# Leaves time to store the event and answer within the clients' 5 s.
_FETCH_SECONDS = 2.5
_PAUSE_SECONDS = 3.0
_MAX_BYTES = 1024 * 1024
# The Kubernetes API server serves only the first, and most other providers only the second.
_HEADERS = {"Accept": "application/jwk-set+json, application/json"}

log = structlog.get_logger()


class PublicKey(NamedTuple):
    kid: str | None
    algorithm: str | None
    key: Any


class KeysUnknown(Exception):
    """Whether the provider has such a key cannot be told now."""


class _KeySetJson(msgspec.Struct):
    keys: list[dict[str, Any]]


class KeySet:
    def __init__(self, config: Jwt) -> None:
        self.keys: list[PublicKey] = []
        """Replaced, never changed, so its identity tells whether a verdict is still current."""
        self._config = config
        self._problem: str | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._refresh_at = -math.inf
        self._paused_until = -math.inf

    def keep_fresh(self) -> None:
        """Refresh in the background when that is due; the old keys serve meanwhile."""
        if self._fetching is None and time.monotonic() >= self._refresh_at:
            self._fetching = asyncio.create_task(self._fetch())

    async def find(self, kid: str | None) -> list[PublicKey]:
        """Return the keys with that id, or all if there is no id. Raises `KeysUnknown`."""
        if found := self._matching(kid):
            return found
        # Anyone can make up an id, so ids alone cause at most one fetch in each pause.
        if self._fetching is None and time.monotonic() >= self._paused_until:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._fetching = asyncio.create_task(self._fetch())
        if self._fetching is not None:
            await asyncio.shield(self._fetching)
        found = self._matching(kid)
        if not found and self._problem:
            raise KeysUnknown(self._problem)
        return found

    async def close(self) -> None:
        if fetching := self._fetching:
            fetching.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await fetching

    def _matching(self, kid: str | None) -> list[PublicKey]:
        return [key for key in self.keys if kid is None or key.kid in (kid, None)]

    async def _fetch(self) -> None:
        try:
            self.keys = _signing_keys(await self._download())
        except (NoAnswer, ValueError) as error:
            if self._problem is None:
                log.warning("cannot fetch the JWKS", error=str(error), cached_keys=len(self.keys))
            self._problem = str(error)
            self._refresh_at = self._paused_until = time.monotonic() + _PAUSE_SECONDS
        else:
            if self._problem is not None:
                log.info("fetched the JWKS again", keys=len(self.keys))
            self._problem = None
            self._refresh_at = time.monotonic() + self._config.refresh_seconds
        finally:
            self._fetching = None

    async def _download(self) -> bytes:
        config = self._config
        remote = Remote(
            url=config.jwks_url,
            auth=config.auth,
            tls=config.tls,
            proxy=config.proxy,
            timeout_seconds=_FETCH_SECONDS,
        )
        # Made afresh to see renewed TLS files, and in a thread since reading them is slow.
        client = await asyncio.to_thread(Client, remote, 1)
        try:
            reply = await client.request("GET", remote.url, headers=_HEADERS, max_bytes=_MAX_BYTES)
        finally:
            await client.close()
        if reply.status in (401, 403):
            raise ValueError(f"it answered {reply.status}; auth.jwt.auth gives it a bearer token")
        if reply.status != 200:
            raise ValueError(f"it answered {reply.status}")
        return reply.body


def _signing_keys(body: bytes) -> list[PublicKey]:
    try:
        document = msgspec.json.decode(body, type=_KeySetJson)
    except (ValueError, RecursionError):
        raise ValueError('its answer is no JWKS, which is a JSON object with "keys"') from None
    keys = []
    for entry in document.keys:
        if entry.get("kty") in ("RSA", "EC", "OKP") and entry.get("use", "sig") == "sig":
            # One key of a kind that is not supported must not take the others with it.
            with contextlib.suppress(jwt.PyJWTError, ValueError, TypeError, LookupError):
                keys.append(PublicKey(entry.get("kid"), entry.get("alg"), jwt.PyJWK(entry).key))
    return keys

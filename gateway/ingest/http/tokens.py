"""Checks JWT bearer tokens against the identity provider's public keys, its JWKS.

The keys are fetched rarely, and kept through the provider's outages.
"""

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
from gateway.config.sections.ingest import JWT, Jwt
from gateway.ingest.records import Principal
from gateway.ingest.refusal import Reason, Refusal

# Leaves time to store the event and answer within the clients' 5 s.
_FETCH_SECONDS = 2.5
_PAUSE_SECONDS = 3.0
_MAX_BYTES = 1024 * 1024
# The Kubernetes API server serves only the first, and most other providers only the second.
_HEADERS = {"Accept": "application/jwk-set+json, application/json"}

log = structlog.get_logger()

_ALGORITHMS = (
    *("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    *("ES256", "ES384", "ES512", "EdDSA"),
)
# For a provider whose clock is ahead. Expiry gets none: clients renew tokens minutes early.
_NOT_BEFORE_LEEWAY_SECONDS = 60
_MOST_REMEMBERED = 4096
_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidIssuerError: "has an issuer other than auth.jwt.issuer",
    jwt.InvalidAudienceError: "has an audience other than auth.jwt.audience",
}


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


class _CheckedToken(NamedTuple):
    principal: Principal
    expires_at: float
    keys: list[PublicKey]


class TokenChecker:
    def __init__(self, config: Jwt, previous: "TokenChecker | None") -> None:
        self._config = config
        self.keys: KeySet = KeySet(config)
        if previous and previous._config.jwks_url == config.jwks_url:
            self.keys.keys = previous.keys.keys
        # A job sends one token with every event, and checking it costs more than the event does.
        self._verdicts: dict[bytes, _CheckedToken] = {}

    async def identify(self, token: bytes, digest: bytes) -> Principal:
        """Raises `Refusal`."""
        self.keys.keep_fresh()
        checked = self._verdicts.get(digest)
        if checked is None or checked.keys is not self.keys.keys:
            checked = await self._verify(token)
            if len(self._verdicts) >= _MOST_REMEMBERED:
                self._verdicts.clear()
            self._verdicts[digest] = checked
        if checked.expires_at <= time.time():
            raise _bad_token(_CAUSES[jwt.ExpiredSignatureError])
        return checked.principal

    async def _verify(self, token: bytes) -> _CheckedToken:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise _bad_token("is malformed, and is no API key either") from None
        if (algorithm := header.get("alg")) not in _ALGORITHMS:
            raise _bad_token(f"must be signed with one of {', '.join(_ALGORITHMS)}")
        try:
            keys = await self.keys.find(header.get("kid"))
        except KeysUnknown:
            raise Refusal(
                Reason.JWKS_UNAVAILABLE,
                "the JWT cannot be checked while auth.jwt.jwks_url gives no keys; try again",
            ) from None
        claims = self._claims(token, algorithm, keys)
        principal = Principal(JWT, self._job_namespaces(claims), ascii(claims.get("sub")))
        return _CheckedToken(principal, int(claims["exp"]), self.keys.keys)

    def _claims(self, token: bytes, algorithm: str, keys: list[PublicKey]) -> dict[str, Any]:
        for key in keys:
            if key.algorithm not in (algorithm, None):
                continue
            try:
                return jwt.decode(
                    token,
                    key.key,
                    algorithms=[algorithm],
                    issuer=self._config.issuer,
                    audience=self._config.audience,
                    leeway=_NOT_BEFORE_LEEWAY_SECONDS,
                    options={"require": ["exp"], "verify_sub": False, "verify_jti": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                continue
            except jwt.MissingRequiredClaimError as error:
                raise _bad_token(f"has no {error.claim} claim") from None
            except (jwt.PyJWTError, ValueError, OverflowError) as error:
                raise _bad_token(_CAUSES.get(type(error), "is malformed")) from None
        raise _bad_token("is not signed by a key at auth.jwt.jwks_url")

    def _job_namespaces(self, claims: dict[str, Any]) -> tuple[str, ...]:
        name = self._config.job_namespaces_claim
        if name is None:
            return ("*",)
        value = _claim(claims, name)
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        if not (value and isinstance(value, list) and all(isinstance(g, str) for g in value)):
            raise Refusal(Reason.FORBIDDEN, f"the JWT names no job namespaces in its {name} claim")
        return tuple(value)


def _claim(claims: Any, path: str) -> Any:
    """A dot may part two keys or belong to one, as in kubernetes.io.namespace. Longer keys win."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    for key in sorted((key for key in claims if path.startswith(f"{key}.")), reverse=True):
        if (value := _claim(claims[key], path[len(key) + 1 :])) is not None:
            return value
    return None


def _bad_token(cause: str) -> Refusal:
    return Refusal(Reason.UNAUTHENTICATED, f"the JWT {cause}")

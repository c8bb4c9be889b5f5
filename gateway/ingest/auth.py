"""Tells who sent a request from its headers alone."""

import hashlib
import hmac
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aiohttp import hdrs

from gateway.config.sections.ingest import ANONYMOUS, Auth
from gateway.ingest.principal import Principal
from gateway.ingest.refusal import Reason, Refusal

if TYPE_CHECKING:
    from gateway.ingest.tokens import TokenChecker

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
            from gateway.ingest import tokens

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

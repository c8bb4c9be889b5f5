"""Checks JWT bearer tokens."""

import time
from typing import Any, NamedTuple

import jwt

from gateway.config.sections.ingest import JWT, Jwt
from gateway.ingest.jwks import KeySet, KeysUnknown, PublicKey
from gateway.ingest.principal import Principal
from gateway.ingest.refusal import Reason, Refusal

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

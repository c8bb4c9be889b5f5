"""Bearer tokens from the client credentials grant (RFC 6749, section 4.4)."""

import math
import re
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
from yarl import URL

from gateway.clients.failures import NoAnswer, Stage, Unreachable
from gateway.clients.renewal import Grant, RenewedCredentials, bearer_grant
from gateway.clients.scrubbing import excerpt
from gateway.clients.tls import client_context
from gateway.clients.transport import Reply, Transport
from gateway.config.sections.clients import OAuth2Auth, Remote, basic_credentials, read_proxy

_MAX_ANSWER_BYTES = 256 * 1024
_TOKEN = re.compile(r"[!-~]+")
_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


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

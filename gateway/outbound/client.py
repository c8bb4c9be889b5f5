"""Requests to one configured server, with its credentials, headers and TLS."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping

from multidict import CIMultiDict
from yarl import URL

from gateway.config.outbound import BasicAuth, BearerAuth, OAuth2Auth, Remote
from gateway.outbound.failures import NoAnswer, TimedOut, Unreachable
from gateway.outbound.oauth2 import Tokens, basic_credentials
from gateway.outbound.scrubbing import excerpt
from gateway.outbound.tls import client_context
from gateway.outbound.transport import Reply, Transport

__all__ = ["Client", "NoAnswer", "Reply", "TimedOut", "Unreachable"]


class Client:
    """Holds no resource until its first request. Unusable TLS files raise ValueError."""

    def __init__(
        self, remote: Remote, connections: int, headers: Mapping[str, str] | None = None
    ) -> None:
        """`headers` go with every request, unless the config has others of the same name."""
        configured = {name: value.get_secret_value() for name, value in remote.headers.items()}
        auth = remote.auth
        self._secrets: list[str] = []
        self._tokens: Tokens | None = None
        if isinstance(auth, BearerAuth):
            configured["Authorization"] = f"Bearer {auth.token.get_secret_value()}"
        elif isinstance(auth, BasicAuth):
            password = auth.password.get_secret_value()
            configured["Authorization"] = f"Basic {basic_credentials(auth.username, password)}"
            self._secrets.append(password)
        elif isinstance(auth, OAuth2Auth):
            self._tokens = Tokens(auth, remote.tls, remote.timeout_seconds)
        for value in configured.values():
            # A server may echo "Scheme credentials" without the scheme.
            self._secrets += (value, value.partition(" ")[2])
        constant = CIMultiDict(headers or {})
        constant.update(configured)
        self._transport = Transport(
            connections=connections,
            timeout_seconds=remote.timeout_seconds,
            tls=client_context(remote.tls),
            headers=constant,
        )

    def request(
        self,
        method: str,
        url: str | URL,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        max_bytes: int,
    ) -> Coroutine[None, None, Reply]:
        """Any status is a `Reply`, with its body cut at `max_bytes`.

        Raises `Unreachable` or `TimedOut`, which are both `NoAnswer`.
        """
        if isinstance(url, str):
            url = URL(url)
        exchange = self._transport.exchange
        if self._tokens is None:
            return exchange(method, url, headers, body, max_bytes)
        return _authorized(
            self._tokens,
            lambda token: exchange(method, url, _with_token(headers, token), body, max_bytes),
        )

    def excerpt(self, body: bytes) -> str:
        """The start of what the server said, without our credentials: safe to log and store."""
        return excerpt(body, (*self._secrets, *(self._tokens.secrets if self._tokens else ())))

    async def close(self) -> None:
        await self._transport.close()
        if self._tokens:
            await self._tokens.close()


async def _authorized(tokens: Tokens, send: Callable[[str], Awaitable[Reply]]) -> Reply:
    token = await tokens.current()
    reply = await send(token)
    return reply if reply.status != 401 else await send(await tokens.instead_of(token))


def _with_token(headers: Mapping[str, str] | None, token: str) -> dict[str, str]:
    return {**(headers or {}), "Authorization": f"Bearer {token}"}

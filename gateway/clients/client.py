"""Requests to one configured server, with its credentials, headers, TLS and proxy."""

from collections.abc import Coroutine, Mapping

from multidict import CIMultiDict
from yarl import URL

from gateway.clients.renewal import Grant, RenewedCredentials, Tokens
from gateway.clients.replies import excerpt
from gateway.clients.tls import client_context
from gateway.clients.transport import Reply, Transport
from gateway.config.sections.clients import (
    BasicAuth,
    BearerAuth,
    OAuth2Auth,
    Remote,
    basic_credentials,
    read_proxy,
)


class Client:
    """Holds no resource until its first request. Unusable TLS files raise ValueError."""

    def __init__(
        self,
        remote: Remote,
        connections: int,
        headers: Mapping[str, str] | None = None,
        credentials: RenewedCredentials | None = None,
        patience: int = 1,
    ) -> None:
        """`headers` go with every request, unless the config has others of the same name.

        `credentials` are for a server that takes none of the kinds in `auth`. An answer is
        awaited for `patience` timeouts.
        """
        configured = {name: value.get_secret_value() for name, value in remote.headers.items()}
        auth = remote.auth
        proxy = read_proxy(remote.proxy)
        self._secrets = list(proxy.secrets if proxy else ())
        self._credentials = credentials
        if isinstance(auth, BearerAuth):
            configured["Authorization"] = f"Bearer {auth.token.get_secret_value()}"
        elif isinstance(auth, BasicAuth):
            password = auth.password.get_secret_value()
            configured["Authorization"] = f"Basic {basic_credentials(auth.username, password)}"
            self._secrets.append(password)
        elif isinstance(auth, OAuth2Auth):
            self._credentials = Tokens(auth, remote)
        for value in configured.values():
            # A server may echo "Scheme credentials" without the scheme.
            self._secrets += (value, value.partition(" ")[2])
        constant = CIMultiDict(headers or {})
        constant.update(configured)
        self._transport = Transport(
            connections=connections,
            timeout_seconds=remote.timeout_seconds,
            patience=patience,
            tls=client_context(remote.tls),
            headers=constant,
            proxy=proxy,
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
        if self._credentials is None:
            return self._transport.exchange(method, url, headers, body, max_bytes)
        return self._authorized(self._credentials, method, url, headers or {}, body, max_bytes)

    def excerpt(self, body: bytes) -> str:
        """The start of what the server said, without our credentials: safe to log and store."""
        renewed = self._credentials.secrets if self._credentials else ()
        return excerpt(body, (*self._secrets, *renewed))

    async def close(self) -> None:
        await self._transport.close()
        if self._credentials:
            await self._credentials.close()

    async def _authorized(
        self,
        credentials: RenewedCredentials,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        max_bytes: int,
    ) -> Reply:
        async def send(grant: Grant) -> Reply:
            signed = {**headers, **grant.sign(method, url, headers, body)}
            return await self._transport.exchange(method, url, signed, body, max_bytes)

        reply = await send(grant := await credentials.current())
        if reply.status in credentials.refusals:
            return await send(await credentials.instead_of(grant))
        return reply

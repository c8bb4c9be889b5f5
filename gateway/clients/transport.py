"""The bare HTTP exchange, on aiohttp: no redirects, no cookies, nothing from the environment."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from gateway import __version__
from gateway.clients.failures import Stage, Unreachable, causes, explain, proxy_refusal
from gateway.clients.resolver import ThreadResolver
from gateway.config.sections.clients import Proxy

_BASE_HEADERS = {"User-Agent": f"lineage-gateway/{__version__}", "Accept-Encoding": "identity"}
_IDLE_SECONDS = 15
"""Firewalls forget idle connections without a word, which would look like a hanging server."""
_ONE_WRITE_BYTES = 256 * 1024
"""Larger bodies are written in pieces, so that encrypting one does not stall the event loop."""
_LONGEST_HEADER_BYTES = 64 * 1024


class Reply(Struct, frozen=True, gc=False):
    status: int
    headers: Mapping[str, str]
    body: bytes
    complete: bool = True
    """False when the body was longer than asked for, or broke off."""


class _Progress(Struct):
    """What the connector tells a request about its connection."""

    answer_seconds: float
    deadline: asyncio.Timeout
    needs_new: bool
    reused: bool = False
    socket: asyncio.Transport | None = None


_progress: ContextVar[_Progress] = ContextVar("progress")


may_write: ContextVar[Callable[[], bool] | None] = ContextVar("may_write", default=None)
"""Is asked just before each write of a body, so that a process that was frozen sends nothing."""


class _Body(aiohttp.BytesPayload):
    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self._may_write = may_write.get()
        self.was_stopped = False

    async def write_with_length(self, writer: AbstractStreamWriter, _: int | None) -> None:
        for start in range(0, len(self._value), _ONE_WRITE_BYTES):
            if start:
                await asyncio.sleep(0)
            if self._may_write and not self._may_write():
                self.was_stopped = True
                raise OSError
            await writer.write(self._value[start : start + _ONE_WRITE_BYTES])

    def forget(self) -> None:
        self._value = b""


class _Connector(aiohttp.TCPConnector):
    """aiohttp resends no POST, and has no timeout that begins once the connection is made."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__(
            ssl=tls or True,
            limit=0,
            keepalive_timeout=_IDLE_SECONDS,
            resolver=ThreadResolver(),
            ttl_dns_cache=0,
        )
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **keywords: Any) -> Connection:
        progress = _progress.get()
        progress.socket = None
        while True:
            connection = await super().connect(*arguments, **keywords)
            protocol = connection.protocol
            assert protocol is not None
            progress.reused = protocol in self._used
            if not progress.reused:
                self._used.add(protocol)
            elif progress.needs_new or protocol.should_close:  # the latter: it spoke while idle
                connection.close()
                continue
            now = asyncio.get_running_loop().time()
            progress.deadline.reschedule(now + progress.answer_seconds)
            progress.socket = connection.transport
            progress.needs_new = True  # aiohttp resends a GET by itself
            return connection


class Transport:
    """Holds nothing until its first request, so one that a failed reload discards needs no care."""

    def __init__(
        self,
        *,
        connections: int,
        timeout_seconds: float,
        patience: int = 1,
        tls: ssl.SSLContext | None = None,
        headers: Mapping[str, str] | None = None,
        proxy: Proxy | None = None,
    ) -> None:
        """A connection gets one timeout, and then its answer gets `patience` timeouts."""
        # Not the connector's limit, under which the wait for a turn would use up the timeout.
        self._slots = asyncio.Semaphore(connections)
        self._timeout_seconds = timeout_seconds
        self._answer_seconds = patience * timeout_seconds
        self._tls = tls
        # Not the session's headers, which aiohttp would also show to the proxy in a CONNECT.
        self._headers = CIMultiDict(_BASE_HEADERS)
        self._headers.update(headers or {})
        self._proxy = proxy.url if proxy else None
        self._proxy_headers = proxy.headers if proxy else None
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    async def exchange(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str] | None,
        body: bytes | None,
        max_bytes: int,
    ) -> Reply:
        """Make one request and read at most `max_bytes` of the answer. Raises `NoAnswer`."""
        fields = self._headers.copy()
        fields.update(headers or ())
        if self._proxy_headers and url.scheme == "http":
            fields.update(self._proxy_headers)
        async with self._slots:
            reply = await self._try(method, url, fields, body, max_bytes, needs_new=False)
            reply = reply or await self._try(method, url, fields, body, max_bytes, needs_new=True)
        assert reply is not None
        if reply.status == 407 and self._proxy:
            raise proxy_refusal(url, self._proxy, reply.status)
        return reply

    async def close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=_Connector(self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            max_field_size=_LONGEST_HEADER_BYTES,
        )
        return self._session

    async def _try(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        max_bytes: int,
        *,
        needs_new: bool,
    ) -> Reply | None:
        """None means that the server had given up the connection that was reused."""
        if self._closed:
            raise Unreachable(Stage.CONNECTION, "the client is closed")
        seconds = self._timeout_seconds
        progress = _Progress(self._answer_seconds, asyncio.timeout(seconds), needs_new)
        _progress.set(progress)
        payload = _Body(body) if body else None
        response, received, complete = None, bytearray(), False
        try:
            async with (
                progress.deadline,
                (self._session or self._open()).request(
                    method,
                    url,
                    headers=headers,
                    data=payload or body,
                    allow_redirects=False,
                    proxy=self._proxy,
                    proxy_headers=self._proxy_headers,
                ) as response,
            ):
                while len(received) <= max_bytes and not response.content.at_eof():
                    received += await response.content.read(max_bytes + 1 - len(received))
                complete = len(received) <= max_bytes and not response.content.exception()
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            # aiohttp keeps its errors in objects that their frames refer to. Such a cycle holds
            # the body, and the collector counts objects, not bytes: each retry would keep a copy.
            for cause in causes(error):
                cause.__traceback__ = None
            if payload and payload.was_stopped:
                raise Unreachable(Stage.CONNECTION, "this replica's lease has lapsed") from None
            if response is None:  # otherwise the status stands, whatever follows it
                if progress.reused and isinstance(error, aiohttp.ClientConnectionError):
                    return None
                seconds = self._answer_seconds if progress.socket else seconds
                raise explain(error, url, self._proxy, seconds, bool(progress.socket)) from None
        except asyncio.CancelledError:
            # Closing the session cancels its look-ups, which is not the caller's cancellation.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unreachable(Stage.CONNECTION, "the client is closed") from None
        finally:
            del progress.deadline  # it holds the task, whose context holds `progress`
            if payload:
                payload.forget()
            # A mere close waits until all is sent, which is never if the server does not read.
            if progress.socket and progress.socket.is_closing():
                progress.socket.abort()
        return Reply(response.status, response.headers, bytes(received[:max_bytes]), complete)

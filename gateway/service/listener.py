"""A port that can stop listening and still finish the requests it has begun to read."""

import asyncio
import os
import ssl
from collections.abc import Callable
from typing import Any, cast

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gateway.service import connections
from gateway.service.connections import Connection, close_overdue_connections, handle_chunked

# Bodies are inflated by ingest, with a cap; aiohttp would inflate a bomb whole.
_OPTIONS: dict[str, Any] = {"access_log": None, "auto_decompress": False}


class Listener:
    def __init__(self, app: web.Application, problem: Callable[[], str | None]) -> None:
        """`problem` says why the gateway is not ready, if it is not."""
        self.app = app
        self._problem = problem
        self._open_requests = 0
        self._closing = False
        self._idle = asyncio.Event()
        self._runner: web.AppRunner | None = None
        self._socket: asyncio.Server | None = None
        self._sweeping: asyncio.Task[None] | None = None
        app.router.add_get("/healthz", self._alive)
        app.router.add_get("/readyz", self._ready)
        app.middlewares.insert(0, self._count)

    async def start(self, key: str, host: str, port: int, tls: ssl.SSLContext | None) -> str:
        """Listen, and return the URL. `key` is the config section to blame."""
        self._runner = web.AppRunner(self.app, shutdown_timeout=0.2)
        await self._runner.setup()
        loop, server = asyncio.get_running_loop(), self._runner.server
        assert server is not None
        tls_seconds = connections.HEADER_SECONDS if tls else None
        try:
            self._socket = await loop.create_server(
                lambda: Connection(server, loop=loop, **_OPTIONS),
                host,
                port,
                backlog=1024,
                ssl=tls,
                ssl_handshake_timeout=tls_seconds,
                ssl_shutdown_timeout=tls_seconds,
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OSError(f"{key}: cannot listen on {host} port {port}: {cause}") from error
        port = self._socket.sockets[0].getsockname()[1]
        self._sweeping = asyncio.create_task(close_overdue_connections(server, port))
        address = f"[{host}]" if ":" in host else host
        return f"{'https' if tls else 'http'}://{address}:{port}"

    @property
    def has_started(self) -> bool:
        return self._socket is not None

    async def finish_requests(self) -> None:
        """aiohttp's own shutdown stops reading, which would cut off a body that is half sent."""
        self._closing = True
        if self._socket:
            self._socket.close()
        await asyncio.sleep(0.05)  # for requests on connections that were accepted just now
        while self._open_requests:
            self._idle.clear()
            await self._idle.wait()

    async def close(self) -> None:
        if self._socket:
            self._socket.close()
        if self._sweeping:
            self._sweeping.cancel()
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    @web.middleware
    async def _count(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection, was_posted = cast(Connection, request.protocol), False
        connection.begin_request()
        self._open_requests += 1
        try:
            is_chunked = hdrs.TRANSFER_ENCODING in request.headers
            response = await (handle_chunked(handler, request) if is_chunked else handler(request))
            was_posted = request.method == hdrs.METH_POST and response.status == 200
            if self._closing:
                response.force_close()
            return response
        finally:
            connection.end_request(was_posted=was_posted)
            self._open_requests -= 1
            if self._closing:
                self._idle.set()

    async def _alive(self, _request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _ready(self, _request: web.Request) -> web.Response:
        if problem := self._problem():
            return web.json_response({"error": problem}, status=503, headers={"Retry-After": "1"})
        return web.json_response({"status": "ok"})

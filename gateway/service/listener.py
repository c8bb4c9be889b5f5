"""A port that can stop listening and still finish the requests it has begun to read."""

import asyncio
import os
import ssl
from collections.abc import Callable

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from gateway.service.chunks import handle_chunked


class Listener:
    def __init__(self, app: web.Application, problem: Callable[[], str | None]) -> None:
        """`problem` says why the gateway is not ready, if it is not."""
        self.app = app
        self._problem = problem
        self._open_requests = 0
        self._closing = False
        self._idle = asyncio.Event()
        self._runner: web.AppRunner | None = None
        app.router.add_get("/healthz", self._alive)
        app.router.add_get("/readyz", self._ready)
        app.middlewares.insert(0, self._count)

    async def start(self, key: str, host: str, port: int, tls: ssl.SSLContext | None) -> str:
        """Listen, and return the URL. `key` is the config section to blame."""
        # Bodies are inflated by ingest, with a cap; aiohttp would inflate a bomb whole.
        self._runner = web.AppRunner(
            self.app, access_log=None, auto_decompress=False, shutdown_timeout=0.2
        )
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OSError(f"{key}: cannot listen on {host} port {port}: {cause}") from error
        address = f"[{host}]" if ":" in host else host
        return f"{'https' if tls else 'http'}://{address}:{self._runner.addresses[0][1]}"

    async def finish_requests(self) -> None:
        """aiohttp's own shutdown stops reading, which would cut off a body that is half sent."""
        self._closing = True
        for site in self._runner.sites if self._runner else ():
            await site.stop()
        await asyncio.sleep(0.05)  # for requests on connections that were accepted just now
        while self._open_requests:
            self._idle.clear()
            await self._idle.wait()

    async def close(self) -> None:
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    @web.middleware
    async def _count(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._open_requests += 1
        try:
            is_chunked = hdrs.TRANSFER_ENCODING in request.headers
            response = await (handle_chunked(handler, request) if is_chunked else handler(request))
            if self._closing:
                response.force_close()
            return response
        finally:
            self._open_requests -= 1
            if self._closing:
                self._idle.set()

    async def _alive(self, _request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _ready(self, _request: web.Request) -> web.Response:
        if problem := self._problem():
            return web.json_response({"error": problem}, status=503, headers={"Retry-After": "1"})
        return web.json_response({"status": "ok"})

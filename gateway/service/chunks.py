"""Ends a request whose chunked body breaks after its head has been read.

aiohttp's C parser does not fail such a body. It queues the error as the connection's next request,
and the handler would wait for bytes that can never come. Nothing public shows that queue, so
pyproject.toml caps aiohttp, and tests/service/test_chunks.py fails when aiohttp changes.
"""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

_LOOK_SECONDS = 0.1


async def handle_chunked(handler: Handler, request: web.Request) -> web.StreamResponse:
    """Reading the body raises `RequestPayloadError` if the parser gives up on it."""
    watching = asyncio.create_task(_watch(request))
    try:
        return await handler(request)
    finally:
        watching.cancel()


async def _watch(request: web.Request) -> None:
    body, connection = request.content, request.protocol
    while not body.is_eof():
        # No request can follow an unfinished body, so whatever is queued is the parser's error.
        if connection._messages:
            body.set_exception(web.RequestPayloadError("the body is wrongly chunked"))
            body.feed_eof()
            connection.close()
        await asyncio.sleep(_LOOK_SECONDS)

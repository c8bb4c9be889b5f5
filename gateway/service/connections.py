"""Ends connections that would otherwise wait for ever: for a request, or for a broken body.

aiohttp has one timeout, for idle connections and unfinished headers alike. That one must stay long:
a producer loses the event that it sends just as its idle connection is closed.
"""

import asyncio

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

HEADER_SECONDS = 10
_LOOKS = 10
_CHUNK_LOOK_SECONDS = 0.1

log = structlog.get_logger()


class Connection(web.RequestHandler):
    """Has `HEADER_SECONDS` for each request's head, and may idle once a POST has been taken.

    Anyone can get an answer to a GET, so that must not be enough to keep a connection for long.
    """

    has_asked = False
    _may_idle = False
    _is_handling = False
    _owes_head = True
    # Looks rather than seconds, so that a gateway which was itself held up blames no client.
    _looks = 0
    _unsent_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._owes_head = True
        super().data_received(data)

    def begin_request(self) -> None:
        self.has_asked = self._is_handling = True

    def end_request(self, *, was_posted: bool) -> None:
        self._is_handling = False
        self._may_idle |= was_posted
        self._owes_head = not self._may_idle
        self._looks = 0

    def close_if_overdue(self) -> bool:
        if self._is_handling or not self._owes_head or self.transport is None:
            return False
        unsent = self.transport.get_write_buffer_size()
        is_reading_an_answer = unsent != self._unsent_bytes
        self._unsent_bytes = unsent
        self._looks = 0 if is_reading_an_answer else self._looks + 1
        if self._looks <= _LOOKS:
            return False
        # close() would wait for the peer to read, and to answer TLS's goodbye.
        self.transport.abort()
        return True


async def close_overdue_connections(server: web.Server, port: int) -> None:
    """Runs until cancelled. One look at all of them spares each request a timer."""
    while True:
        await asyncio.sleep(HEADER_SECONDS / _LOOKS)
        unused = 0
        for each in server.connections:
            if isinstance(each, Connection) and each.close_if_overdue():
                unused += not each.has_asked
        if unused:
            log.warning("closed connections that sent no request", count=unused, port=port)


async def handle_chunked(handler: Handler, request: web.Request) -> web.StreamResponse:
    """Reading the body raises `RequestPayloadError` if the parser gives up on it.

    aiohttp's C parser does not fail such a body. It queues the error as the connection's next
    request, and the handler would wait for bytes that can never come. Nothing public shows that
    queue, so pyproject.toml caps aiohttp, and tests/service/test_chunks.py fails when it changes.
    """
    watching = asyncio.create_task(_watch_chunks(request))
    try:
        return await handler(request)
    finally:
        watching.cancel()


async def _watch_chunks(request: web.Request) -> None:
    body, connection = request.content, request.protocol
    while not body.is_eof():
        # No request can follow an unfinished body, so whatever is queued is the parser's error.
        if connection._messages:
            body.set_exception(web.RequestPayloadError("the body is wrongly chunked"))
            body.feed_eof()
            connection.close()
        await asyncio.sleep(_CHUNK_LOOK_SECONDS)

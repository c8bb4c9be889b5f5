"""One HTTP/1.1 connection, which carries one exchange at a time. llhttp parses the answers."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import cast

import httptools
from msgspec import Struct
from multidict import CIMultiDict

# Larger bodies are written in pieces, so that encrypting one does not stall the event loop.
_ONE_WRITE_BYTES = 256 * 1024
_MOST_HEAD_BYTES = 256 * 1024
_FRAMING_HEADERS = ("Content-Length", "Transfer-Encoding")


class NotHttp(Exception):
    pass


class _HeaderReader:
    """A second reading of an answer's head, since hardly any answer's headers are wanted."""

    def __init__(self, head: bytes) -> None:
        self.headers: CIMultiDict[str] = CIMultiDict()
        self._is_done = False
        self._parser = httptools.HttpResponseParser(self)
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._parser.feed_data(head)
        del self._parser

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._is_done:
            self.headers.add(name.decode("latin-1"), value.decode(errors="surrogateescape").strip())

    def on_headers_complete(self) -> None:
        self._is_done = self._is_done or self._parser.get_status_code() >= 200
        if not self._is_done:
            self.headers.clear()  # an interim answer; the real one follows


class Reply(Struct, frozen=True, gc=False):
    status: int
    head: bytes
    """What arrived up to the end of the headers, and maybe a little more."""
    body: bytes
    complete: bool = True
    """False when the body was longer than asked for, or broke off."""

    @property
    def headers(self) -> Mapping[str, str]:
        return _HeaderReader(self.head).headers


class Connection(asyncio.Protocol):
    """Anything unexpected ends the connection, so that no answer can meet the wrong request."""

    _transport: asyncio.Transport

    def __init__(self, timeout_seconds: float) -> None:
        self.usable = True
        self.idle_since = 0.0
        self._timeout_seconds = timeout_seconds
        self._sent_at = 0.0
        self._watchdog: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Reply] | None = None
        self._unsent = memoryview(b"")
        self._may_write = True
        self._status = self._room = 0
        self._head = bytearray()
        self._parts: list[bytes] = []

    def send(self, head: bytes, body: bytes, max_bytes: int) -> asyncio.Future[Reply]:
        """The result raises OSError or `NotHttp` unless a status arrives, whatever follows it."""
        answer = self._answer = self._loop.create_future()
        self._status, self._room = 0, max_bytes
        self._sent_at = monotonic()
        if self._watchdog is None:
            self._watch()
        if not self.usable or self._transport.is_closing():
            self.abort(ConnectionResetError())
        elif len(body) <= _ONE_WRITE_BYTES:
            # Left to the loop's next turn: preparing several events and then writing them all is
            # markedly faster than going back and forth between Python and the kernel.
            self._loop.call_soon(self._write, head + body)
        else:
            self._transport.write(head)
            self._unsent = memoryview(body)
            self._write_more()
        return answer

    def abort(self, error: Exception | None = None) -> None:
        self.usable = False
        self._unsent = memoryview(b"")
        self._transport.abort()
        self._finish(complete=False, error=error)

    def _watch(self) -> None:
        """One timer serves request after request; making one for each would cost more."""
        self._watchdog = None
        if self._answer is not None:
            left = self._sent_at + self._timeout_seconds - monotonic()
            if left > 0:
                self._watchdog = self._loop.call_later(max(left, 0.001), self._watch)
            else:
                self.abort(TimeoutError())

    def _write(self, request: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(request)

    def _write_more(self) -> None:
        if self._unsent and self._may_write and not self._transport.is_closing():
            piece, rest = self._unsent[:_ONE_WRITE_BYTES], self._unsent[_ONE_WRITE_BYTES:]
            self._unsent = rest or memoryview(b"")  # an empty slice would keep the body alive
            self._transport.write(piece)
            self._loop.call_soon(self._write_more)

    def _finish(self, *, complete: bool, error: Exception | None = None) -> None:
        answer, self._answer = self._answer, None
        if answer is not None and not answer.done():
            if self._status:
                body = b"".join(self._parts)
                answer.set_result(Reply(self._status, bytes(self._head), body, complete))
            else:
                answer.set_exception(error or ConnectionResetError())
        self._head, self._parts = bytearray(), []

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._loop.call_soon(self._write_more)

    def data_received(self, data: bytes) -> None:
        if self._answer is not None and not self._status:
            self._head += data
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.abort(NotHttp())
        if not self._status and len(self._head) > _MOST_HEAD_BYTES:
            self.abort(NotHttp())

    def connection_lost(self, exc: Exception | None) -> None:
        self.usable = False
        if self._watchdog:
            self._watchdog.cancel()
        headers = _HeaderReader(bytes(self._head)).headers
        is_framed = any(name in headers for name in _FRAMING_HEADERS)
        self._finish(complete=exc is None and not is_framed, error=exc)

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._answer is None:
            self.abort()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:  # otherwise an interim answer; the real one follows
            self._status = status

    def on_body(self, data: bytes) -> None:
        self._parts.append(data[: max(0, self._room)])
        self._room -= len(data)
        if self._room < 0:
            self.abort()

    def on_message_complete(self) -> None:
        if not self._status:
            return
        self._finish(complete=True)
        self.idle_since = monotonic()
        was_early = self._unsent or self._transport.get_write_buffer_size()
        if was_early or not self._parser.should_keep_alive():
            self.abort()

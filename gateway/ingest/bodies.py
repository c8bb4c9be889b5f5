"""Reads a request's body within the limits, and has it made into records."""

import asyncio
import time
from collections import deque

from aiohttp import HttpVersion11, hdrs, web
from aiohttp.http import HttpProcessingError

from gateway.config.sections.ingest import Server
from gateway.ingest.in_flight import Reservation
from gateway.ingest.inflating import declared_size, inflate
from gateway.ingest.large import LargeBodies
from gateway.ingest.records import IngestResult, RecordMaker, RequestInfo, too_large
from gateway.ingest.refusal import Reason, Refusal
from gateway.workers import LARGE_EVENT_BYTES

_SMALLEST_CHUNK = 4096


async def ingest_body(
    request: web.Request,
    info: RequestInfo,
    maker: RecordMaker,
    reservation: Reservation,
    large: LargeBodies,
) -> IngestResult:
    began = time.monotonic()
    limit = maker.settings.server.max_body_bytes
    declared = request.content_length or 0
    if declared > limit:
        raise too_large(limit)
    # A small body is charged as it arrives, so that idle connections hold nothing.
    if declared > LARGE_EVENT_BYTES:
        await large.wait_for_room(declared, reservation)
    chunks, size = await _read(request, maker.settings.server, reservation)
    if size <= LARGE_EVENT_BYTES:
        wire = b"".join(chunks)
        body = inflate(wire, min(limit, LARGE_EVENT_BYTES)) if info.is_gzip else wire
        if body is not None:
            reservation.grow_to(len(body))
            return maker.make(body, info)
        if limit <= LARGE_EVENT_BYTES:
            raise too_large(limit, " once inflated")
        size = LARGE_EVENT_BYTES + 1
        reservation.grow_to(size)
    if info.is_gzip:
        size = max(size, min(declared_size(chunks[-1]), limit))
    return await large.make(chunks, size, info, maker.settings, began)


async def _read(
    request: web.Request, server: Server, reservation: Reservation
) -> tuple[deque[bytes], int]:
    chunks: deque[bytes] = deque()
    size = 0
    content = request.content
    try:
        if content.is_eof():  # it came with its headers, as most do
            chunks.append(content.read_nowait())
            return chunks, _charge(len(chunks[0]), server, reservation)
        async with asyncio.timeout(server.body_timeout_seconds):
            await _invite_body(request)
            while chunk := await content.readany():
                size = _charge(size + len(chunk), server, reservation)
                # A body that trickles in must not cost an object for each byte.
                if chunks and len(chunks[-1]) < _SMALLEST_CHUNK:
                    chunk = chunks.pop() + chunk
                chunks.append(chunk)
    except TimeoutError:
        raise Refusal(
            Reason.TOO_SLOW,
            "the body did not arrive within server.body_timeout_seconds "
            f"({server.body_timeout_seconds:g})",
        ) from None
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise Refusal(Reason.BAD_REQUEST, "the body was cut off or wrongly chunked") from None
    return chunks, size


def _charge(size: int, server: Server, reservation: Reservation) -> int:
    if size > server.max_body_bytes:
        raise too_large(server.max_body_bytes)
    reservation.grow_to(size)
    return size


async def _invite_body(request: web.Request) -> None:
    expectation = request.headers.get(hdrs.EXPECT, "")
    if expectation.lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        # Otherwise aiohttp takes the real response to have begun.
        request.writer.output_size = 0

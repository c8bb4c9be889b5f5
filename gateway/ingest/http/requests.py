"""Reads a request: what its headers say, and its body within the limits.

Of a refused request it also finds the sender and the job. Both are the sender's own word, so they
are only shown.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable, Container

from aiohttp import HttpVersion11, hdrs, web
from aiohttp.http import HttpProcessingError

from gateway.config.root import TARGET_NAME
from gateway.config.sections.ingest import Server
from gateway.events.codec import GZIP_MAGIC
from gateway.events.model import REPLAY_HEADER, TARGETS_HEADER
from gateway.ingest.http.auth import TokenBucket
from gateway.ingest.large import LargeBodies, Reservation
from gateway.ingest.parsing import declared_size, inflate
from gateway.ingest.records import (
    IngestResult,
    Principal,
    RecordMaker,
    RequestInfo,
    job_in,
    replay_token,
)
from gateway.ingest.refusal import Reason, Refusal, too_large
from gateway.workers import LARGE_EVENT_BYTES

BATCH_PATH = "/api/v1/lineage/batch"

_IS_GZIP = {"": False, "identity": False, "gzip": True, "x-gzip": True}
_SMALLEST_CHUNK = 4096
_LONGEST_USER_AGENT = 80
# A refused request needs no key, so these bound what a stranger can make the gateway read and hold.
_READS_PER_SECOND = 20
_READ_SECONDS = 0.2


def read_request_info(
    request: web.Request, principal: Principal, configured: Container[str]
) -> RequestInfo:
    is_gzip = _IS_GZIP.get(request.headers.get(hdrs.CONTENT_ENCODING, "").strip().lower())
    if is_gzip is None:
        raise Refusal(Reason.UNSUPPORTED_MEDIA, "Content-Encoding must be gzip, or absent")
    replay = replay_token(request.headers.get(REPLAY_HEADER))
    targets = _chosen_targets(request, configured) if TARGETS_HEADER in request.headers else None
    return RequestInfo(principal, replay, request.path == BATCH_PATH, is_gzip, targets)


def _chosen_targets(request: web.Request, configured: Container[str]) -> tuple[str, ...]:
    listed = ",".join(request.headers.getall(TARGETS_HEADER))
    names = sorted({name.strip() for name in listed.split(",")})
    for name in names:
        if not re.fullmatch(TARGET_NAME, name):
            problem = "must be the names of targets, with commas between them"
            raise Refusal(Reason.BAD_REQUEST, f"{TARGETS_HEADER} {problem}")
        if name not in configured:
            raise Refusal(Reason.BAD_REQUEST, f"{TARGETS_HEADER}: there is no target '{name}'")
    return tuple(names)


def says_json(request: web.Request) -> bool:
    media_type = request.headers.get(hdrs.CONTENT_TYPE, "").partition(";")[0]
    return media_type.strip().lower() == "application/json"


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


def describe_sender(request: web.Request, scrub: Callable[[str], str]) -> str:
    address = request.remote or "unknown address"
    agent = scrub(request.headers.get(hdrs.USER_AGENT, ""))[:_LONGEST_USER_AGENT]
    return f"{address} ({agent})" if agent else address


class UnreadBodies:
    """Finds the job of a request that was refused by its headers, if that costs little."""

    def __init__(self) -> None:
        self._reads = TokenBucket(_READS_PER_SECOND)

    async def job(self, request: web.Request, scrub: Callable[[str], str]) -> str | None:
        is_small = (request.content_length or 0) <= LARGE_EVENT_BYTES
        if not (is_small and request.can_read_body and self._reads.has_token()):
            return None
        self._reads.take(1)
        try:
            body = await _small_body(request)
            if body and body.startswith(GZIP_MAGIC):
                body = inflate(body, LARGE_EVENT_BYTES)
        except (OSError, HttpProcessingError, web.RequestPayloadError, Refusal):
            return None
        return job_in(body, scrub) if body else None


async def _small_body(request: web.Request) -> bytes | None:
    """Raises TimeoutError, which is an OSError."""
    body = bytearray()
    async with asyncio.timeout(_READ_SECONDS):
        while chunk := await request.content.readany():
            body += chunk
            if len(body) > LARGE_EVENT_BYTES:
                return None
    return bytes(body)

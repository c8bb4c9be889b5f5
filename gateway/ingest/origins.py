"""Who sent a refused request, and about which job. Both are the sender's word, so only shown."""

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from gateway.events.codec import GZIP_MAGIC
from gateway.ingest.inflating import inflate
from gateway.ingest.rate_limits import TokenBucket
from gateway.ingest.refusal import Refusal
from gateway.workers import LARGE_EVENT_BYTES

_LONGEST_USER_AGENT = 80
# These need no key, so together they bound what a stranger can make the gateway read and hold.
_READS_PER_SECOND = 20
_READ_SECONDS = 0.2


class _Job(msgspec.Struct):
    name: str


class _AboutJob(msgspec.Struct):
    job: _Job


class _Batch(msgspec.Struct, array_like=True):
    """Unlike a list, it skips the other events, however many there are."""

    first: _AboutJob


def describe_sender(request: web.Request, scrub: Callable[[str], str]) -> str:
    address = request.remote or "unknown address"
    agent = scrub(request.headers.get(hdrs.USER_AGENT, ""))[:_LONGEST_USER_AGENT]
    return f"{address} ({agent})" if agent else address


def job_in(body: bytes, scrub: Callable[[str], str]) -> str | None:
    """The job of an event, or of a batch's first. All else is skipped, not decoded."""
    try:
        if body[:64].lstrip().startswith(b"["):
            event = msgspec.json.decode(body, type=_Batch).first
        else:
            event = msgspec.json.decode(body, type=_AboutJob)
    except (ValueError, RecursionError):
        return None
    return scrub(event.job.name) or None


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

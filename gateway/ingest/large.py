"""Large bodies become records in a helper process, one at a time, so the loop never stalls."""

import asyncio
import random
import time
from collections import deque
from functools import lru_cache

from gateway.ingest.in_flight import Reservation
from gateway.ingest.inflating import inflate
from gateway.ingest.records import IngestResult, IngestSettings, RecordMaker, RequestInfo, too_large
from gateway.ingest.refusal import Reason, Refusal
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied

# Clients give up after 5 s, and the Java client does not try again after a timeout.
_ANSWER_SECONDS = 3.5
_LONGEST_WAIT_SECONDS = 2.0
_POLL_SECONDS = 0.1
# Each holds a socket's read buffer, which no limit counts.
_MOST_WAITING = 64
_FIRST_SECONDS_PER_BYTE = 40e-9
# Pickling holds the interpreter lock, so a body crosses in pieces.
_PIECE_BYTES = 1024 * 1024


class LargeBodies:
    """Refuses in good time what it could not answer in time, but never while it is idle."""

    def __init__(self) -> None:
        self._worker = Worker(niceness=4)
        self._turn = asyncio.Lock()
        self._waiting_bytes = 0
        self._waiting_for_room = 0
        self._seconds_per_byte = _FIRST_SECONDS_PER_BYTE

    async def wait_for_room(self, size: int, reservation: Reservation) -> None:
        """Reserve a body's bytes before reading any, or refuse it after a short, uneven wait.

        A refused body is still read, so that its sender sees the answer. Without the wait, a crowd
        that retries every second would take the processor from the events that are let in.
        """
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS * random.uniform(0.5, 1)
        self._waiting_for_room += 1
        try:
            while True:
                try:
                    self._check_time(size)
                    reservation.grow_to(size)
                    return
                except Refusal:
                    if time.monotonic() >= deadline or self._waiting_for_room > _MOST_WAITING:
                        raise
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._waiting_for_room -= 1

    def _check_time(self, size: int) -> None:
        expected_seconds = (self._waiting_bytes + size) * self._seconds_per_byte
        if self._waiting_bytes and expected_seconds > _ANSWER_SECONDS:
            raise _busy()

    async def make(
        self,
        chunks: deque[bytes],
        size: int,
        info: RequestInfo,
        settings: IngestSettings,
        began: float,
    ) -> IngestResult:
        """Consume the chunks. `size` is the inflated size expected; `began` is monotonic.

        Raises `Refusal`, `WorkerDied`, or whatever else failed in the process or in starting it.
        """
        self._check_time(size)
        self._waiting_bytes += size
        try:
            await self._take_turn(began + _ANSWER_SECONDS - size * self._seconds_per_byte)
            try:
                return await self._work(chunks, info, settings)
            finally:
                self._turn.release()
        finally:
            self._waiting_bytes -= size

    def close(self) -> None:
        self._worker.close()

    async def _take_turn(self, deadline: float) -> None:
        try:
            # A free lock is taken without yielding, so even a deadline in the past lets it be.
            async with asyncio.timeout(deadline - time.monotonic()):
                await self._turn.acquire()
        except TimeoutError:
            raise _busy() from None

    async def _work(
        self, chunks: deque[bytes], info: RequestInfo, settings: IngestSettings
    ) -> IngestResult:
        sent = 0
        while len(piece := _next_piece(chunks)) and chunks:
            await self._worker.run(_collect, sent, piece)
            sent += len(piece)
        result, seconds_per_byte = await self._worker.run(_finish, sent, piece, info, settings)
        self._seconds_per_byte += (seconds_per_byte - self._seconds_per_byte) / 4
        return result


def _busy() -> Refusal:
    return Refusal(Reason.OVERLOADED, "other large events are ahead of this one; try again")


def _next_piece(chunks: deque[bytes]) -> bytes:
    taken = []
    size = 0
    while chunks and size < _PIECE_BYTES:
        taken.append(chunks.popleft())
        size += len(taken[-1])
    return b"".join(taken)


# The rest runs in the helper process.

_collected = bytearray()
_maker = lru_cache(maxsize=1)(RecordMaker)


def _collect(offset: int, piece: bytes) -> None:
    if offset > len(_collected):
        raise WorkerDied("the process that handles large events was replaced")
    # Writing from the offset on also discards what an abandoned request left behind.
    _collected[offset:] = piece


def _finish(
    offset: int, piece: bytes, info: RequestInfo, settings: IngestSettings
) -> tuple[IngestResult, float]:
    """Return the records, and the seconds that each byte took."""
    maker = _maker(settings)
    began = time.monotonic()
    _collect(offset, piece)
    body = bytes(_collected)
    _collected.clear()
    if info.is_gzip:
        limit = settings.server.max_body_bytes
        if (inflated := inflate(body, limit)) is None:
            raise too_large(limit, " once inflated")
        body = inflated
    result = maker.make(body, info)
    return result, (time.monotonic() - began) / max(len(body), LARGE_EVENT_BYTES)

"""Keeps large bodies from stalling the loop or starving the small ones.

They become records in a helper process, one at a time, and get only a part of the bytes that
unanswered requests may hold.
"""

import asyncio
import random
import time
from collections import deque
from functools import lru_cache
from typing import Self

from gateway.ingest.parsing import inflate
from gateway.ingest.records import IngestResult, IngestSettings, RecordMaker, RequestInfo
from gateway.ingest.refusal import Reason, Refusal, too_large
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied

# Clients give up after 5 s, and the Java client does not try again after a timeout.
_ANSWER_SECONDS = 3.5
_LONGEST_WAIT_SECONDS = 2.0
_POLL_SECONDS = 0.1
# Each holds a socket's read buffer, which no limit counts.
_MOST_WAITING = 64
_FIRST_SECONDS_PER_BYTE = 40e-9
# Pickling holds the interpreter lock, so a body crosses in pieces.
PIECE_BYTES = 1024 * 1024


class InFlightBytes:
    """Large bodies together may hold three quarters of the limit, small ones all of it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self.held_by_large = 0


class Reservation:
    """One request's share, given back when the `with` block ends."""

    def __init__(self, in_flight: InFlightBytes) -> None:
        self._in_flight = in_flight
        self._size = 0
        self._large_size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._in_flight.held -= self._size
        self._in_flight.held_by_large -= self._large_size

    def grow_to(self, size: int) -> None:
        if size <= self._size:
            return
        in_flight = self._in_flight
        large_size = size if size > LARGE_EVENT_BYTES else 0
        held = in_flight.held + size - self._size
        held_by_large = in_flight.held_by_large + large_size - self._large_size
        if held > in_flight.limit or (large_size and held_by_large > in_flight.limit * 3 // 4):
            raise Refusal(
                Reason.OVERLOADED,
                f"other requests fill server.max_in_flight_bytes ({in_flight.limit}); try again",
            )
        in_flight.held, in_flight.held_by_large = held, held_by_large
        self._size, self._large_size = size, large_size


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
    while chunks and size < PIECE_BYTES:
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

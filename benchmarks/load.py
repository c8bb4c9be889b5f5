"""Producers, on bare sockets so that they take little of the CPU from what they measure."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import uvloop

from benchmarks.events import JOBS

KEY = "the-benchmark-has-this-key"
_CLIENTS = 32
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def request(body: bytes) -> bytes:
    head = (
        f"POST /api/v1/lineage HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def saturate(streams: Mapping[int, Iterator[bytes]], count: int) -> None:
    """Post each port's events from 32 clients in all, each as soon as it has its last answer."""
    ports, turns, jobs = list(streams), iter(range(count)), _job_locks(streams)

    async def client(port: int) -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for _ in turns:
            message = request(next(streams[port]))
            async with next(jobs[port]):
                await _post(connection, message)
        connection[1].close()

    async def clients() -> None:
        await asyncio.gather(*(client(ports[n % len(ports)]) for n in range(_CLIENTS)))

    uvloop.run(clients())


def pace(streams: Mapping[int, Iterator[bytes]], count: int, rate: float) -> list[float]:
    """Post at a steady rate, and return each one's time in ms from when it was due."""
    ports, jobs = list(streams), _job_locks(streams)
    requests = [request(next(streams[ports[n % len(ports)]])) for n in range(count)]

    async def timed(port: int, idle: list[_Connection], message: bytes) -> float:
        began = time.perf_counter()
        async with next(jobs[port]):
            connection = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            await _post(connection, message)
        idle.append(connection)
        return (time.perf_counter() - began) * 1000

    async def run() -> list[float]:
        pools: list[list[_Connection]] = [[] for _ in ports]
        start, tasks = time.perf_counter(), []
        for n, message in enumerate(requests):
            await asyncio.sleep(max(0, start + n / rate - time.perf_counter()))
            turn = n % len(ports)
            tasks.append(asyncio.create_task(timed(ports[turn], pools[turn], message)))
        times = await asyncio.gather(*tasks)
        for _, writer in (connection for pool in pools for connection in pool):
            writer.close()
        return times

    return uvloop.run(run())


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def _job_locks(streams: Mapping[int, object]) -> dict[int, Iterator[asyncio.Lock]]:
    """A job waits for its last answer, as real ones do: a START after its end would be skipped."""
    return {port: cycle([asyncio.Lock() for _ in range(JOBS)]) for port in streams}


async def _post(connection: _Connection, message: bytes) -> None:
    reader, writer = connection
    writer.write(message)
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    body = await reader.readexactly(int(length[1]) if length else 0)
    if not head.startswith(b"HTTP/1.1 20"):
        raise RuntimeError(f"an event was refused: {head[:12]!r} {body!r}")

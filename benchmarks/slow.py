"""Whether all of `concurrency` is put to use on a backend that takes 50 ms."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import chain, islice

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from benchmarks import events, subjects
from benchmarks.backlog import Settings, preload
from benchmarks.bench import Bench
from benchmarks.report import table
from tests.support.ports import free_port
from tests.support.postgres import Postgres

DELAY = 0.05
_EVENTS_PER_JOB = 200
_COUNTED_SECONDS = 6


def run(bench: Bench) -> None:
    flood = bench.backlog // 10
    # What is pending, the target's concurrency, and how many events can be under way at once.
    cases = {
        "200 unrelated jobs": (islice(events.stream(), 4000), 8, 8),
        "200 unrelated jobs, concurrency 32": (islice(events.stream(), 10_000), 32, 32),
        f"7 jobs behind {flood:,} events of another": (_behind_flood(flood, 7), 8, 8),
        "one chain through 200 jobs": (islice(events.stream(shared_table=True), 4000), 8, 1),
    }
    rows = []
    for name, (bodies, concurrency, at_once) in cases.items():
        rate = _rate(bench, concurrency, bodies)
        rows.append([name, rate, share := rate / (at_once / DELAY)])
        bench.scorecard.judge(f"Share of {at_once} / 50 ms: {name}", [share], 0.85, 0.95)
    with Postgres(fsync="on") as server:
        rate = _rate(bench, 8, islice(events.stream(shared_table=True), 4000), server.buffer())
    rows.append(["the same chain on PostgreSQL", rate, rate * DELAY])
    table("A backend that takes 50 ms", ["Pending", "events/s", "Share"], rows)


def _behind_flood(flood: int, jobs: int) -> Iterator[bytes]:
    return chain(
        islice(events.stream(1, "flood"), flood),
        islice(events.stream(jobs), jobs * _EVENTS_PER_JOB),
    )


def _rate(
    bench: Bench, concurrency: int, bodies: Iterator[bytes], buffer: Settings | None = None
) -> float:
    port, path = free_port(), bench.directory / "slow"
    target = {"type": "marquez", "url": f"http://127.0.0.1:{port}", "concurrency": concurrency}
    targets = {"slow": target | {"retry": {"max_seconds": 0.5}}}
    buffer = buffer or {"path": str(path)}
    preload(buffer, targets, bodies)
    with subjects.gateway(bench.directory, targets, buffer):
        rate = uvloop.run(_serve_slowly(port))
    shutil.rmtree(path, ignore_errors=True)
    return rate


async def _serve_slowly(port: int) -> float:
    answered = 0

    async def receive(request: web.Request) -> web.Response:
        nonlocal answered
        await request.read()
        await asyncio.sleep(DELAY)
        answered += 1
        return web.Response(status=201)

    async with serving(receive, port):
        await asyncio.sleep(1.5)
        before, began = answered, time.monotonic()
        await asyncio.sleep(_COUNTED_SECONDS)
        return (answered - before) / (time.monotonic() - began)


@asynccontextmanager
async def serving(receive: Handler, port: int) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_post("/api/v1/lineage", receive)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield
    finally:
        await runner.cleanup()

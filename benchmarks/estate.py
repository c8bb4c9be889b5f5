"""2,000 jobs, of which 70% read one of three dimension tables, before a backend of 50 ms."""

import asyncio
import json
import shutil
import time
import uuid
from collections.abc import Iterator
from itertools import islice

import uvloop
from aiohttp import web

from benchmarks import events, subjects
from benchmarks.backlog import preload
from benchmarks.bench import Bench
from benchmarks.report import ratios, spread, table
from benchmarks.slow import DELAY, serving
from tests.support.ports import free_port

_JOBS, _DIMENSIONS, _ROUNDS, _ROUNDS_PER_LOAD = 2000, 3, 40, 10
_CONCURRENCY = 8
_FIRST_SECONDS = 30
_TURNS, _TURN_SECONDS = 9, 5


def run(bench: Bench) -> None:
    port, path = free_port(), bench.directory / "estate"
    target = {"type": "marquez", "url": f"http://127.0.0.1:{port}"}
    targets, buffer = {"slow": target | {"retry": {"max_seconds": 0.5}}}, {"path": str(path)}
    preload(buffer, targets, _bodies())
    with subjects.gateway(bench.directory, targets, buffer) as server:
        at_first, well, troubled, sent, seconds = uvloop.run(_measure(server, port))
    shutil.rmtree(path)
    allowed = _CONCURRENCY / DELAY
    rows = [
        ["Drain after a start, while the backlog is being ordered, events/s", at_first],
        ["Drain from then on, events/s", spread(well)],
        ["The other jobs while one reader fails, events/s", spread(troubled)],
        ["Events sent by a replay of one job", sent],
        ["Planning that replay, s", seconds],
    ]
    table("An estate of 2,000 jobs", ["Measure", ""], rows)
    bench.scorecard.judge(
        "Share of 8 / 50 ms: the estate", [each / allowed for each in well], 0.9, 0.95
    )
    bench.scorecard.judge(
        "The estate with a bad reader, to without", ratios(troubled, well), 0.97, 0.99
    )
    bench.scorecard.judge("Events sent by a replay of one job", [sent], 99, 90)


def _bodies() -> Iterator[bytes]:
    """Each job has a run in every round, and the dimension tables are written in every tenth."""
    runs = events.stream(_JOBS)
    for round_number in range(_ROUNDS):
        for dimension in range(_DIMENSIONS) if round_number % _ROUNDS_PER_LOAD == 0 else ():
            yield _load(dimension)
        for index, body in enumerate(islice(runs, 2 * _JOBS)):
            if (job := index % _JOBS) % 10 < 7:
                body = body.replace(b"revenue_%d_orders" % job, b"dim_%d" % (job % _DIMENSIONS))
            yield body


def _load(dimension: int) -> bytes:
    body = next(events.stream(1, "load")).replace(b"load_0_orders", b"dim_%d" % dimension)
    event = json.loads(body.replace(b"load_0", b"load_%d" % dimension))
    written, read = event["inputs"]
    run = {"runId": str(uuid.uuid4())}
    return events.compact(
        event | {"eventType": "COMPLETE", "run": run, "inputs": [read], "outputs": [written]}
    )


async def _measure(
    server: subjects.Server, port: int
) -> tuple[float, list[float], list[float], int, float]:
    taken, delay, wants_bad, bad = 0, DELAY, False, ""

    async def receive(request: web.Request) -> web.Response:
        nonlocal taken, bad
        body = await request.read()
        if wants_bad and not bad and b"dim_" in body:
            bad = json.loads(body)["job"]["name"]
        is_bad = wants_bad and bad and f'"{bad}"'.encode() in body
        await asyncio.sleep(delay)
        if is_bad:
            return web.Response(status=500)
        taken += 1
        return web.Response(status=201)

    async def rate(seconds: float) -> float:
        before, began = taken, time.monotonic()
        await asyncio.sleep(seconds)
        return (taken - before) / (time.monotonic() - began)

    async def ask(*arguments: str) -> dict:
        return json.loads(await asyncio.to_thread(server.command, *arguments, "--json"))

    async def drained() -> None:
        while (await ask("status"))["targets"]["slow"]["pending"]:
            await asyncio.sleep(2)

    async with serving(receive, port):
        at_first, well, troubled = await rate(_FIRST_SECONDS), [], []
        # In short turns, since the backlog is read in bursts that would count against one side.
        for _ in range(_TURNS):
            well.append(await rate(_TURN_SECONDS))
            wants_bad, bad = True, ""
            troubled.append(await rate(_TURN_SECONDS))
            wants_bad = False
            assert bad
        delay = 0
        await drained()
        before, began = taken, time.monotonic()
        assert "changes" not in await ask("replay", "--target", "slow", "--job", bad)
        seconds = time.monotonic() - began
        await drained()
    return at_first, well, troubled, taken - before, seconds

"""Long backlogs: the memory they take, how fast they drain, and finding a run in them."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import events, load, subjects
from benchmarks.backends import Backends
from benchmarks.bench import Bench
from benchmarks.processes import peak_mb, wait_for
from benchmarks.report import table
from gateway.buffer.admin import EventQuery
from gateway.buffer.protocol import Record
from gateway.config.root import Config
from gateway.events.codec import decode
from gateway.events.footprint import footprint_of
from gateway.events.model import summarize
from gateway.events.packing import pack
from tests.buffer.support import open_delivering
from tests.support.ports import free_port

Settings = dict[str, Any]

_LIVE_EVENTS = 2000
_RATE = 400
_MOST_TURNS = 25
_SHORTEST_TURN = 4000


def record(body: bytes) -> Record:
    event = decode(body)
    digest = hash(body).to_bytes(16, signed=True)
    return Record(
        summarize(event), pack(body), len(body), "spark", digest, None, footprint_of(event)
    )


def preload(buffer: Settings, targets: dict[str, Any], bodies: Iterator[bytes]) -> None:
    """Store events through the buffer's own interface, which is quicker than posting them."""

    async def append_all() -> None:
        config = Config.model_validate(subjects.gateway_config(buffer, targets))
        opened = await open_delivering(config)
        while batch := [record(body) for body in islice(bodies, 2000)]:
            await opened.append(batch)
            await opened.admin.search(EventQuery(), 1)  # waits until PostgreSQL's inbox is empty
        await opened.close()

    asyncio.run(append_all())


class _Backlog:
    """Marquez was down while events piled up and some more were posted; now it is back."""

    def __init__(self, bench: Bench, size: int, buffer: Settings, stack: ExitStack) -> None:
        self.size = size
        self.buffer = buffer
        self._marquez = Backends(bench.directory / f"backend-{free_port()}")
        # With so long a timeout, a lease outlasts the turns for which its holder is frozen.
        settings = {"retry": {"max_seconds": 0.5}, "timeout_seconds": 3600}
        late = {"marquez": self._marquez.targets(**settings)["marquez"]}
        bodies = events.stream()
        first = next(bodies)
        self._first_run = decode(first)["run"]["runId"]
        preload(buffer, late, chain([first], islice(bodies, size - _LIVE_EVENTS - 1)))
        targets, began = bench.backends.targets() | late, time.monotonic()
        self._server = stack.enter_context(subjects.gateway(bench.directory, targets, buffer))
        self.figures = {"Start s": time.monotonic() - began}
        load.pace({self._server.port: bodies}, _LIVE_EVENTS, _RATE)
        stack.enter_context(self._marquez.up())
        wait_for(self._delivered)  # the clock starts once the target is out of its backoff
        os.kill(self._server.pid, signal.SIGSTOP)
        stack.callback(os.kill, self._server.pid, signal.SIGCONT)
        self._early, self._seconds = self._delivered(), 0.0

    def drain_to(self, events: int) -> float:
        """Let the gateway run until that many are delivered, and return its rate meanwhile."""
        pid, before, began = self._server.pid, self._delivered(), time.monotonic()
        os.kill(pid, signal.SIGCONT)
        wait_for(lambda: self._delivered() >= events, seconds=600)
        os.kill(pid, signal.SIGSTOP)
        seconds = time.monotonic() - began
        self._seconds += seconds
        return (self._delivered() - before) / seconds

    def sum_up(self) -> None:
        self.figures["Drain events/s"] = (self._delivered() - self._early) / self._seconds
        os.kill(self._server.pid, signal.SIGCONT)
        self.figures["trace s"] = _trace_seconds(self._server, self._first_run)
        self.figures["Peak RSS MB"] = peak_mb(self._server.pid)

    def _delivered(self) -> int:
        return max(self._marquez.counts())


def run(bench: Bench) -> None:
    compare(
        bench,
        "SQLite",
        lambda size: {"path": str(bench.directory / f"backlog-{size}")},
        lambda buffer: Path(buffer["path"], "buffer.db").stat().st_size,
    )


def compare(
    bench: Bench,
    database: str,
    new_buffer: Callable[[int], Settings],
    disk_bytes: Callable[[Settings], int],
) -> None:
    with bench.backends.up(), ExitStack() as stack:
        with subjects.gateway(bench.directory, bench.backends.targets(), new_buffer(0)) as server:
            with bench.backends.expecting(_LIVE_EVENTS):
                load.pace({server.port: events.stream()}, _LIVE_EVENTS, _RATE)
            without = peak_mb(server.pid)
        sizes = bench.backlog, bench.backlog // 10
        both = long, short = [_Backlog(bench, size, new_buffer(size), stack) for size in sizes]
        # Each delivers as many as the short one has: in turns, the other one frozen, as the
        # machine's speed drifts.
        turns = max(1, min(_MOST_TURNS, short.size // _SHORTEST_TURN))
        goals = (short.size * (turn + 1) // turns for turn in range(turns))
        rates = [[each.drain_to(goal) for each in both] for goal in goals]
        for each in (short, long):
            each.sum_up()
            each.figures["Disk MB"] = disk_bytes(each.buffer) / 1e6
    table(
        f"{database}: a backlog at one target of three (with none: {without:.0f} MB)",
        ["Events", *long.figures],
        [[f"{each.size:,}", *each.figures.values()] for each in (short, long)],
    )
    peak = long.figures["Peak RSS MB"]
    name = f"{database} backlog of {bench.backlog:,}"
    bench.scorecard.judge(f"Memory, {name} / none", [peak / without], 1.3, 1.1)
    by_turn = [of_long / of_short for of_long, of_short in rates]
    bench.scorecard.judge(f"Drain rate, {name} / a tenth of it", by_turn, 0.8, 1.0)


def _trace_seconds(server: subjects.Server, run_id: str) -> float:
    """The whole command, Python's start included."""
    times = []
    for _ in range(3):
        began = time.monotonic()
        if b"delivered" not in server.command("trace", run_id):
            raise RuntimeError("trace did not find the first run")
        times.append(time.monotonic() - began)
    return median(times)

"""What an event costs once a best-effort target that is down has reached `max_backlog_bytes`."""

import json
import time
from contextlib import ExitStack
from itertools import islice

from benchmarks import events, load, subjects
from benchmarks.backlog import preload
from benchmarks.bench import Bench
from benchmarks.processes import cpu_seconds
from benchmarks.report import ratios
from tests.support.ports import free_port

_EVENTS_PER_TURN = 2000


def run(bench: Bench) -> None:
    pending = bench.backlog // 20
    down = {"type": "marquez", "url": f"http://127.0.0.1:{free_port()}"}
    with ExitStack() as stack:

        def start(name: str, **settings: int) -> subjects.Server:
            buffer = {"path": str(bench.directory / name)}
            preload(buffer, {"down": down}, islice(events.stream(), pending))
            targets = {"down": down | settings}
            return stack.enter_context(subjects.gateway(bench.directory, targets, buffer))

        unlimited = start("unlimited")
        status = json.loads(unlimited.command("status", "--json"))
        limited = start("limited", max_backlog_bytes=status["targets"]["down"]["pending_bytes"])
        turns = [[*map(_cpu_seconds, (limited, unlimited))] for _ in range(1 + 2 * bench.rounds)]
    measure = f"CPU per event with {pending:,} pending, at max_backlog_bytes / without it"
    bench.scorecard.judge(measure, ratios(*zip(*turns[1:], strict=True)), 1.5, 1.1)


def _cpu_seconds(server: subjects.Server) -> float:
    before = cpu_seconds(server.pid)
    load.saturate({server.port: events.stream()}, _EVENTS_PER_TURN)
    time.sleep(0.5)  # the last trim belongs to these events
    return cpu_seconds(server.pid) - before

"""CPU per event and time to the 200: the gateway beside its peers.

A shared machine's speed drifts within seconds. So all subjects stay up and take short turns in
shuffled order, and ratios are taken within a round.
"""

import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from statistics import median

from benchmarks import composite, events, load, subjects
from benchmarks.backends import Backends
from benchmarks.bench import Bench
from benchmarks.processes import cpu_seconds, resident_mb
from benchmarks.report import ratios, table

Figures = dict[str, float]
COLUMNS = ("CPU ms/event", "events/s", "p50 ms", "p99 ms", "CPU ms/event at 200/s", "RSS MB")

# Ten seconds, so that every turn has whole checkpoints in it.
_PACED = 2000
_RATE = 200


class Servers:
    """A subject that events are posted to, `count` of them in each turn at full speed."""

    def __init__(
        self,
        servers: Sequence[subjects.Server],
        backends: Backends,
        count: int,
        database_pid: int | None = None,
        jobs: int = events.JOBS,
    ) -> None:
        self._database_pid = database_pid
        self._pids = [server.pid for server in servers]
        self._backends = backends
        self._count = count
        # Each has jobs of its own, or a run's COMPLETE could pass its START on a quicker replica.
        self._streams = {s.port: events.stream(jobs, f"revenue{n}") for n, s in enumerate(servers)}

    def saturate(self) -> Figures:
        before, database_before, began = self._cpu_ms(), self._database_ms(), time.monotonic()
        with self._backends.expecting(self._count):
            load.saturate(self._streams, self._count)
            accepted = self._count / (time.monotonic() - began)
        rate = self._count / (time.monotonic() - began)
        time.sleep(1.1)  # work that was put off, such as a checkpoint, belongs to these events
        return {
            "CPU ms/event": (self._cpu_ms() - before) / self._count,
            "Server's CPU": (self._database_ms() - database_before) / self._count,
            "accepted/s": accepted,
            "events/s": rate,
        }

    def pace(self) -> Figures:
        before = self._cpu_ms()
        with self._backends.expecting(_PACED):
            times = load.pace(self._streams, _PACED, _RATE)
        return {
            "p50 ms": load.percentile(times, 0.5),
            "p99 ms": load.percentile(times, 0.99),
            "CPU ms/event at 200/s": (self._cpu_ms() - before) / _PACED,
            "RSS MB": sum(map(resident_mb, self._pids)),
        }

    def _database_ms(self) -> float:
        return cpu_seconds(self._database_pid) * 1000 if self._database_pid else 0.0

    def _cpu_ms(self) -> float:
        return sum(map(cpu_seconds, self._pids)) * 1000


class Composite:
    """Runs inside the producer, so there is no answer to time."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    def saturate(self, count: int = 250) -> Figures:
        command = [sys.executable, "-m", "benchmarks.composite", str(count), *self._backends.urls]
        with self._backends.expecting(composite.WARM_UP + count):
            cpu, wall = map(float, subprocess.check_output(command).split())
        return {"CPU ms/event": cpu * 1000 / count, "events/s": count / wall}

    def pace(self) -> Figures:
        return {}


def in_rounds(
    title: str,
    rounds: int,
    rivals: Mapping[str, Servers | Composite],
    columns: Sequence[str] = COLUMNS,
) -> dict[str, dict[str, list[float]]]:
    results: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in rivals}
    shuffler = random.Random(0)
    for rival in rivals.values():
        rival.saturate()  # warms it up
    for turn in ["saturate"] * 2 * rounds + ["pace"] * rounds:
        for name in shuffler.sample(list(rivals), len(rivals)):
            for column, value in getattr(rivals[name], turn)().items():
                results[name][column].append(value)
    rows = [
        [name, *(median(figures[column]) if figures[column] else "-" for column in columns)]
        for name, figures in results.items()
    ]
    table(f"{title} (medians of {rounds} rounds)", ["Subject", *columns], rows)
    return results


def run(bench: Bench) -> None:
    directory, backends = bench.directory, bench.backends
    with backends.up(), ExitStack() as stack:
        gateway = stack.enter_context(subjects.gateway(directory, backends.targets()))
        plain = stack.enter_context(subjects.gateway(directory, backends.plain_targets()))
        relay = stack.enter_context(subjects.relay(directory, backends))
        mirror = stack.enter_context(subjects.mirror(directory, backends))
        rivals: dict[str, Servers | Composite] = {
            "gateway": Servers([gateway], backends, 2000),
            "gateway, plain targets": Servers([plain], backends, 2000),
            "relay": Servers([relay], backends, 3000),
            "composite": Composite(backends),
            "nginx mirror": Servers([mirror], backends, 15_000),
        }
        results = in_rounds("Peers", bench.rounds, rivals)

    def against(above: str, below: str, column: str = "CPU ms/event") -> list[float]:
        return ratios(results[above][column], results[below][column])

    judge, note = bench.scorecard.judge, bench.scorecard.note
    judge("CPU per event, gateway / relay", against("gateway", "relay"), 3.0, 2.5)
    note("CPU per event, with plain targets / relay", against("gateway, plain targets", "relay"))
    note("CPU per event, composite / gateway", against("composite", "gateway"))
    judge("p99 to the 200 at 200/s, gateway / relay", against("gateway", "relay", "p99 ms"), 3, 1.5)

"""The PostgreSQL buffer beside SQLite. The server shares the machine, and syncs every commit."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks import backlog, events, load, peers, subjects
from benchmarks.bench import Bench
from benchmarks.processes import is_listening, wait_for
from benchmarks.report import ratios
from tests.support.postgres import Postgres

_HAND_OVERS = 5


@contextmanager
def _server() -> Iterator[Postgres]:
    with Postgres(fsync="on") as server:
        print(f"\nPostgreSQL {server.sql('postgres', 'SHOW server_version').split()[0]}")
        yield server


def run(bench: Bench) -> None:
    directory, backends = bench.directory, bench.backends
    with backends.up(), _server() as server:
        server_pid = int((server.data / "postmaster.pid").read_text().split()[0])
        with ExitStack() as stack:

            def replicas(count: int, buffer: dict[str, object] | None) -> peers.Servers:
                settings = directory, backends.targets(), buffer
                started = [stack.enter_context(subjects.gateway(*settings)) for _ in range(count)]
                return peers.Servers(started, backends, 2000, buffer and server_pid)

            rivals = {
                "SQLite": replicas(1, None),
                "PostgreSQL": replicas(1, server.buffer()),
                "PostgreSQL, two replicas": replicas(2, server.buffer()),
            }
            columns = "CPU ms/event", "Server's CPU", "accepted/s", "events/s", *peers.COLUMNS[2:]
            results = peers.in_rounds("Buffers", bench.rounds, rivals, columns)
        hand_overs = [_hand_over_seconds(bench, server) for _ in range(_HAND_OVERS)]
    for measure, column, must, goal in (
        ("CPU per event, PostgreSQL / SQLite", "CPU ms/event", 1.5, 1.1),
        ("Events accepted a second, PostgreSQL / SQLite", "accepted/s", 0.7, 0.9),
    ):
        values = ratios(results["PostgreSQL"][column], results["SQLite"][column])
        bench.scorecard.judge(measure, values, must, goal)
    bench.scorecard.judge("Seconds from SIGTERM to the next leader's delivery", hand_overs, 2, 1)


def run_backlog(bench: Bench) -> None:
    with _server() as server:

        def disk_bytes(buffer: dict[str, object]) -> int:
            query = f"""SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                WHERE relkind = 'r' AND relnamespace = '{buffer["schema"]}'::regnamespace"""
            return int(server.sql("postgres", query))

        backlog.compare(bench, "PostgreSQL", lambda _: server.buffer(), disk_bytes)


def _hand_over_seconds(bench: Bench, server: Postgres) -> float:
    """The event is posted once the leader is stopping, so only its successor delivers it."""
    settings, bodies = (bench.directory, bench.backends.targets(), server.buffer()), events.stream()
    with subjects.gateway(*settings) as leader:
        with bench.backends.expecting(200):
            load.saturate({leader.port: bodies}, 200)
        with subjects.gateway(*settings) as follower:
            began = time.monotonic()
            os.kill(leader.pid, signal.SIGTERM)
            wait_for(lambda: not is_listening(leader.port))
            with bench.backends.expecting(1):
                load.saturate({follower.port: bodies}, 1)
            return time.monotonic() - began

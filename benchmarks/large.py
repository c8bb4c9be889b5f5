"""What large events cost: to the small ones around them, and as they grow."""

import gc
import socket
import time
import tracemalloc
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from statistics import median

from benchmarks import events, load, subjects
from benchmarks.bench import Bench
from benchmarks.processes import resident_mb
from benchmarks.report import ratios, table
from gateway.config.root import Config
from gateway.events.packing import pack, unpack
from gateway.ingest.records import EventCleaner
from gateway.targets.registry import make_adapter
from gateway.transform.pipeline import Pipeline

_LARGE_EVENTS = 5
_SECONDS_APART = 3
_RATE = 200


def run(bench: Bench) -> None:
    _beside_small_ones(bench)
    _as_they_grow(bench)


def _beside_small_ones(bench: Bench) -> None:
    event = events.wide(datasets=100, columns=800)
    body, run_id = events.compact(event), event["run"]["runId"].encode()
    small = _LARGE_EVENTS * _SECONDS_APART * _RATE
    p99s, acknowledgements, peaks = [], [], []
    with bench.backends.up(), ThreadPoolExecutor(1) as thread:
        for _ in range(min(5, bench.rounds)):
            requests = [
                load.request(body.replace(run_id, str(uuid.uuid4()).encode()))
                for _ in range(_LARGE_EVENTS)
            ]
            with (
                subjects.gateway(bench.directory, bench.backends.targets()) as server,
                bench.backends.expecting(small + _LARGE_EVENTS),
            ):
                posting = thread.submit(_post_each, server, requests)
                times = load.pace({server.port: events.stream()}, small, _RATE)
                seconds, peak = posting.result()
            p99s.append(load.percentile(times, 0.99))
            acknowledgements += seconds
            peaks.append(peak)
    table(
        f"A {len(body) / 1e6:.0f} MB event every {_SECONDS_APART} s, and {_RATE} small ones/s",
        ["Small events' p99 ms", "Large events' seconds to the 200", "RSS MB just after"],
        [[median(p99s), median(acknowledgements), max(peaks)]],
    )
    bench.scorecard.judge("p99 to the 200 while 25 MB events arrive, ms", p99s, 100.0, 25.0)


def _post_each(server: subjects.Server, requests: list[bytes]) -> tuple[list[float], float]:
    seconds, peak = [], 0.0
    for request in requests:
        began = time.monotonic()
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(request)
            if not (answer := connection.recv(4096)).startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"a large event was refused: {answer!r}")
        seconds.append(time.monotonic() - began)
        peak = max(peak, resident_mb(server.pid))
        time.sleep(max(0, began + _SECONDS_APART - time.monotonic()))
    return seconds, peak


def _whole_way(config: Config, body: bytes) -> None:
    packed = pack(EventCleaner(config.ingest, config.redact).clean(body).body)
    for name, target in config.targets.items():
        Pipeline(target, config.rewrite_for(name), make_adapter).prepare(
            unpack(packed), "spark", 1, None
        )


def _cpu_ms(config: Config, body: bytes) -> float:
    gc.disable()  # as in the process that handles large events
    _whole_way(config, next(events.stream()))
    began = time.process_time()
    _whole_way(config, body)
    return (time.process_time() - began) * 1000


def _peak_mb(config: Config, body: bytes) -> float:
    tracemalloc.start()
    _whole_way(config, body)
    return tracemalloc.get_traced_memory()[1] / 1e6


def _as_they_grow(bench: Bench) -> None:
    config = Config.model_validate(subjects.gateway_config({}, bench.backends.targets()))
    sizes = {"base": (40, 100), "10x datasets": (400, 100), "10x columns": (40, 1000)}
    bodies = {name: events.compact(events.wide(*size)) for name, size in sizes.items()}
    times: dict[str, list[float]] = {name: [] for name in sizes}
    # A process for each: on the heap that a large event leaves behind, a small one runs slower.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name in list(sizes) * 2 * bench.rounds:
            times[name].append(fresh.submit(_cpu_ms, config, bodies[name]).result())
        peaks = {name: fresh.submit(_peak_mb, config, bodies[name]).result() for name in sizes}
    table(
        "One event through ingest and three adapters",
        ["Event", "Inputs, and outputs", "Columns of each", "MB", "CPU ms", "Peak MB"],
        [[n, *sizes[n], len(bodies[n]) / 1e6, median(times[n]), peaks[n]] for n in sizes],
    )
    for name in ("10x datasets", "10x columns"):
        judge = bench.scorecard.judge
        judge(f"Time for {name}, times", ratios(times[name], times["base"]), 12.0, 10.0)
        judge(f"Memory for {name}, times", [peaks[name] / peaks["base"]], 12.0, 10.0)

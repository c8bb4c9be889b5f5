"""How fast `send` carries a file into a gateway that is delivering to three targets."""

import time
from itertools import islice

from benchmarks import events, subjects
from benchmarks.bench import Bench
from benchmarks.load import KEY
from benchmarks.processes import cpu_seconds
from benchmarks.report import spread, table

_EVENTS = 5000
_MOST_ROUNDS = 3
_WAYS = {"send": (), "send --target": ("--target", "marquez"), "one at a time": ()}


def run(bench: Bench) -> None:
    file = bench.directory / "sent.jsonl"
    file.write_bytes(b"\n".join(islice(events.stream(), _EVENTS)))
    rates: dict[str, list[float]] = {name: [] for name in _WAYS}
    costs: dict[str, list[float]] = {name: [] for name in _WAYS}
    with bench.backends.up() as backends:
        for _ in range(min(bench.rounds, _MOST_ROUNDS)):
            for name, options in _WAYS.items():
                with subjects.gateway(bench.directory, backends.targets()) as gateway:
                    # Marquez's path has a batch route beside it, and Gravitino's has none.
                    path = "/api/lineage" if name == "one at a time" else ""
                    url = f"http://127.0.0.1:{gateway.port}{path}"
                    began, used = time.monotonic(), cpu_seconds(gateway.pid)
                    said = gateway.command(
                        "send", str(file), "--api-key", KEY, "--url", url, *options
                    )
                    rates[name].append(_EVENTS / (time.monotonic() - began))
                    costs[name].append((cpu_seconds(gateway.pid) - used) / _EVENTS * 1000)
                if not said.startswith(f"{_EVENTS:,} events accepted.".encode()):
                    raise RuntimeError(f"{name} said {said!r}")
    table(
        f"Sending a file of {_EVENTS:,} events, with the command's start-up",
        ["Command", "events/s", "The gateway's CPU meanwhile, ms/event"],
        [(name, spread(values), spread(costs[name])) for name, values in rates.items()],
    )
    for name in ("send", "send --target"):
        bench.scorecard.judge(f"Events a second through {name}", rates[name], 500, 1000)

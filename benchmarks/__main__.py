import compileall
import os
import platform
import shutil
import sqlite3
import tempfile
import time
import traceback
from pathlib import Path

import click

from benchmarks import (
    backlog,
    commands,
    datahub_memory,
    datasets,
    estate,
    large,
    latest,
    learning,
    lookup,
    peers,
    postgres,
    sending,
    slow,
    trimming,
)
from benchmarks.backends import Backends
from benchmarks.bench import Bench
from benchmarks.processes import machine_ticks
from benchmarks.report import Scorecard

PARTS = {
    "peers": peers.run,
    "commands": commands.run,
    "large": large.run,
    "datahub-memory": datahub_memory.run,
    "slow": slow.run,
    "estate": estate.run,
    "backlog": backlog.run,
    "trimming": trimming.run,
    "postgres": postgres.run,
    "postgres-backlog": postgres.run_backlog,
    "datasets": datasets.run,
    "latest": latest.run,
    "latest-ingest": latest.run_ingest,
    "lookup": lookup.run,
    "learning": learning.run,
    "send": sending.run,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--rounds", default=3, type=click.IntRange(1, 99), show_default=True)
@click.option("--backlog", "size", default=1_000_000, type=click.IntRange(30_000, 4_000_000))
@click.option("--directory", default="data", help="On the disk to be measured; needs 16 GB.")
def main(parts: tuple[str, ...], rounds: int, size: int, directory: str) -> None:
    """Measure all parts, or those named. Exits 1 if a limit is missed."""
    compileall.compile_dir("gateway", quiet=1)  # as an installed package is
    Path(directory).mkdir(exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="bench-", dir=directory)).absolute()
    print(f"{os.cpu_count()} CPUs, {platform.platform()}, ", end="")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    bench = Bench(scratch, Backends(scratch / "backends"), Scorecard(), rounds, size)
    for name in parts or PARTS:
        before, began = machine_ticks(), time.monotonic()
        try:
            PARTS[name](bench)
        except Exception:  # it must not cost the figures of the other parts
            traceback.print_exc()
            bench.scorecard.broke(name)
        worked, stolen = (now - then for now, then in zip(machine_ticks(), before, strict=True))
        steal = f"{stolen / (worked + stolen + 1):.0%} of the CPU that was wanted"
        print(f"\n{name} took {time.monotonic() - began:.0f} s. Steal time: {steal}.", flush=True)
    bench.scorecard.print()
    shutil.rmtree(scratch)
    raise SystemExit(bench.scorecard.failed)


if __name__ == "__main__":
    main()

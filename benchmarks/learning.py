"""What it costs to remember many tables, each with its path."""

import json
import time
import uuid
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks import events, load, subjects
from benchmarks.bench import Bench
from benchmarks.processes import peak_mb
from benchmarks.report import table

_TABLES_PER_EVENT = 50


def _path(number: int) -> dict[str, object]:
    return {"namespace": "s3://lake", "name": f"warehouse/db{number // 500}.db/table_{number}"}


def _event(outputs: list[dict[str, object]], job: int = 0) -> bytes:
    return events.compact(
        {
            "eventType": "COMPLETE",
            "eventTime": "2026-03-04T00:00:00Z",
            "producer": "https://github.com/OpenLineage/OpenLineage/tree/1/integration/spark",
            "run": {"runId": str(uuid.uuid4())},
            "job": {"namespace": "spark", "name": f"load_{job}"},
            "outputs": outputs,
        }
    )


def _table(number: int, metastore: str = "metastore") -> dict[str, object]:
    name = f"db{number // 500}.table_{number}"
    link = {"namespace": f"hive://{metastore}:9083", "name": name, "type": "TABLE"}
    return {"facets": {"symlinks": {"identifiers": [link]}}} | _path(number)


def _new_tables() -> Iterator[bytes]:
    for first in count(0, _TABLES_PER_EVENT):
        yield _event([*map(_table, range(first, first + _TABLES_PER_EVENT))], first)


def run(bench: Bench) -> None:
    """No target is up, so all of it is a backlog."""
    tables, directory = bench.backlog // 2, bench.directory / "learning"
    targets, stream, rows = bench.backends.targets(), _new_tables(), []
    with subjects.gateway(bench.directory, targets, {"path": str(directory)}) as up:
        done = 0
        for goal in (tables // 10, tables // 2, tables):
            began = time.monotonic()
            load.saturate({up.port: stream}, (goal - done) // _TABLES_PER_EVENT)
            rate, done = (goal - done) / (time.monotonic() - began), goal
            disk_mb = sum(each.stat().st_size for each in directory.glob("learned.db*")) / 1e6
            rows.append((f"{goal:,}", rate, peak_mb(up.pid), disk_mb))
        _check_first_table(up, bench.directory)
        began = time.monotonic()
        up.command("datasets", "--owners", "--json")
        listing = time.monotonic() - began
    table(
        f"Learning tables (`datasets --owners` then took {listing:.0f} s)",
        ["Tables", "New tables a second", "Peak RSS, MB", "learned.db, MB"],
        rows,
    )
    growth = rows[-1][2] / rows[1][2]
    bench.scorecard.judge("Memory with all tables against half of them", [growth], 1.5, 1.1)


def _check_first_table(up: subjects.Server, directory: Path) -> None:
    namesake = _table(0, "other") | {"namespace": "s3://other"}
    (file := directory / "first.json").write_bytes(_event([_path(0), namesake]))
    lines = up.command("preview", str(file), "--explain", "--json", "--target", "gravitino")
    by_path, refused = (each["name"] for each in json.loads(lines.splitlines()[0])["names"])
    if not by_path.endswith(".db0.table_0") or refused == by_path:
        raise RuntimeError("the first table has been forgotten")

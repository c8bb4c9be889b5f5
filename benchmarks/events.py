"""Spark events, made from the sample in config/."""

import copy
import json
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

JOBS = 200

_SAMPLE = json.loads((Path(__file__).parents[1] / "config/spark-event.json").read_text())
_START = datetime(2026, 3, 4, tzinfo=UTC)


def compact(event: dict[str, Any]) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def stream(
    jobs: int = JOBS, name: str = "revenue", *, shared_table: bool = False
) -> Iterator[bytes]:
    """Endless distinct events: the jobs in turn, each with its own tables, in runs of two.

    With `shared_table`, they all write the same one.
    """
    markers = {"eventType": "@type", "eventTime": "@time"}
    template = compact({**_SAMPLE, **markers}).replace(b"daily_revenue", b"@job")
    template = template.replace(b"/customers", b"/@job_customers")
    template = template.replace(b"sales.customers", b"sales.@job_customers")
    template = template.replace(b"public.orders", b"public.@job_orders")
    if shared_table:
        template = template.replace(b'sales.@job"', b'sales.revenue"')
    template = template.replace(_SAMPLE["run"]["runId"].encode(), b"@run")
    by_job = [template.replace(b"@job", f"{name}_{job}".encode()) for job in range(jobs)]
    time = _START
    while True:
        runs = [body.replace(b"@run", str(uuid.uuid4()).encode(), 1) for body in by_job]
        for event_type in (b"START", b"COMPLETE"):
            time += timedelta(seconds=1)
            for body in runs:
                typed = body.replace(b"@type", event_type, 1)
                yield typed.replace(b"@time", time.isoformat().encode(), 1)


def wide(datasets: int, columns: int) -> dict[str, Any]:
    """An event with that many inputs and outputs, whose every column has lineage."""
    event = copy.deepcopy(_SAMPLE)
    read, written = event["inputs"][1], event["outputs"][0]
    source = written["facets"]["columnLineage"]["fields"]["region"]["inputFields"][0]
    names = [f"column_{n}" for n in range(columns)]

    def table(like: dict[str, Any], name: str) -> dict[str, Any]:
        dataset = copy.deepcopy(like) | {"name": f"/warehouse/sales.db/{name}"}
        dataset["facets"]["symlinks"]["identifiers"][0]["name"] = f"sales.{name}"
        dataset["facets"]["schema"]["fields"] = [{"name": n, "type": "string"} for n in names]
        return dataset

    event["inputs"] = [table(read, f"source_{n}") for n in range(datasets)]
    event["outputs"] = [table(written, f"result_{n}") for n in range(datasets)]
    for origin, output in zip(event["inputs"], event["outputs"], strict=True):
        output["facets"]["columnLineage"] |= {
            "dataset": [],
            "fields": {
                name: {"inputFields": [source | {"name": origin["name"], "field": name}]}
                for name in names
            },
        }
    return event

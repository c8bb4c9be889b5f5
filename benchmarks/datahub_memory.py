"""The memory that the largest events take on their way to DataHub with `api: ingest`."""

import json
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks import subjects
from benchmarks.bench import Bench
from benchmarks.load import KEY
from benchmarks.processes import resident_mb
from benchmarks.report import table
from tests.support.events import facet, run_event

_DATASETS = 49_000
_LONGEST_SECONDS = 120


def _table(name: str, **facets: Any) -> dict[str, Any]:
    content = {key: facet(**each) for key, each in facets.items()}
    return {"namespace": "hive://h", "name": name} | ({"facets": content} if facets else {})


def _columns(columns: int, sources: int, end: str = "", last: Sequence[Any] = ()) -> dict[str, Any]:
    each = {"inputFields": [_table("d.s") | {"field": f"{n:x}"} for n in range(sources)]}
    fields = {f"{n:x}{end}": each for n in range(columns)}
    fields |= {"last": {"inputFields": last}}
    return {"outputs": [_table("d." + "t" * 400, columnLineage={"fields": fields})]}


def _schemas(datasets: int, columns: int, last: Sequence[Any] = (), **more: str) -> dict[str, Any]:
    fields = [*({"name": f"{n:x}", **more} for n in range(columns)), *last]
    return {"inputs": [_table(f"d.t{n}", schema={"fields": fields}) for n in range(datasets)]}


# Each is close to the limit on the body, or to that on datasets.
_SHAPES: dict[str, Callable[[], dict[str, Any]]] = {
    "datasets": lambda: {"inputs": [_table(f"d.{n:0400}") for n in range(_DATASETS)]},
    "datasets-with-schemas": lambda: _schemas(_DATASETS, 12, type="string"),
    "column-references": lambda: _columns(6000, 100),
    "references-of-one-column": lambda: _columns(1, 600_000),
    "columns-with-lineage": lambda: _columns(430_000, 1),
    "wide-schemas": lambda: _schemas(100, 10_000, type="int"),
    "one-schema": lambda: _schemas(1, 1_900_000),
    "schemas-to-mend": lambda: _schemas(19, 100_000, last=[None]),
    "references-to-mend": lambda: _columns(430_000, 1, last=[None]),
    "columns-to-escape": lambda: _columns(400_000, 1, end="()"),
    "tags": lambda: {
        "inputs": [_table("d.t", tags={"tags": [{"key": f"{n:x}"} for n in range(2_000_000)]})]
    },
}


class _Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def _measure(shape: str, url: str, directory: Path) -> list[Any]:
    body = json.dumps(run_event(**_SHAPES[shape]()), separators=(",", ":")).encode()
    target = {"type": "datahub", "api": "ingest", "url": url, "use_patch": True}
    with subjects.gateway(directory, {"hub": target}) as server:
        peak, done = [0.0], threading.Event()

        def watch() -> None:
            while not done.wait(0.02):
                peak[0] = max(peak[0], resident_mb(server.pid))

        threading.Thread(target=watch, daemon=True).start()
        began = time.monotonic()
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        address = f"http://127.0.0.1:{server.port}/api/v1/lineage"
        urllib.request.urlopen(urllib.request.Request(address, body, headers)).close()
        while not _is_delivered(server):
            if time.monotonic() - began > _LONGEST_SECONDS:
                raise RuntimeError(f"{shape} was not delivered")
            time.sleep(0.5)
        done.set()
    return [shape, len(body) / 2**20, time.monotonic() - began, peak[0] * 1e6 / 2**20]


def _is_delivered(server: subjects.Server) -> bool:
    port = json.loads(Path(str(server.config_file)).read_text())["admin"]["port"]
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        lines = answer.read().decode().splitlines()
    return any("events_delivered_total" in line and line.endswith(" 1.0") for line in lines)


def run(bench: Bench) -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{sink.server_port}"
        rows = [_measure(shape, url, bench.directory) for shape in _SHAPES]
        sink.shutdown()
    table("One event for DataHub's `api: ingest`", ["Shape", "MiB", "Seconds", "Peak MiB"], rows)

"""Three loopback backends that take anything and count it. nginx, so that they cost little."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.processes import running, wait_for
from tests.support.ports import free_port
from tests.support.tools import program

PATHS = {
    "gravitino": "/api/lineage",
    "datahub": "/openapi/openlineage/api/v1/lineage",
    "marquez": "/api/v1/lineage",
}


@contextmanager
def nginx(directory: Path, port: int, servers: str) -> Iterator[int]:
    """Run nginx as one process, and give its id."""
    directory.mkdir(parents=True, exist_ok=True)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{ worker_connections 2048; }}
        http {{
            {" ".join(f"{kind}_temp_path .;" for kind in kinds)}
            access_log off; log_format tally ""; keepalive_requests 100000000;
            client_max_body_size 0; client_body_buffer_size 64k;
            {servers}
        }}""")
    command = [program("nginx", "install-nginx"), "-p", str(directory), "-c", "nginx.conf"]
    with running([*command, "-e", "stderr"], directory, port) as process:
        yield process.pid


class Backends:
    def __init__(self, directory: Path) -> None:
        self.ports = {name: free_port() for name in PATHS}
        self.urls = [f"http://127.0.0.1:{self.ports[name]}{path}" for name, path in PATHS.items()]
        self.directory = directory

    @contextmanager
    def up(self) -> Iterator["Backends"]:
        # Each request at the right path adds one byte to its backend's log.
        servers = "".join(
            f"""server {{ listen 127.0.0.1:{port}; location / {{ return 404; }}
                location = {PATHS[name]} {{ access_log {name}.tally tally; return 201; }} }}"""
            for name, port in self.ports.items()
        )
        with nginx(self.directory, self.ports["marquez"], servers):
            yield self

    def targets(self, **settings: Any) -> dict[str, dict[str, Any]]:
        return {
            name: {"type": name, "url": f"http://127.0.0.1:{port}", **settings}
            for name, port in self.ports.items()
        }

    def plain_targets(self) -> dict[str, dict[str, Any]]:
        """These get each event as it was stored."""
        plain = {"type": "openlineage", "endpoint": "/", "identifiers": "original"}
        return {name: plain | {"url": url} for name, url in zip(PATHS, self.urls, strict=True)}

    def counts(self) -> list[int]:
        return [(self.directory / f"{name}.tally").stat().st_size for name in PATHS]

    @contextmanager
    def expecting(self, events: int, seconds: float = 120) -> Iterator[None]:
        """Leave the block only when all three have that many more events."""
        wanted = [count + events for count in self.counts()]
        yield
        wait_for(lambda: all(map(int.__ge__, self.counts(), wanted)), seconds)

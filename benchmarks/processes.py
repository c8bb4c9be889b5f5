"""Starting programs, and reading what they and their children cost from /proc."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_TICKS = os.sysconf("SC_CLK_TCK")


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck; the programs' logs are in its directory")
        time.sleep(0.01)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(
    command: list[str], directory: Path, port: int | None, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with (directory / "output.log").open("ab") as log:
        process = subprocess.Popen(command, **{"stdout": log, "stderr": log, **options})
    try:
        if port:
            wait_for(lambda: is_listening(port) or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError((directory / "output.log").read_text())
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


def cpu_seconds(pid: int) -> float:
    """User and system time of the process and all its descendants, living or not."""
    return sum(sum(map(int, stat[11:15])) for stat in _tree(pid)) / _TICKS


def resident_mb(pid: int) -> float:
    return sum(int(stat[21]) for stat in _tree(pid)) * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_mb(pid: int) -> float:
    """The most that this one process has had resident, by the kernel's own high-water mark."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def machine_ticks() -> tuple[int, int]:
    """How long the machine has worked, and how long its host has kept it waiting meanwhile."""
    user, nice, system, _, _, irq, softirq, steal = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return user + nice + system + irq + softirq, steal


def _tree(pid: int) -> list[list[str]]:
    """The fields of /proc/PID/stat that follow the name, for each process of the tree."""
    stats = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[int(file.parent.name)] = file.read_text().rpartition(")")[2].split()
    tree = [pid]
    for parent in tree:
        tree += [child for child, stat in stats.items() if int(stat[1]) == parent]
    return [stats[each] for each in tree]

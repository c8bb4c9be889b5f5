"""The CPU that a command takes, nearly all of which goes to imports."""

import os
import subprocess
import sys

from benchmarks import subjects
from benchmarks.bench import Bench
from benchmarks.report import ratios, spread, table

_TURNS_PER_ROUND = 5
_COMPLETION = {
    "_LINEAGE_GATEWAY_COMPLETE": "bash_complete",
    "COMP_WORDS": "lineage-gateway status --",
    "COMP_CWORD": "2",
}


def run(bench: Bench) -> None:
    with subjects.gateway(bench.directory, bench.backends.targets()) as server:
        config = "--config", str(server.config_file)
        turns = [
            {
                "--version": _cpu_ms("--version"),
                "--help": _cpu_ms("--help"),
                "completion": _cpu_ms(**_COMPLETION),
                "status": _cpu_ms("status", *config),
                "check": _cpu_ms("check", *config),
            }
            for _ in range(_TURNS_PER_ROUND * bench.rounds)
        ]
    costs = {name: [turn[name] for turn in turns] for name in turns[0]}
    table("Commands", ["Command", "CPU ms"], [(name, spread(each)) for name, each in costs.items()])
    for name, must, goal in ("--help", 2, 1.5), ("completion", 2, 1.5), ("status", 5.5, 4.5):
        against_version = ratios(costs[name], costs["--version"])
        bench.scorecard.judge(f"CPU of {name} / --version", against_version, must, goal)


def _cpu_ms(*arguments: str, **variables: str) -> float:
    command = [sys.executable, "-m", "gateway", *arguments]
    process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return (usage.ru_utime + usage.ru_stime) * 1000

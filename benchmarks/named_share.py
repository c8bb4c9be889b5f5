"""How many of the datasets in some event files get a Gravitino name.

    python -m benchmarks.named_share FILE.jsonl ...

Each file stands for one platform, and goes through `preview` by itself: first with only a metalake
set, and then with the entries that the hints give.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.report import table

_Names = dict[tuple[str, str], dict[str, Any]]


def _names(file: str, rewrite: dict[str, Any]) -> _Names:
    """A dataset that is unresolved in any event counts as unresolved."""
    with tempfile.TemporaryDirectory() as directory:
        target = {"type": "openlineage", "url": "http://127.0.0.1", "identifiers": "gravitino"}
        config = {"buffer": {"path": directory}, "rewrite": rewrite, "targets": {"a": target}}
        (path := Path(directory, "gateway.yaml")).write_text(json.dumps(config).replace("$", "$$"))
        command = [sys.executable, "-m", "gateway", "preview", file, "--explain", "--json"]
        done = subprocess.run([*command, "--config", path], capture_output=True, text=True)
    if done.returncode > 1:  # 1 says that an event was refused, as it would be at ingest
        raise SystemExit(done.stderr)
    found: _Names = {}
    for line in done.stdout.splitlines():
        for each in json.loads(line)["names"]:
            key = each["old_namespace"], each["old_name"]
            if not each["excluded"] and found.get(key, {"resolved": True})["resolved"]:
                found[key] = each
    return found


def _with_entries(names: _Names, kind: str, rewrite: dict[str, Any]) -> dict[str, Any]:
    hinted = {
        json.dumps(e["suggestion"]): e["suggestion"] for e in names.values() if e["suggestion"]
    }
    entries = [
        {key: value for key, value in each.items() if key != "kind"}
        | ({"catalog": f"c{number}"} if kind == "source" else {"table": f"c.s.t{number}"})
        for number, each in enumerate(hinted.values())
        if each["kind"] == kind
    ]
    return rewrite | {f"{kind}s": sorted(entries, key=len, reverse=True)}


def main(files: list[str]) -> None:
    named, entries = Counter[str](), Counter[str]()
    for file in files:
        rewrite: dict[str, Any] = {"metalake": "lake"}
        names = _names(file, rewrite)
        named["all"] += len(names)
        named["none"] += sum(each["resolved"] for each in names.values())
        for kind in ("source", "location"):
            rewrite = _with_entries(names, kind, rewrite)
            entries[kind] += len(rewrite[f"{kind}s"])
            named[kind] += sum(each["resolved"] for each in _names(file, rewrite).values())
    rows = [(key, entries[key], named[key]) for key in ("none", "source", "location")]
    table(
        f"{named['all']} datasets in {len(files)} files",
        ["Entries added", "How many", "Datasets named", "Share"],
        [(*row, f"{row[2] / named['all']:.0%}") for row in rows],
    )


if __name__ == "__main__":
    main(sys.argv[1:])

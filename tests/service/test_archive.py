"""A file target in the real gateway."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.events import facet, run_event
from tests.support.waiting import until


async def test_what_max_files_deletes_is_counted_and_logged_across_a_reload(gateway):
    def targets(max_files):
        limited = {"path": "limited.jsonl", "max_files": max_files}
        files = {"type": "file", "max_file_bytes": 1500}
        return {"limited": files | limited, "whole": files | {"path": "whole.jsonl"}}

    def events_in(name):
        files = process.directory.glob(f"{name}.jsonl*")
        return sum(len(file.read_bytes().splitlines()) for file in files)

    process = await gateway(targets=targets(3))
    await process.accept(*(run_event(number=n) for n in range(30)))
    process.write_config(targets=targets(2))
    await until(lambda: process.metric("config_reloads_total", result="ok"))
    await process.accept(*(run_event(number=n) for n in range(30, 60)))
    await process.drained()

    assert (events_in("whole"), events_in("limited")) == (60, 4)
    assert await process.metric("events_deleted_total", target="whole") == 0
    assert await process.metric("events_deleted_total", target="limited") == 56
    logged = [line for line in process.logs() if "max_files" in line["event"]]
    assert [(line["target"], line["events"]) for line in logged] == [("limited", 2)] * 28


async def test_a_growing_archive_leaves_the_buffer_room_on_their_disk(gateway, backend, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=200m tmpfs "{disk}" && exec "$@"'
    on_own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run(["env", *on_own_disk, "true"]).returncode:
        pytest.skip("this user cannot mount a private tmpfs")
    catalog = await backend()
    targets = {"archive": {"type": "file", "path": f"{disk}/a.jsonl"}, "a": catalog.target()}
    buffer = {"path": str(disk), "max_bytes": 32 * 2**20}
    process = await gateway(start=False, buffer=buffer, targets=targets)
    await process.start(on_own_disk)
    old_files = Path(f"/proc/{process.process.pid}/root{disk}/old")
    with old_files.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, 175 * 2**20)

    for number in range(30):
        event = run_event(number=number)
        event["run"]["facets"]["plan"] = facet(text="pear " * 200_000)
        await process.accept(event)
        await until(lambda sent=number: len(catalog.events) > sent)

    await until(lambda: "nearly full" in process.log_file.read_text())
    assert await process.metric("backlog_events", target="archive") > 20
    old_files.unlink()
    await process.drained()

"""Making old buffers, and running `migrate` on them."""

import gzip
import hashlib
import json
import sqlite3
import time
from contextlib import closing

from tests.buffer import released, released_2
from tests.support.gateway import BUG_REPORT

CENTURY_HOURS = 100 * 365 * 24


def unpack_format_1(directory):
    directory.mkdir()
    stored = released.DATA / "buffer-1-sqlite.db.gz"
    (directory / "buffer.db").write_bytes(gzip.decompress(stored.read_bytes()))
    # The state of a run expires, and the file grows older.
    with closing(sqlite3.connect(directory / "buffer.db")) as db, db:
        db.execute("UPDATE run_states SET at = ?", (time.time(),))


def files_in(directory):
    return {file.name: hashlib.sha256(file.read_bytes()).digest() for file in directory.iterdir()}


def from_buffers(*directories):
    return [part for each in directories for part in ("--from-buffer", each)]


async def migrate(new, *arguments, exits=0):
    done = await new.run("migrate", *arguments)
    assert done.returncode == exits, done.stderr
    assert BUG_REPORT not in done.stderr
    return done


async def check_format_1_recording(gateway, backend, buffer, directory):
    unpack_format_1(directory)
    before = files_in(directory)
    await migrate(await gateway(start=False, buffer=buffer), "--from-buffer", directory)
    assert files_in(directory) == before
    backlog = [*released.RUNNING, *released.COMPLETES]
    await released.check_drains(gateway, backend, buffer, backlog=backlog, replayed=released.EVENTS)


async def check_format_2_recording(gateway, backend, buffer, directory):
    gravitino = await backend()
    await gravitino.stop()
    released_2.unpack_sqlite(directory, gravitino.url)
    before = files_in(directory)
    targets = released_2.targets_at(*[gravitino] * 3)
    rewrite = {"metalake": "lake", "discover": {"url": gravitino.url}}
    new = await gateway(start=False, buffer=buffer, rewrite=rewrite, targets=targets)
    done = await migrate(new, "--from-buffer", directory)
    assert files_in(directory) == before
    assert "gone: not in the config, so it is kept as a removed target" in done.stdout
    assert "paused: paused" in done.stdout
    process = await released_2.check_drains(gateway, backend, buffer, gravitino.url)
    status = json.loads((await process.run("status", "--json")).stdout)["targets"]
    assert status["catalog"]["delivered"] == 10 + len(released_2.BACKLOG) + 2 + 1

"""Buffers as each released format left them. These files are never made again."""

import gzip
import sqlite3
import time
from contextlib import closing

import pytest

from tests.buffer import released
from tests.buffer.contract import OpensBuffers, letters
from tests.buffer.support import backlog_becomes, consume, record

CENTURY_HOURS = 100 * 365 * 24


class TestFormats(OpensBuffers):
    @pytest.mark.parametrize("version", [1])
    async def test_a_released_buffer_opens_whole(self, reopen, settings, version):
        stored = released.DATA / f"buffer-format-{version}.db.gz"
        settings["path"].mkdir()
        (settings["path"] / "buffer.db").write_bytes(gzip.decompress(stored.read_bytes()))
        buffer = await reopen(buffer={"retention_hours": CENTURY_HOURS})
        await backlog_becomes(buffer, "a", pending=2, delivered=1, paused=True)
        await backlog_becomes(buffer, "gone", pending=4, removed=True)
        [letter] = await letters(buffer, 1)
        assert (letter.status, letter.detail) == (422, "no such field")
        await buffer.admin.set_paused("a", False)
        await buffer.append([record(number=4)])
        assert await consume(buffer.queue("a"), 3) == {"job": [2, 3, 4]}


async def test_a_crashed_gateways_buffer_of_format_1_drains(gateway, backend, tmp_path):
    """It died between two steps of the replay: some jobs are queued again, the rest planned."""
    stored = released.DATA / "buffer-1-sqlite.db.gz"
    (tmp_path / "buffer.db").write_bytes(gzip.decompress(stored.read_bytes()))
    # The state of a run expires, and the file grows older.
    with closing(sqlite3.connect(tmp_path / "buffer.db")) as db, db:
        db.execute("UPDATE run_states SET at = ?", (time.time(),))
    buffer = {"path": str(tmp_path), "retention_hours": CENTURY_HOURS}
    # The stored state of each run fills the events that came without datasets.
    backlog = [*released.RUNNING, *released.COMPLETES]
    await released.check_drains(gateway, backend, buffer, backlog=backlog, replayed=released.EVENTS)

"""Checkpoints run beside the writer, and cost it neither an event nor a lock."""

import asyncio
import sys

from gateway.buffer.sqlite import disk
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import consume, record
from tests.support.waiting import until

VISITOR = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute('SELECT * FROM totals')"


class TestCheckpoints(OpensBuffers):
    async def test_the_log_starts_over_under_steady_writes(self, reopen, settings, monkeypatch):
        monkeypatch.setattr(disk, "_LONGEST_SECONDS", 0.25)
        buffer, written = await reopen(), 0
        await buffer._store.writer.call(lambda db: db.rows("PRAGMA wal_autocheckpoint = 0"))

        def restarts():
            with (settings["path"] / "buffer.db-wal").open("rb") as log:
                return int.from_bytes(log.read(16)[12:])

        async def has_started_over_twice():
            nonlocal written
            for _ in range(50):
                await buffer.append([record(number=written)])
                written += 1
            return restarts() >= 2

        await until(has_started_over_twice)
        # The last process to close a database deletes its log, unless it finds another's lock.
        visitor = await asyncio.create_subprocess_exec(
            sys.executable, "-c", f"{VISITOR}; d.close()", settings["path"] / "buffer.db"
        )
        assert await visitor.wait() == 0
        assert restarts() >= 2
        buffer = await reopen()
        assert await consume(buffer.queue("a"), written) == {"job": list(range(written))}

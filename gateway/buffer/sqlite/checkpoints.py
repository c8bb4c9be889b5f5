"""Copying the write-ahead log into the database, on a thread that no producer waits for."""

import asyncio
import sqlite3
from contextlib import suppress
from pathlib import Path

from gateway.buffer.protocol import Unavailable
from gateway.buffer.sqlite.database import LOG_NAME, PAGE_BYTES, scalar
from gateway.buffer.sqlite.space import used_bytes
from gateway.buffer.sqlite.store import Store
from gateway.buffer.sqlite.thread import DatabaseThread

_SHORTEST_SECONDS = 0.25
_LONGEST_SECONDS = 5.0


async def checkpoint(store: Store, checkpointer: DatabaseThread) -> None:
    """Runs as rarely as the log's size allows."""
    seconds, last_log_bytes = _SHORTEST_SECONDS, 0
    while True:
        await asyncio.sleep(seconds)
        with suppress(Unavailable):  # it is tried again, and writes say so if they suffer
            log_bytes = await checkpointer.call(_copy_log)
            if log_bytes == last_log_bytes:
                await store.writer.call(_truncate_log, store.space.settings.path / LOG_NAME)
                seconds = _LONGEST_SECONDS
                continue
            # The log starts over only if nothing was added during its last checkpoint, so the
            # writer has to do the last few pages itself.
            last_log_bytes = await store.writer.call(_copy_log)
            seconds *= 0.8 * store.space.log_bytes / max(1, log_bytes)
            seconds = max(_SHORTEST_SECONDS, min(_LONGEST_SECONDS, seconds))


def _copy_log(db: sqlite3.Connection) -> int:
    """Return the size that the log had."""
    _, frames, _ = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()[0]
    return int(frames) * PAGE_BYTES


def _truncate_log(db: sqlite3.Connection, log_file: Path) -> None:
    """Give back an idle log's space only if it dwarfs the data: a growing log syncs slower."""
    if log_file.stat().st_size <= 8 * used_bytes(db):
        return
    # Waiting for a reader to finish would keep producers waiting too.
    busy_timeout = scalar(db, "PRAGMA busy_timeout")
    db.execute("PRAGMA busy_timeout = 0")
    try:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {busy_timeout}")

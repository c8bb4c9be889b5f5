"""Copying the write-ahead log into the database, so that producers hardly notice.

A checkpoint leaves thousands of scattered pages to be written. Synced at once, they keep the disk
from every commit for tens of milliseconds, so the kernel is given them a few at a time first.
"""

import asyncio
import ctypes
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from gateway.buffer.protocol import Unavailable
from gateway.buffer.sqlite.database import LOG_NAME, PAGE_BYTES, scalar
from gateway.buffer.sqlite.space import used_bytes
from gateway.buffer.sqlite.store import Store
from gateway.buffer.sqlite.thread import DatabaseThread

_SHORTEST_SECONDS = 0.25
_LONGEST_SECONDS = 5.0
_MOST_ROUNDS = 4
_LOG_BYTES_PER_SLICE = 512 * 1024
_SECONDS_PER_SLICE = 0.004
_SYNC_FILE_RANGE_WRITE = 2

# Only Linux has it. It merely starts the writing: what is safe still rests on SQLite's own syncs.
_start_writing = getattr(ctypes.CDLL(None), "sync_file_range", None)
if _start_writing:
    _start_writing.argtypes = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint


async def checkpoint(store: Store, checkpointer: DatabaseThread, descriptor: int) -> None:
    """Runs as rarely as the log's size allows. `descriptor` is the database file's."""
    seconds, last_log_bytes = _SHORTEST_SECONDS, 0
    while True:
        await asyncio.sleep(seconds)
        with suppress(Unavailable):  # it is tried again, and writes say so if they suffer
            limit = store.space.log_bytes
            log_bytes = await checkpointer.call(_copy_gently, descriptor, limit, last_log_bytes)
            if log_bytes == last_log_bytes:
                await store.writer.call(_shed_log, store.space.settings.path / LOG_NAME)
                seconds = _LONGEST_SECONDS
                continue
            # The log starts over only if nothing was added during its last checkpoint, so the
            # writer has to do the last few pages itself.
            last_log_bytes = await store.writer.call(_copy_log)
            seconds *= 0.8 * limit / max(1, log_bytes)
            seconds = max(_SHORTEST_SECONDS, min(_LONGEST_SECONDS, seconds))


def _copy_gently(db: sqlite3.Connection, descriptor: int, limit: int, idle_bytes: int) -> int:
    """Catch up with the writer in ever shorter rounds, and return the size that the log reached.

    SQLite syncs the database only after a round during which nothing was committed.
    """
    copied = 0
    for _ in range(_MOST_ROUNDS):
        log_bytes = _copy_log(db)
        slices = (log_bytes - copied) // _LOG_BYTES_PER_SLICE
        if slices <= 0 or log_bytes == idle_bytes or log_bytes > 0.9 * limit:
            break
        _trickle(descriptor, slices)
        copied = log_bytes
    return max(copied, log_bytes)


def _trickle(descriptor: int, slices: int) -> None:
    if _start_writing:
        size = os.fstat(descriptor).st_size // slices + 1
        for number in range(slices):
            _start_writing(descriptor, number * size, size, _SYNC_FILE_RANGE_WRITE)
            time.sleep(_SECONDS_PER_SLICE)


def _copy_log(db: sqlite3.Connection) -> int:
    """Return the size that the log had."""
    _, frames, _ = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()[0]
    return int(frames) * PAGE_BYTES


def _shed_log(db: sqlite3.Connection, log_file: Path) -> None:
    """Give back an idle log's space only if it dwarfs the data: a growing log syncs slower."""
    if log_file.stat().st_size <= 8 * used_bytes(db):
        return
    # Waiting for a reader to finish would keep producers waiting too.
    patience = scalar(db, "PRAGMA busy_timeout")
    db.execute("PRAGMA busy_timeout = 0")
    try:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")

"""The file's use of the disk: the room that is left, giving pages back, and checkpoints."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from gateway.buffer.engine.clock import ExpiryClock
from gateway.buffer.engine.database import Database, DatabaseThread
from gateway.buffer.engine.open_buffer import OpenBuffer
from gateway.buffer.engine.retention import Retention, forget_digests
from gateway.buffer.protocol import BufferPlan, Unavailable
from gateway.buffer.sqlite.database import PAGE_BYTES, SqliteDatabase
from gateway.buffer.sqlite.file import LOG_NAME

_PAGES_PER_STEP = 128
_SHORTEST_SECONDS = 0.25
_LONGEST_SECONDS = 5.0


class DiskRetention(Retention):
    """History also gives way when the disk is short of room."""

    def __init__(self, plan: BufferPlan, clock: ExpiryClock, directory: Path) -> None:
        super().__init__(plan, clock)
        self.directory = directory
        disk = os.statvfs(directory)
        self.capacity = min(self.capacity, disk.f_blocks * disk.f_frsize or self.capacity)
        self.log_bytes = max(128 * 1024, min(64 * 1024**2, self.capacity // 16))
        """The size at which the write-ahead log is checkpointed at the latest."""

    def apply(self, db: Database) -> None:
        db.rows(f"PRAGMA wal_autocheckpoint = {self.log_bytes // PAGE_BYTES}")
        db.rows(f"PRAGMA journal_size_limit = {self.log_bytes}")

    def room(self, db: Database) -> tuple[int, str]:
        below_limit = super().room(db)
        disk = os.statvfs(self.directory)
        # Marking events as delivered takes space too. Were the disk to fill to the last byte,
        # nothing could ever be freed, so room is left for the log and for its checkpoint.
        on_disk = disk.f_bavail * disk.f_frsize - 3 * self.log_bytes
        on_disk += db.value("PRAGMA freelist_count") * PAGE_BYTES
        if disk.f_blocks and on_disk < below_limit[0]:
            return on_disk, "the buffer's disk is full"
        return below_limit

    def give_way(self, db: Database, wanted_bytes: int) -> bool:
        return super().give_way(db, wanted_bytes) or bool(
            forget_digests(db, "event NOT IN (SELECT id FROM events)")
        )

    def tidy(self, db: Database) -> bool:
        """Also hand free pages back to the file system, but for those soon to be used again."""
        assert isinstance(db, SqliteDatabase)
        has_more = super().tidy(db)
        if db.value("PRAGMA freelist_count") <= max(64, db.value("PRAGMA page_count") // 8):
            return has_more
        db.connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
        return True


class OpenFile(OpenBuffer):
    retention: DiskRetention
    room_wanted = 0
    """How many bytes must fit before a buffer that was full counts as recovered."""

    async def has_recovered(self) -> bool:
        """An unready gateway may get no more events, so it has to notice the room by itself."""
        if await self.writer.call(self.retention.claim, self.room_wanted):
            return False
        await self.writer.call(_prove_writable)
        return True


def _prove_writable(db: Database) -> None:
    """Make a synced write that changes nothing in the end."""
    with db.transaction():
        db.run("INSERT INTO seen VALUES (0, zeroblob(16384), 0)")
        db.run("DELETE FROM seen WHERE event = 0")


async def checkpoint(store: OpenFile, checkpointer: DatabaseThread[Database]) -> None:
    """Copy the log into the database as rarely as its size allows, and off the writer's thread."""
    seconds, last_log_bytes = _SHORTEST_SECONDS, 0
    while True:
        await asyncio.sleep(seconds)
        with suppress(Unavailable):  # it is tried again, and writes say so if they suffer
            log_bytes = await checkpointer.call(_copy_log)
            if log_bytes == last_log_bytes:
                await store.writer.call(_truncate_log, store.retention.directory / LOG_NAME)
                seconds = _LONGEST_SECONDS
                continue
            # The log starts over only if nothing was added during its last checkpoint, so the
            # writer has to do the last few pages itself.
            last_log_bytes = await store.writer.call(_copy_log)
            seconds *= 0.8 * store.retention.log_bytes / max(1, log_bytes)
            seconds = max(_SHORTEST_SECONDS, min(_LONGEST_SECONDS, seconds))


def _copy_log(db: Database) -> int:
    """Return the size that the log had."""
    _, frames, _ = db.rows("PRAGMA wal_checkpoint(PASSIVE)")[0]
    return int(frames) * PAGE_BYTES


def _truncate_log(db: Database, log_file: Path) -> None:
    """Give back an idle log's space only if it dwarfs the data: a growing log syncs slower."""
    if log_file.stat().st_size <= 8 * db.used_bytes():
        return
    # Waiting for a reader to finish would keep producers waiting too.
    busy_timeout = db.value("PRAGMA busy_timeout")
    db.rows("PRAGMA busy_timeout = 0")
    try:
        db.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.rows(f"PRAGMA busy_timeout = {busy_timeout}")

"""How much room the buffer has, and how it gets more. Runs on the writer's thread."""

import os
import sqlite3
from collections.abc import Callable

from gateway.buffer.sqlite import gaps
from gateway.buffer.sqlite.clock import ExpiryClock, RowTimes
from gateway.buffer.sqlite.database import (
    PAGE_BYTES,
    scalar,
    transaction,
)
from gateway.buffer.sqlite.state_expiry import StateExpiry
from gateway.config.sections.buffer import SqliteSettings

_EMPTY_PAGES = 23
_EVENTS_PER_STEP = 200
_BYTES_PER_STEP = 4 * 1024 * 1024
_PAGES_PER_STEP = 128
_MIB = 1024 * 1024


def used_bytes(db: sqlite3.Connection) -> int:
    """The pages in use, less those of the empty tables."""
    pages: int = scalar(db, "PRAGMA page_count") - scalar(db, "PRAGMA freelist_count")
    return max(0, pages - _EMPTY_PAGES) * PAGE_BYTES


class Space:
    def __init__(
        self, settings: SqliteSettings, deduplicate_seconds: float, clock: ExpiryClock
    ) -> None:
        self.clock = clock
        self.settings = settings
        self.deduplicate_seconds = deduplicate_seconds
        disk = os.statvfs(settings.path)
        self.capacity = min(settings.max_bytes, disk.f_blocks * disk.f_frsize or settings.max_bytes)
        self.log_bytes = max(128 * 1024, min(64 * _MIB, self.capacity // 16))
        """The size at which the write-ahead log is checkpointed at the latest."""
        self._credit = 0
        self._event_times = RowTimes("events", "id", "accepted_at")
        self._digest_times = RowTimes("seen", "event", "at")
        self._states = StateExpiry(_EVENTS_PER_STEP)

    def apply(self, db: sqlite3.Connection) -> None:
        db.execute(f"PRAGMA wal_autocheckpoint = {self.log_bytes // PAGE_BYTES}")
        db.execute(f"PRAGMA journal_size_limit = {self.log_bytes}")

    def claim(self, db: sqlite3.Connection, size: int, unwritten: int = 0) -> str | None:
        """Find room for `size` more bytes, at history's cost if need be; else say what is full.

        `unwritten` is what has been claimed for the same transaction.
        """
        # Pages can be half empty, so between measurements each byte counts twice.
        self._credit -= 2 * size
        if self._credit >= 0:
            return None
        size += unwritten
        room, limit = self._room(db)
        at_first = room
        # Far over a limit that was just lowered, freeing its own size will do: tidy does the rest.
        while room < size and room - at_first < max(1, size):
            if not self._give_way(db, max(1, size - max(0, room))):
                return limit
            room, limit = self._room(db)
        self._credit = min(room - 2 * size, _MIB)
        return None

    def tidy(self, db: sqlite3.Connection) -> bool:
        """Do one short step of housekeeping, and return whether there is more to do."""
        now = self.clock.now()
        with transaction(db, synced=False):
            state_bytes = min(self.capacity // 8, 256 * _MIB)
            deleted = [self._expire_digests(db, now), self._states.step(db, now, state_bytes)]
            before = now - self.settings.retention_hours * 3600
            deleted.append(
                _delete_history(
                    db,
                    _BYTES_PER_STEP,
                    lambda event, at: self._event_times.of(db, event, at, now) > before,
                )
            )
            # Room is made ahead of need, so that producers rarely wait for it.
            wanted = self.capacity // 20 - self._room(db)[0]
            if wanted > 0:
                deleted.append(_delete_history(db, wanted))
        return self._shrink(db) or max(deleted) >= _EVENTS_PER_STEP

    def _room(self, db: sqlite3.Connection) -> tuple[int, str]:
        below_limit = self.settings.max_bytes - used_bytes(db)
        disk = os.statvfs(self.settings.path)
        # Marking events as delivered takes space too. Were the disk to fill to the last byte,
        # nothing could ever be freed, so room is left for the log and for its checkpoint.
        on_disk = disk.f_bavail * disk.f_frsize - 3 * self.log_bytes
        on_disk += scalar(db, "PRAGMA freelist_count") * PAGE_BYTES
        if disk.f_blocks and on_disk < below_limit:
            return on_disk, "the buffer's disk is full"
        return below_limit, f"the buffer is full (buffer.max_bytes is {self.settings.max_bytes})"

    def _give_way(self, db: sqlite3.Connection, wanted: int) -> bool:
        with transaction(db, synced=False):
            return bool(
                _delete_history(db, wanted)
                or _forget_digests(db, "event NOT IN (SELECT id FROM events)")
            )

    def _expire_digests(self, db: sqlite3.Connection, now: float) -> int:
        before = now - self.deduplicate_seconds
        expired = _forget_digests(db, "at < ?", before)
        for event, at in db.execute("SELECT event, at FROM seen LIMIT 1").fetchall():
            if at >= before > self._digest_times.of(db, event, at, now):
                expired += _forget_digests(db, "event <= ?", self._digest_times.through)
        return expired

    def _shrink(self, db: sqlite3.Connection) -> bool:
        """Hand free pages back to the file system, but for those that will soon be used again."""
        keep = max(64, scalar(db, "PRAGMA page_count") // 8)
        if scalar(db, "PRAGMA freelist_count") <= keep:
            return False
        db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
        return True


def _delete_history(
    db: sqlite3.Connection,
    most_bytes: int,
    is_kept: Callable[[int, float], bool] = lambda *_: False,
) -> int:
    oldest = """
        SELECT id, accepted_at, job, settled.stored, EXISTS (
            SELECT 1 FROM targets CROSS JOIN rewinds ON target = targets.id
            WHERE NOT removed AND rewinds.job = events.job AND next_event <= events.id)
        FROM settled CROSS JOIN events ON id = event ORDER BY event LIMIT ?"""
    ids, newest_by_job = [], {}
    most_bytes = min(most_bytes, _BYTES_PER_STEP)
    for event, accepted_at, job, stored, awaits_replay in db.execute(oldest, (_EVENTS_PER_STEP,)):
        if awaits_replay or is_kept(event, accepted_at) or most_bytes <= 0:
            break
        ids.append(event)
        newest_by_job[job] = event
        most_bytes -= stored
    if not ids:
        return 0
    gaps.delete_events(db, ids, newest_by_job)
    return len(ids)


def _forget_digests(db: sqlite3.Connection, condition: str, *parameters: float) -> int:
    return db.execute(
        f"""DELETE FROM seen WHERE {condition}
            AND event IN (SELECT event FROM seen ORDER BY event LIMIT {_EVENTS_PER_STEP})""",
        parameters,
    ).rowcount

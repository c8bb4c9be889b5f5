"""Telling the age of what is stored, under a wall clock that may be wrong for a while."""

import time

from gateway.buffer.engine.database import Database

_SLACK_SECONDS = 60
_DOUBT_SECONDS = 3600
_LONGEST_STOP_SECONDS = 30 * 24 * 3600


class ExpiryClock:
    """Follows the wall clock, but a jump only once that has lasted. Ask it every few seconds."""

    def __init__(self) -> None:
        self._now = time.time()
        self._ticks = time.monotonic()
        self._doubted = 0.0

    def resume_from(self, last_accepted_at: float | None) -> None:
        """The clock may be wrong already when the gateway starts."""
        if last_accepted_at and self._now - last_accepted_at > _LONGEST_STOP_SECONDS:
            self._now = last_accepted_at

    def now(self) -> float:
        wall, ticks = time.time(), time.monotonic()
        passed = max(0.0, min(_SLACK_SECONDS, ticks - self._ticks))
        self._ticks = ticks
        self._now += passed
        self._doubted += passed
        if abs(wall - self._now) <= _SLACK_SECONDS or self._doubted > _DOUBT_SECONDS:
            self._now, self._doubted = wall, 0.0
        return self._now


class RowTimes:
    """For a table whose keys grow with time, where one row from the future would block expiry."""

    def __init__(self, table: str, key: str, at: str) -> None:
        self._next_sane = f"""SELECT {key} - 1, {at} FROM {table}
            WHERE {key} > ? AND {at} <= ? ORDER BY {key} LIMIT 1"""
        self._last = f"SELECT max({key}), ? FROM {table}"
        self.through = 0
        """The last key of the latest stretch of such rows."""
        self._at = 0.0

    def of(self, db: Database, key: int, at: float, now: float) -> float:
        """Such a row is as old as the next sane one, or else as its discovery."""
        latest = now + _SLACK_SECONDS
        if at <= latest:
            return at
        if key > self.through:
            [(self.through, self._at)] = db.rows(self._next_sane, key, latest) or db.rows(
                self._last, now
            )
        return self._at

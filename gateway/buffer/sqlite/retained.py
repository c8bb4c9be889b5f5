"""Following the retained events as one target gets them."""

import sqlite3
import time
from collections.abc import AsyncIterator

from gateway.buffer.protocol import Record
from gateway.buffer.retained import RetainedEvent
from gateway.buffer.sqlite.database import scalar
from gateway.buffer.sqlite.heads import head_of
from gateway.buffer.sqlite.queries import target_row
from gateway.buffer.sqlite.thread import DatabaseThread
from gateway.events.footprint import footprint_in
from gateway.events.model import Summary

_PAGE_EVENTS = 500
_PAGE_BYTES = 2 * 1024 * 1024

_PAGE = f"""SELECT events.id, events.accepted_at, events.key_name, size, replay, targets, content,
        iif(targets IS NULL, packed, x''),
        kind, events.job, namespace, run_id, events.event_type, event_time
    FROM events LEFT JOIN heads ON event = events.id
    LEFT JOIN footprints ON footprints.id = footprint
    WHERE events.id > :after AND (
        EXISTS (SELECT 1 FROM pending WHERE target = :target AND event = events.id)
        OR EXISTS (SELECT 1 FROM outcomes
                   WHERE event = events.id AND target = :target AND state = 'delivered'))
    ORDER BY events.id LIMIT {_PAGE_EVENTS}"""

_FIRST_AFTER_LAST_GAP = """SELECT accepted_at FROM events AS later
    WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = later.id - 1) ORDER BY id DESC LIMIT 1"""


class SqliteRetained:
    def __init__(self, thread: DatabaseThread, target: str) -> None:
        self._thread = thread
        self._target = target
        self._after = 0

    async def read_on(self) -> AsyncIterator[list[RetainedEvent]]:
        while page := await self._thread.call(_page, self._target, self._after):
            self._after = page[-1].head.position
            yield page

    async def lost_until(self) -> float | None:
        return await self._thread.call(_lost_until, self._target)

    async def history_may_be_passed(self) -> bool:
        return False


def _page(db: sqlite3.Connection, target: str, after: int) -> list[RetainedEvent]:
    page, room = [], _PAGE_BYTES
    rows = db.execute(_PAGE, {"after": after, "target": target_row(db, target)[0]})
    for event, at, key_name, size, replay, targets, footprint, packed, *summary in rows:
        record = Record(
            summary=Summary(*summary),
            packed=packed,
            size=size,
            key_name=key_name,
            digest=b"",
            replay=replay,
            footprint=footprint or footprint_in(packed),
            targets=tuple(targets.split()) if targets else None,
        )
        page.append(RetainedEvent(head_of(event, record), at, record))
        if (room := room - len(packed) - len(record.footprint)) < 0:
            break
    rows.close()
    return page


def _lost_until(db: sqlite3.Connection, target: str) -> float | None:
    """A replayed event was counted twice, and so looks like a lost one once any is deleted."""
    db.execute("BEGIN")
    with db:
        row, _ = target_row(db, target)
        last = scalar(db, "SELECT last_event FROM totals")
        delivered = scalar(db, "SELECT delivered FROM targets WHERE id = ?", row)
        if not delivered or scalar(db, "SELECT count(*) FROM events") == last:
            return None
        kept = "SELECT count(*) FROM outcomes WHERE target = ? AND state = 'delivered'"
        if scalar(db, kept, row) >= delivered:
            return None
        if scalar(db, "SELECT max(id) FROM events") != last:
            return time.time()
        return float(scalar(db, _FIRST_AFTER_LAST_GAP))

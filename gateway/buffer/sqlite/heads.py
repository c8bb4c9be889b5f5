"""Reading events' heads in order, a page at a time."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator
from time import monotonic

import msgspec

from gateway.buffer.footprints import footprint_id
from gateway.buffer.protocol import Record
from gateway.buffer.sqlite.thread import DatabaseThread
from gateway.events.footprint import footprint_in
from gateway.events.relations import LARGEST_FOOTPRINT, EventHead, run_key

_PAGE_EVENTS = 2000
_PAGE_BYTES = 1024 * 1024
_TURN_SECONDS = 0.002

_COLUMNS = "run, event_type, key_name, targets, footprint"
_PENDING = f"""SELECT event, pending.job, {_COLUMNS} FROM pending LEFT JOIN heads USING (event)
    WHERE target = :target AND event > :after"""
_RETAINED = f"""SELECT event, job, {_COLUMNS} FROM heads WHERE event > :after
    UNION ALL SELECT id, job, NULL, NULL, NULL, NULL, NULL FROM events
    WHERE id > :after AND id < coalesce((SELECT min(event) FROM heads), 1 << 62)"""


def head_of(position: int, record: Record) -> EventHead:
    summary = record.summary
    return EventHead(
        position,
        summary.job,
        run_key(summary.run_id, summary.namespace, summary.job),
        summary.event_type,
        record.key_name,
        record.targets,
        record.footprint if len(record.footprint) <= LARGEST_FOOTPRINT else None,
    )


async def read_heads(
    thread: DatabaseThread, after: int, pending_at: int | None = None
) -> AsyncGenerator[EventHead]:
    """Yield the events that are pending at a target, or else all that are retained.

    Whatever the caller does with them, the event loop gets a turn every few milliseconds.
    """
    while page := await thread.call(_page, after, pending_at):
        turn_ends = monotonic() + _TURN_SECONDS
        for head in page:
            yield head
            if monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = monotonic() + _TURN_SECONDS
        after = page[-1].position


def _page(db: sqlite3.Connection, after: int, target: int | None) -> list[EventHead]:
    # One row of JSON, since the thread must win the interpreter lock anew for every row.
    rows = db.execute(
        f"""SELECT json_group_array(json_array(event, job, {_COLUMNS}))
            FROM ({_RETAINED if target is None else _PENDING} ORDER BY 1 LIMIT {_PAGE_EVENTS})""",
        {"after": after, "target": target},
    ).fetchall()[0][0]
    page: list[EventHead] = []
    footprints: dict[int, bytes | None] = {}
    room = _PAGE_BYTES
    for *start, targets, key in sorted(msgspec.json.decode(rows)):
        if key not in footprints:
            footprints[key] = _footprint(db, key)
            room -= len(footprints[key] or b"")
        names = tuple(targets.split()) if targets else None
        head = EventHead(*start, names, footprints[key])  # type: ignore[call-arg]
        if head.footprint == b"":
            room -= _complete_from_body(db, head)
        page.append(head)
        if room < 0:
            break
    return page


def _footprint(db: sqlite3.Connection, key: int | None) -> bytes | None:
    """Empty if it is missing or damaged."""
    query = "SELECT CASE WHEN length(content) <= ? THEN content END FROM footprints WHERE id = ?"
    [(content,)] = db.execute(query, (LARGEST_FOOTPRINT, key)).fetchall() or [(b"",)]
    return content if content is None or footprint_id(content) == key else b""


def _complete_from_body(db: sqlite3.Connection, head: EventHead) -> int:
    """Return the size of the body that this took."""
    query = "SELECT run_id, namespace, event_type, key_name, size, packed FROM events WHERE id = ?"
    for run_id, namespace, event_type, key_name, size, packed in db.execute(
        query, (head.position,)
    ):
        head.run, head.event_type = run_key(run_id, namespace, head.job), event_type
        head.key_name, footprint = key_name, footprint_in(packed)
        head.footprint = footprint if len(footprint) <= LARGEST_FOOTPRINT else None
        return int(size)
    return 0

"""Reading a target's pending events for delivery. Runs on the reader's thread."""

import sqlite3
from typing import Any

from gateway.buffer.order.schedule import MOST_BYTES
from gateway.buffer.protocol import Entry
from gateway.buffer.sqlite.database import IDS, Corrupt, id_list, scalar
from gateway.events.packing import unpack_or_empty
from gateway.events.relations import run_key

LARGEST_HELD_BYTES = 64 * 1024
"""A packed body over this size is read only when it is about to be sent."""

_COLUMNS = "id, accepted_at, run_id, namespace, key_name, size"


def entries(db: sqlite3.Connection, target: int, positions: list[int]) -> list[Entry]:
    """Return those that are still pending, with as many bodies as a schedule holds."""
    query = f"""
        SELECT pending.job, {_COLUMNS}, pending.replay,
            CASE WHEN length(packed) <= ? THEN CAST(packed AS BLOB) END
        FROM pending LEFT JOIN events ON id = event WHERE target = ? AND event IN {IDS}"""
    found, room = [], MOST_BYTES
    for row in db.execute(query, (LARGEST_HELD_BYTES, target, id_list(positions))):
        if row[1] is None:
            raise Corrupt("the buffer is damaged: a pending event is missing")
        found.append(entry := _entry(*row))
        room -= len(entry.packed or b"")
        if room < 0:
            entry.packed = None
    return found


def last_delivered(db: sqlite3.Connection, target: int, position: int | None) -> Entry | None:
    """`position` is known where the target has taken an event since the gateway started."""
    position = position or scalar(db, "SELECT last_delivered FROM targets WHERE id = ?", target)
    query = f"SELECT job, {_COLUMNS}, replay, CAST(packed AS BLOB) FROM events WHERE id = ?"
    rows = db.execute(query, (position,)).fetchall()
    return next((_entry(*row) for row in rows if unpack_or_empty(row[-1] or b"")), None)


def packed_body(db: sqlite3.Connection, event: int) -> bytes | None:
    query = "SELECT coalesce(CAST(packed AS BLOB), x'') FROM events WHERE id = ?"
    packed: bytes | None = scalar(db, query, event)
    return packed


def run_state(db: sqlite3.Connection, target: int, run: str) -> tuple[bytes, float] | None:
    """Return the state and the time at which it was written. Format 1 kept it by run id alone."""
    query = """SELECT state, at FROM run_states WHERE target = ? AND run_id IN (?, ?)
        ORDER BY run_id DESC LIMIT 1"""
    rows = db.execute(query, (target, run, run.partition(" ")[0])).fetchall()
    return rows[0] if rows else None


def _entry(job: str, event: int, at: float, run_id: str, namespace: str, *rest: Any) -> Entry:
    return Entry(job, event, at, run_key(run_id, namespace, job), *rest)

"""Replays. A plan is stored first and carried out in steps, so it survives a restart."""

import secrets
import sqlite3
from collections.abc import Mapping

from gateway.buffer.sqlite.database import IDS, column, id_list, insert_rows, scalar, transaction
from gateway.buffer.sqlite.gaps import refuse_gaps

Plan = Mapping[str, int]
"""For each job, the event to rewind to."""

_EVENTS_PER_STEP = 500
_UNLESS_PURGED = """(? OR NOT EXISTS (
    SELECT 1 FROM outcomes WHERE event = id AND target = ? AND state = 'purged'))"""


def count(db: sqlite3.Connection, target: int, plan: Plan, with_purged: bool) -> int:
    """Return how many events the plan would queue."""
    query = f"SELECT count(*) FROM events WHERE job = ? AND id >= ? AND {_UNLESS_PURGED}"
    return sum(scalar(db, query, job, first, with_purged, target) for job, first in plan.items())


def store_plan(
    db: sqlite3.Connection, target: int, plan: Plan, with_purged: bool, force: bool
) -> None:
    """From here on, the events that the plan covers are kept."""
    if not force:
        refuse_gaps(db, plan)
    token = secrets.token_hex(8)
    rows = [(target, job, first, token, with_purged) for job, first in plan.items()]
    insert_rows(db, "INSERT OR REPLACE INTO rewinds", rows)


def advance(db: sqlite3.Connection, target: int) -> int | None:
    """Queue some more of the target's planned events and return how many; None when done."""
    some = "SELECT job, next_event, token, with_purged FROM rewinds WHERE target = ? LIMIT 50"
    rewinds = db.execute(some, (target,)).fetchall()
    if not rewinds:
        return None
    queued, budget = 0, _EVENTS_PER_STEP
    with transaction(db, synced=False):
        for job, first, token, with_purged in rewinds:
            later = "SELECT id FROM events WHERE job = ? AND id >= ? ORDER BY id LIMIT ?"
            events = column(db, later, job, first, budget)
            queued += _queue_again(db, target, events, token, with_purged)
            budget -= len(events)
            if not budget:
                db.execute(
                    "UPDATE rewinds SET next_event = ? WHERE target = ? AND job = ?",
                    (events[-1] + 1, target, job),
                )
                break
            db.execute("DELETE FROM rewinds WHERE target = ? AND job = ?", (target, job))
    return queued


def _queue_again(
    db: sqlite3.Connection, target: int, events: list[int], token: str, with_purged: bool
) -> int:
    ids = id_list(events)
    # Events that are pending anyway get the token too: one may have been on its way when the
    # replay began, and a gateway downstream must not take its second coming for a duplicate.
    queued = db.execute(
        f"""INSERT OR REPLACE INTO pending SELECT ?, id, job, stored, ? FROM events
            WHERE id IN {IDS} AND {_UNLESS_PURGED}""",
        (target, token, ids, with_purged, target),
    ).rowcount
    now_pending = f"(SELECT event FROM pending WHERE target = ? AND event IN {IDS})"
    db.execute(f"DELETE FROM settled WHERE event IN {now_pending}", (target, ids))
    db.execute(f"DELETE FROM dead_letters WHERE +target = ? AND event IN {IDS}", (target, ids))
    return queued

"""Replays, and the gaps in history that stand in their way.

A replay's plan is stored first and carried out in steps, so it survives a restart.

A gap is what is remembered of a deleted event while an older one is kept, as a dead letter is. A
replay of the older one could not be followed by the deleted one, and so needs `--force`.
"""

import secrets
from collections.abc import Mapping

from gateway.buffer.admin import NeedsForce
from gateway.buffer.engine.database import Database
from gateway.events.relations import EventHead

FirstByJob = Mapping[str, int]
"""A plan: for each job, the event to rewind to."""

_EVENTS_PER_STEP = 500
_MOST_FOOTPRINT_GAPS = 2000
_LARGEST_GAP_FOOTPRINT = 8192
_UNLESS_PURGED = """(? = 1 OR NOT EXISTS (
    SELECT 1 FROM outcomes WHERE event = id AND target = ? AND state = 'purged'))"""


def count(db: Database, target: int, plan: FirstByJob, with_purged: bool) -> int:
    """Return how many events the plan would queue."""
    query = f"SELECT count(*) FROM events WHERE job = ? AND id >= ? AND {_UNLESS_PURGED}"
    return sum(db.value(query, *first, int(with_purged), target) for first in plan.items())


def store_plan(db: Database, target: int, plan: FirstByJob, with_purged: bool, force: bool) -> None:
    """From here on, the events that the plan covers are kept. No other plan may be under way."""
    if not force:
        refuse_gaps(db, plan)
    token = secrets.token_hex(8)
    db.insert("rewinds", [(target, *first, token, int(with_purged)) for first in plan.items()])


def advance(db: Database, target: int) -> int | None:
    """Queue some more of the target's planned events and return how many; None when done."""
    some = "SELECT job, next_event, token, with_purged FROM rewinds WHERE target = ? LIMIT 50"
    if not (rewinds := db.rows(some, target)):
        return None
    queued, budget = 0, _EVENTS_PER_STEP
    with db.transaction(synced=False):
        for job, first, token, with_purged in rewinds:
            later = "SELECT id FROM events WHERE job = ? AND id >= ? ORDER BY id LIMIT ?"
            events = db.column(later, job, first, budget)
            queued += _queue_again(db, target, events, token, with_purged)
            budget -= len(events)
            if not budget:
                moved = "UPDATE rewinds SET next_event = ? WHERE target = ? AND job = ?"
                db.run(moved, events[-1] + 1, target, job)
                break
            db.run("DELETE FROM rewinds WHERE target = ? AND job = ?", target, job)
    return queued


def _queue_again(db: Database, target: int, events: list[int], token: str, with_purged: int) -> int:
    # Events that are pending anyway get the token too: one may have been on its way when the
    # replay began, and a gateway downstream must not take its second coming for a duplicate.
    queued = db.run(
        f"""INSERT INTO pending SELECT ?, id, job, stored, ? FROM events
            WHERE id IN ? AND {_UNLESS_PURGED}
            ON CONFLICT (target, event) DO UPDATE SET replay = excluded.replay""",
        *(target, token, events, with_purged, target),
    )
    now_pending = "(SELECT event FROM pending WHERE target = ? AND event IN ?)"
    db.run(f"DELETE FROM settled WHERE event IN {now_pending}", target, events)
    db.run("DELETE FROM dead_letters WHERE +target = ? AND event IN ?", target, events)
    return queued


def delete_leaving_gaps(db: Database, events: list[int], newest_by_job: Mapping[str, int]) -> None:
    """Delete the oldest events of the history."""
    oldest = db.column("SELECT id FROM events ORDER BY id LIMIT ?", len(events) + 1)
    oldest_kept = min(set(oldest).difference(events), default=events[-1] + 1)
    db.run(
        """INSERT INTO gaps SELECT job, id FROM events WHERE id IN ?
            ON CONFLICT (job) DO UPDATE SET event = excluded.event
            WHERE excluded.event > gaps.event""",
        list(newest_by_job.values()),
    )
    db.run("DELETE FROM footprint_gaps WHERE event < ?", oldest_kept)
    if later := [event for event in events if event > oldest_kept]:
        _note_footprints(db, later)
    db.run("DELETE FROM events WHERE id IN ?", events)
    db.run(
        """DELETE FROM gaps WHERE job IN ?
            AND NOT EXISTS (SELECT 1 FROM events WHERE job = gaps.job AND id < gaps.event)""",
        list(newest_by_job),
    )


def _note_footprints(db: Database, events: list[int]) -> None:
    """Keep the newest event of each kind. Footprint 0 stands for all that do not fit."""
    has_room = db.value("SELECT count(*) FROM footprint_gaps") < _MOST_FOOTPRINT_GAPS
    db.run(
        """INSERT INTO footprint_gaps
            SELECT footprint, max(event), min(job), event_type, key_name,
                (SELECT content FROM footprints WHERE id = footprint AND id != 0)
            FROM (SELECT event, job, event_type, key_name,
                      CASE WHEN length(content) <= ? AND (? = 1 OR footprint IN (
                          SELECT footprint FROM footprint_gaps)) THEN footprint ELSE 0 END
                      AS footprint
                  FROM heads CROSS JOIN footprints ON id = footprint WHERE event IN ?) AS deleted
            GROUP BY footprint, key_name, event_type
            ON CONFLICT (footprint, key_name, ifnull(event_type, ''))
            DO UPDATE SET event = excluded.event WHERE excluded.event > footprint_gaps.event""",
        *(_LARGEST_GAP_FOOTPRINT, int(has_room), events),
    )


def deleted_heads(db: Database) -> list[EventHead]:
    rows = db.rows("SELECT event, job, event_type, key_name, content FROM footprint_gaps")
    return [
        EventHead(event, job, None, kind, key, None, content)
        for event, job, kind, key, content in rows
    ]


def refuse_gaps(db: Database, plan: FirstByJob) -> None:
    gaps = db.rows("SELECT job, event FROM gaps WHERE job IN ? ORDER BY job", list(plan))
    if jobs := [job for job, event in gaps if event > plan[job]]:
        raise needs_force(jobs)


def needs_force(jobs: list[str]) -> NeedsForce:
    others = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
    return NeedsForce(
        f"later events of job {jobs[0]!r}{others} are no longer retained, so the target "
        "could end with an older state than it has now; use --force to replay all the same"
    )

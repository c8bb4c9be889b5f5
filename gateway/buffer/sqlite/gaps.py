"""What is remembered of deleted events while older ones are kept, as dead letters are.

A replay of the older one could not be followed by them, and so needs `--force`.
"""

import sqlite3
from collections.abc import Mapping

from gateway.buffer.admin import NeedsForce
from gateway.buffer.sqlite.database import IDS, id_list, scalar
from gateway.events.relations import EventHead

_MOST_FOOTPRINTS = 2000
_LARGEST_FOOTPRINT = 8192


def delete_events(db: sqlite3.Connection, ids: list[int], newest_by_job: Mapping[str, int]) -> None:
    chosen = id_list(ids)
    oldest_kept = scalar(db, f"SELECT id FROM events WHERE id NOT IN {IDS} LIMIT 1", chosen)
    db.execute(
        f"""INSERT INTO gaps SELECT job, max(id) FROM events WHERE id IN {IDS} GROUP BY job
            ON CONFLICT (job) DO UPDATE SET event = max(event, excluded.event)""",
        (id_list(newest_by_job.values()),),
    )
    _note_footprints(db, chosen, oldest_kept or ids[-1] + 1)
    db.execute(f"DELETE FROM events WHERE id IN {IDS}", (chosen,))
    db.execute(
        f"""DELETE FROM gaps WHERE job IN {IDS}
            AND NOT EXISTS (SELECT 1 FROM events WHERE job = gaps.job AND id < gaps.event)""",
        (id_list(newest_by_job),),
    )


def deleted_heads(db: sqlite3.Connection) -> list[EventHead]:
    rows = db.execute("SELECT event, job, event_type, key_name, content FROM footprint_gaps")
    return [
        EventHead(event, job, None, kind, key, None, content)
        for event, job, kind, key, content in rows
    ]


def refuse_gaps(db: sqlite3.Connection, plan: Mapping[str, int]) -> None:
    gaps = db.execute(f"SELECT job, event FROM gaps WHERE job IN {IDS}", (id_list(plan),))
    if jobs := [job for job, event in gaps if event > plan[job]]:
        raise needs_force(jobs)


def needs_force(jobs: list[str]) -> NeedsForce:
    others = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
    return NeedsForce(
        f"later events of job {jobs[0]!r}{others} are no longer retained, so the target "
        "could end with an older state than it has now; use --force to replay all the same"
    )


def _note_footprints(db: sqlite3.Connection, chosen: str, oldest_kept: int) -> None:
    db.execute("DELETE FROM footprint_gaps WHERE event < ?", (oldest_kept,))
    has_room = scalar(db, "SELECT count(*) FROM footprint_gaps") < _MOST_FOOTPRINTS
    db.execute(
        f"""INSERT INTO footprint_gaps
            SELECT iif(fits, footprint, 0), event, job, event_type, key_name,
                iif(fits, content, NULL)
            FROM (SELECT *, length(content) <= ? AND (? OR footprint IN (
                      SELECT footprint FROM footprint_gaps)) AS fits
                  FROM heads JOIN footprints ON id = footprint WHERE event IN {IDS} AND event > ?)
            WHERE true
            ON CONFLICT (footprint, key_name, ifnull(event_type, ''))
            DO UPDATE SET event = max(event, excluded.event)""",
        (_LARGEST_FOOTPRINT, has_room, chosen, oldest_kept),
    )

"""Events that were accepted while there was no target. Runs on the writer's thread.

While the config has no targets, a placeholder stands in the table of targets. Events are pending
for it as for any other, so they neither expire nor give way, and the first real targets take its
rows over.
"""

import sqlite3

from gateway.buffer.admin import NO_TARGET
from gateway.buffer.sqlite.database import IDS, id_list, scalar, transaction

_EVENTS_PER_STEP = 2000


def hand_over_some(db: sqlite3.Connection, names: list[str]) -> bool:
    """Do one short step of `hand_over` ahead of it, and return whether there is more to do."""
    step = f"""SELECT event FROM pending WHERE target = (SELECT id FROM targets WHERE name = ?)
        ORDER BY event LIMIT 1 OFFSET {_EVENTS_PER_STEP}"""
    if not names or (before := scalar(db, step, NO_TARGET)) is None:
        return False
    with transaction(db, synced=False):
        # New events must not reach them yet, since they have no queues.
        add = "INSERT OR IGNORE INTO targets (name, removed) VALUES (?, 1)"
        db.executemany(add, [(name,) for name in names])
        hand_over(db, names, before)
    return True


def hand_over(db: sqlite3.Connection, names: list[str], before: int = 2**62) -> None:
    """Make the placeholder's events pending for each of these targets instead."""
    held = "target = (SELECT id FROM targets WHERE name = ?) AND event < ?"
    db.execute(
        f"""INSERT OR IGNORE INTO pending SELECT targets.id, event, job, stored, replay
            FROM targets CROSS JOIN pending WHERE name IN {IDS} AND {held}""",
        (id_list(names), NO_TARGET, before),
    )
    db.execute(f"DELETE FROM pending WHERE {held}", (NO_TARGET, before))


def reclaim_from_history(db: sqlite3.Connection) -> None:
    """Releases without the placeholder made history of such events, which has no outcome."""
    if scalar(db, "SELECT 1 FROM targets WHERE NOT removed"):
        return
    unsent = "event > (SELECT coalesce(max(event), 0) FROM outcomes)"
    if not scalar(db, f"SELECT 1 FROM settled WHERE {unsent} LIMIT 1"):
        return
    with transaction(db):
        db.execute("INSERT OR IGNORE INTO targets (name, removed) VALUES (?, 1)", (NO_TARGET,))
        db.execute(
            f"""INSERT INTO pending
                SELECT (SELECT id FROM targets WHERE name = ?), id, job, events.stored, replay
                FROM settled CROSS JOIN events ON id = event WHERE {unsent}""",
            (NO_TARGET,),
        )
        db.execute(f"DELETE FROM settled WHERE {unsent}")

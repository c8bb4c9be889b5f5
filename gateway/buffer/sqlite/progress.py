"""Recording what became of events at each target. Runs on the writer's thread."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from gateway.buffer.admin import NO_TARGET
from gateway.buffer.protocol import Outcome
from gateway.buffer.sqlite import unrouted
from gateway.buffer.sqlite.database import (
    IDS,
    column,
    id_list,
    insert_rows,
    scalar,
    transaction,
)

Finished = tuple[int, str | None, Outcome]
"""An event's position, the key of its run, and its outcome."""

_EVENTS_PER_STEP = 500


def set_targets(db: sqlite3.Connection, names: list[str]) -> dict[str, tuple[int, bool]]:
    """Make these the targets that get new events; return each one's id and whether it is paused."""
    live = names or [NO_TARGET]
    with transaction(db):
        db.executemany("INSERT OR IGNORE INTO targets (name) VALUES (?)", [(n,) for n in live])
        db.execute(f"UPDATE targets SET removed = name NOT IN {IDS}", (id_list(live),))
        if names:
            unrouted.hand_over(db, names)
    rows = db.execute(
        f"SELECT name, id, paused FROM targets WHERE name IN {IDS}", (id_list(names),)
    )
    return {name: (target, bool(paused)) for name, target, paused in rows}


def set_paused(db: sqlite3.Connection, target: int, paused: bool) -> None:
    db.execute("UPDATE targets SET paused = ? WHERE id = ?", (paused, target))


def prove_writable(db: sqlite3.Connection) -> None:
    """Make a synced write that changes nothing in the end."""
    with transaction(db):
        db.execute("INSERT INTO seen VALUES (0, zeroblob(16384), 0)")
        db.execute("DELETE FROM seen WHERE event = 0")


def record(db: sqlite3.Connection, finished: Mapping[int, list[Finished]]) -> None:
    """Outcomes need no sync of their own: one that is lost only means a second delivery."""
    now = time.time()
    with transaction(db, synced=False):
        states = {}
        for target, outcomes in finished.items():
            alike = defaultdict(list)
            for position, run, outcome in outcomes:
                key = outcome.state, outcome.reason, outcome.detail, outcome.status
                alike[key].append(position)
                if outcome.run_state is not None and run:
                    states[target, run] = outcome.run_state
                for other, other_state in outcome.other_states:
                    states[target, other] = other_state
            for (state, reason, detail, status), events in alike.items():
                _end_pending(db, target, events, (state, now, reason, detail, status))
                if state == "delivered":
                    last = "UPDATE targets SET last_delivered = ? WHERE id = ?"
                    db.execute(last, (events[-1], target))
        rows = [(*run, now, state) for run, state in states.items()]
        insert_rows(db, "INSERT OR REPLACE INTO run_states (target, run_id, at, state)", rows)
        _settle(db, {position for each in finished.values() for position, *_ in each})


def trim_backlog(db: sqlite3.Connection, target: int, limit: int) -> int | None:
    """Drop some of a best-effort target's oldest events, dead letters first, never its newest.

    Returns the id up to which pending events are gone, or 0; None if there was nothing to drop.
    """
    dead, held = db.execute(
        "SELECT dead, pending_bytes + dead_bytes FROM targets WHERE id = ?", (target,)
    ).fetchall()[0]
    if held <= limit:
        return None
    # A little more than is due, so that this is not done again for every event.
    excess = held - limit + limit // 50
    newest = scalar(db, "SELECT max(event) FROM pending WHERE target = ?", target)
    table, order = ("dead_letters", "id") if dead else ("pending", "event")
    oldest = f"SELECT event, stored FROM {table} WHERE target = ? ORDER BY {order} LIMIT ?"
    events = []
    for event, stored in db.execute(oldest, (target, 4 * _EVENTS_PER_STEP)):
        if excess <= 0 or event == newest:
            break
        events.append(event)
        excess -= stored
    if not events:
        return None
    with transaction(db, synced=False):
        if dead:
            _end_dead_letters(db, target, events, "dropped")
        else:
            reason = "max_backlog_bytes", f"the backlog passed max_backlog_bytes ({limit})"
            _end_pending(db, target, events, ("dropped", time.time(), *reason, None))
        _settle(db, events)
    return 0 if dead else events[-1]


def purge(db: sqlite3.Connection, letters: list[int]) -> int:
    by_target = defaultdict(list)
    query = f"SELECT target, event FROM dead_letters WHERE id IN {IDS}"
    with transaction(db):
        for target, event in db.execute(query, (id_list(letters),)).fetchall():
            by_target[target].append(event)
        for target, events in by_target.items():
            _end_dead_letters(db, target, events, "purged")
            _settle(db, events)
    return sum(map(len, by_target.values()))


def forget_some(db: sqlite3.Connection, target: int) -> int:
    """Free part of a removed target's backlog and letters, and return how many; 0 when done."""
    if not scalar(db, "SELECT removed FROM targets WHERE id = ?", target):
        return 0  # a reload has brought it back
    some = f"WHERE target = ? LIMIT {_EVENTS_PER_STEP}"
    with transaction(db):
        db.execute("DELETE FROM rewinds WHERE target = ?", (target,))
        pending = column(db, f"SELECT event FROM pending {some}", target)
        dead = column(db, f"SELECT event FROM dead_letters {some}", target)
        _end_pending(db, target, pending, ("purged", time.time(), "forget_target", "", None))
        _end_dead_letters(db, target, dead, "purged")
        _settle(db, pending + dead)
    return len(pending) + len(dead)


def _end_pending(
    db: sqlite3.Connection,
    target: int,
    events: list[int],
    outcome: tuple[str, float, str, str, int | None],
) -> None:
    """Events that are no longer pending, having been dropped in the meantime, are left alone."""
    chosen, which = f"FROM pending WHERE target = ? AND event IN {IDS}", (target, id_list(events))
    db.execute(
        f"INSERT OR REPLACE INTO outcomes SELECT event, target, ?, ?, ?, ?, ? {chosen}",
        (*outcome, *which),
    )
    state = outcome[0]
    if state == "dead":
        into = "INSERT INTO dead_letters (target, event, stored)"
        db.execute(f"{into} SELECT target, event, stored {chosen}", which)
    _count(db, target, state, db.execute(f"DELETE {chosen}", which).rowcount)


def _end_dead_letters(db: sqlite3.Connection, target: int, events: list[int], state: str) -> None:
    chosen, which = f"WHERE +target = ? AND event IN {IDS}", (target, id_list(events))
    db.execute(f"UPDATE outcomes SET state = ? {chosen}", (state, *which))
    _count(db, target, state, db.execute(f"DELETE FROM dead_letters {chosen}", which).rowcount)


def _count(db: sqlite3.Connection, target: int, state: str, events: int) -> None:
    if state in ("delivered", "dropped"):
        db.execute(f"UPDATE targets SET {state} = {state} + ? WHERE id = ?", (events, target))


def _settle(db: sqlite3.Connection, events: Iterable[int]) -> None:
    """Turn those of the events that no target holds any more into history."""
    db.execute(
        f"""INSERT OR IGNORE INTO settled SELECT id, stored FROM events WHERE id IN {IDS}
            AND NOT EXISTS (SELECT 1 FROM targets CROSS JOIN pending
                            WHERE pending.target = targets.id AND event = events.id)
            AND NOT EXISTS (SELECT 1 FROM dead_letters WHERE event = events.id)""",
        (id_list(events),),
    )

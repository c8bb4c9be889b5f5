"""Answers to operators' questions. Runs on a read-only connection."""

import sqlite3
import time
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from gateway.buffer.admin import (
    NO_TARGET,
    Backlog,
    BufferStatus,
    DeadLetter,
    DeadLetterQuery,
    Delivery,
    EventQuery,
    NotFound,
    StoredEvent,
)
from gateway.buffer.sqlite.database import IDS, column, id_list, scalar
from gateway.buffer.sqlite.reading import packed_body
from gateway.buffer.sqlite.space import used_bytes
from gateway.events.model import Summary, ordering_key

_SUMMARY = "kind, events.job, namespace, run_id, event_type, event_time"
# SQLite's own function knows only ASCII, but spares a scan a call to Python for each row.
_FOLDED_JOB = """CASE length(job) WHEN length(CAST(job AS BLOB))
    THEN lower(job) ELSE casefold(job) END"""
_LETTERS = """dead_letters AS letters
    CROSS JOIN outcomes ON outcomes.event = letters.event AND outcomes.target = letters.target
    CROSS JOIN events ON events.id = letters.event"""
_OLDEST_PENDING = """SELECT id FROM events INDEXED BY events_by_job
    WHERE job = ?2 AND id >= (SELECT min(event) FROM pending WHERE target = ?1)
    AND EXISTS (SELECT 1 FROM pending WHERE target = ?1 AND event = id) ORDER BY id LIMIT 1"""


def number(text: str) -> int:
    """Return the row id that an opaque id stands for, or one that matches no row."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else -1


def target_row(db: sqlite3.Connection, name: str) -> tuple[int, bool]:
    """Return the target's id, and whether it has been removed from the config."""
    rows = db.execute("SELECT id, removed FROM targets WHERE name = ?", (name,)).fetchall()
    if not rows or name == NO_TARGET:
        listed = "SELECT name FROM targets WHERE (NOT removed OR pending OR dead) AND name != ?"
        known = column(db, listed, NO_TARGET)
        raise NotFound(f"no target is named {name!r}; there are: {', '.join(known) or 'none'}")
    return rows[0][0], bool(rows[0][1])


def row_with_backlog(db: sqlite3.Connection, name: str) -> int:
    """Unlike a command's target, this may be NO_TARGET."""
    row: int | None = scalar(db, "SELECT id FROM targets WHERE name = ?", name)
    return row or target_row(db, name)[0]


def status(db: sqlite3.Connection, max_bytes: int, problem: str | None) -> BufferStatus:
    cursor = db.execute("""
        SELECT name, pending, pending_bytes, delivered, dead, dead_bytes, dropped, paused, removed,
            (SELECT accepted_at FROM events
             WHERE id = (SELECT min(event) FROM pending WHERE target = targets.id)) AS oldest
        FROM targets WHERE NOT removed OR pending OR dead ORDER BY name""")
    cursor.row_factory = sqlite3.Row
    now = time.time()
    targets = {
        row["name"]: Backlog(
            pending=row["pending"],
            pending_bytes=row["pending_bytes"],
            oldest_pending_seconds=max(0.0, now - (row["oldest"] or now)),
            delivered=row["delivered"],
            dead_letters=row["dead"],
            dead_letter_bytes=row["dead_bytes"],
            dropped=row["dropped"],
            paused=bool(row["paused"]),
            removed=bool(row["removed"]),
        )
        for row in cursor
    }
    unrouted = targets.pop(NO_TARGET, Backlog())
    used = used_bytes(db)
    history_fraction = scalar(db, "SELECT 1.0 * settled_bytes / max(1, event_bytes) FROM totals")
    return BufferStatus(
        type="sqlite",
        targets=targets,
        unrouted_events=unrouted.pending,
        bytes=used,
        history_bytes=int(used * history_fraction),
        max_bytes=max_bytes,
        problem=problem,
        salvaged_at=scalar(db, "SELECT at FROM salvages ORDER BY rowid DESC LIMIT 1"),
        lost_events=scalar(db, "SELECT coalesce(sum(lost_events), 0) FROM salvages"),
    )


def last_accepted_at(db: sqlite3.Connection) -> float | None:
    at: float | None = scalar(db, "SELECT accepted_at FROM events ORDER BY id DESC LIMIT 1")
    return at


def search(db: sqlite3.Connection, query: EventQuery, limit: int) -> list[StoredEvent]:
    matches, parameters = _matching_events(query)
    newest = f"SELECT id FROM ({matches}) ORDER BY id DESC LIMIT ?"
    return stored_events(db, column(db, newest, *parameters, limit))


def event(db: sqlite3.Connection, event_id: str) -> tuple[StoredEvent, bytes]:
    packed = packed_body(db, number(event_id))
    found = stored_events(db, [number(event_id)])
    if packed is None or not found:
        raise NotFound(f"there is no event {event_id!r}; it may be past buffer.retention_hours")
    return found[0], packed


def first_matches(db: sqlite3.Connection, query: EventQuery) -> list[tuple[str, int, int]]:
    """For each job with matching events: its name, the first match and how many match."""
    matches, parameters = _matching_events(query, by_job=True)
    grouped = f"SELECT job, min(id), count(*) FROM ({matches}) GROUP BY job"
    return db.execute(grouped, parameters).fetchall()


def dead_letters(
    db: sqlite3.Connection, query: DeadLetterQuery, limit: int, after: str | None
) -> list[DeadLetter]:
    where, parameters = _matching_letters(db, query)
    rows = db.execute(
        f"""SELECT letters.id, (SELECT name FROM targets WHERE id = letters.target),
                status, reason, detail, at, events.id, {_SUMMARY}
            FROM {_LETTERS} WHERE {where} AND letters.id < ? ORDER BY letters.id DESC LIMIT ?""",
        (*parameters, 2**62 if after is None else number(after), limit),
    )
    return [
        DeadLetter(
            id=str(letter),
            target=target,
            status=status,
            reason=reason,
            detail=detail,
            at=at,
            event_id=str(event),
            summary=Summary(*summary),
        )
        for letter, target, status, reason, detail, at, event, *summary in rows
    ]


def first_letters(
    db: sqlite3.Connection, query: DeadLetterQuery
) -> list[tuple[str, str, int, int]]:
    """For each target and job with matching letters: both names, the first event and the count."""
    where, parameters = _matching_letters(db, query)
    return db.execute(
        f"""SELECT (SELECT name FROM targets WHERE id = letters.target), events.job,
                min(events.id), count(*)
            FROM {_LETTERS} WHERE {where} GROUP BY letters.target, events.job""",
        parameters,
    ).fetchall()


def require_letters(db: sqlite3.Connection, ids: tuple[str, ...]) -> None:
    for letter in ids:
        if not scalar(db, "SELECT 1 FROM dead_letters WHERE id = ?", number(letter)):
            raise NotFound(f"there is no dead letter {letter!r}")


def held_events(
    db: sqlite3.Connection, target: str | None, dead: bool, after: int, limit: int
) -> list[int]:
    """The next ids of events that are pending, or else dead, at one target or at any."""
    targets = [target_row(db, target)[0]] if target else column(db, "SELECT id FROM targets")
    where = "dead_letters WHERE +target" if dead else "pending WHERE target"
    some = f"SELECT event FROM {where} = ? AND event > ? ORDER BY event LIMIT ?"
    return sorted({e for each in targets for e in column(db, some, each, after, limit)})[:limit]


def event_conditions(query: EventQuery) -> tuple[str, list[Any]]:
    """Return SQL that judges one row of `events`."""
    text = {
        f"(instr({_FOLDED_JOB}, ?) OR instr(run_id, ?) = 1)": query.text and query.text.casefold()
    }
    return _where(_exact_conditions(query) | text)


def _exact_conditions(query: EventQuery) -> dict[str, Any]:
    return {
        "run_id = ?": query.run_id and query.run_id.lower(),
        "job = ?": query.job and ordering_key(query.job),
        "namespace = ?": query.job_namespace and ordering_key(query.job_namespace),
        "accepted_at >= ?": query.since,
        "accepted_at <= ?": query.until,
    }


def _matching_events(query: EventQuery, *, by_job: bool = False) -> tuple[str, list[Any]]:
    """Return SQL for the id and job of each match, which reads indexes and not whole events."""
    where, parameters = _where(_exact_conditions(query))
    scans = query.run_id is None and (by_job or parameters or query.text)
    matches = f"SELECT id, job FROM events {'INDEXED BY events_by_job' if scans else ''}"
    if not query.text:
        return f"{matches} WHERE {where}", parameters
    text = query.text.casefold()
    return (
        f"""{matches} WHERE {where} AND instr({_FOLDED_JOB}, ?)
            UNION SELECT id, job FROM events INDEXED BY events_by_run
            WHERE {where} AND run_id >= ? AND run_id < ?""",
        [*parameters, text, *parameters, text, text + "~"],
    )


def _matching_letters(db: sqlite3.Connection, query: DeadLetterQuery) -> tuple[str, list[Any]]:
    reason = query.reason.casefold() if query.reason else None
    return _where(
        {
            f"letters.id IN {IDS}": id_list(map(number, query.ids)) if query.ids else None,
            "letters.target = ?": target_row(db, query.target)[0] if query.target else None,
            "(? IN (reason, CAST(status AS TEXT)) OR instr(casefold(detail), ?))": reason,
            "at >= ?": query.since,
            "at <= ?": query.until,
        }
    )


def _where(conditions: dict[str, Any]) -> tuple[str, list[Any]]:
    """Join the conditions whose value is set; each `?` in one stands for that value."""
    chosen = {sql: value for sql, value in conditions.items() if value is not None}
    parameters = [value for sql, value in chosen.items() for _ in range(sql.count("?"))]
    return " AND ".join(chosen) or "1", parameters


def stored_events(db: sqlite3.Connection, ids: list[int]) -> list[StoredEvent]:
    chosen = (id_list(ids),)
    events = {
        event: StoredEvent(
            id=str(event),
            accepted_at=at,
            key_name=key,
            size=size,
            summary=Summary(*row),
            targets={},
        )
        for event, at, key, size, *row in db.execute(
            f"""SELECT id, accepted_at, key_name, size, {_SUMMARY} FROM events
                WHERE id IN {IDS} ORDER BY id DESC""",
            chosen,
        )
    }
    outcomes = db.execute(
        f"""SELECT outcomes.event, name, state, at, reason, detail, status, letters.id
            FROM outcomes CROSS JOIN targets ON targets.id = outcomes.target
            LEFT JOIN dead_letters AS letters USING (event, target)
            WHERE outcomes.event IN {IDS}""",
        chosen,
    )
    for event, name, state, at, reason, detail, status, letter in outcomes:
        events[event].targets[name] = Delivery(
            state=state,
            at=at,
            reason=reason,
            detail=detail,
            status=status,
            dead_letter=letter and str(letter),
        )
    # Second, since a replayed event is pending whatever its last outcome was.
    pending = db.execute(
        f"""SELECT event, name, target, job FROM targets CROSS JOIN pending ON target = targets.id
            WHERE event IN {IDS}""",
        chosen,
    )
    oldest_of = cache(partial(scalar, db, _OLDEST_PENDING))
    for event, name, target, job in pending:
        if name == NO_TARGET:
            events[event] = replace(events[event], unrouted=True)
            continue
        behind = None if (oldest := oldest_of(target, job)) == event else str(oldest)
        events[event].targets[name] = Delivery(state="pending", behind=behind)
    return list(events.values())

"""Writes into the new buffer. Each function runs on its database's thread.

While a migration runs, every target counts as removed, so that storing an event makes it pending
for none. The table `migrated_positions` holds the new ids of the positions that something refers
to, and is dropped at the end.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gateway.buffer.engine.database import Database
from gateway.buffer.engine.events import event_row, stored_bytes
from gateway.buffer.engine.targets import add_targets, set_targets
from gateway.migrate.merging import MergedItem
from gateway.migrate.source import (
    CannotMigrate,
    DeletedEvents,
    OldEvent,
    OldGap,
    OldState,
    OldTarget,
)
from gateway.migrate.states import joined, renumbered
from gateway.transform.shape.state import RunState, dump_state, load_state

LAST_ID = 1_000_000_000
"""PostgreSQL gives the ids above this one to the events that its replicas accept."""

_Place = tuple[int, int]
"""A log, counted across the sources, and a position in it."""


class MigrationProgress(Struct):
    """Is stored with each batch."""

    fingerprints: list[str]
    names: list[str]
    read_to: list[int]
    """By log, the position of the last event that is stored."""
    last_id: int = 0
    events: int = 0
    last_deleted: int = 0
    """The id that stands for the last of the sources' deleted events."""


class MigratedBacklog(NamedTuple):
    name: str
    paused: int
    pending: int
    dead: int


def stored_progress(db: Database) -> tuple[str, MigrationProgress] | None:
    for state, text in db.rows("SELECT state, progress FROM migration"):
        return state, msgspec.json.decode(text, type=MigrationProgress)
    return None


def reserve(db: Database) -> bool:
    """Keep gateways from delivering, unless the buffer has events of its own; tell which it was.

    A replica may still store some until it has given up its lease, so this is asked again then.
    """
    with db.transaction():
        db.run("UPDATE totals SET last_event = last_event")  # two migrations take turns
        stored = stored_progress(db)
        if stored and stored[1].fingerprints:
            return True
        db.run("DELETE FROM migration")
        if is_empty := not db.events_ever_stored():
            db.insert("migration", [("running", _encoded(MigrationProgress([], [], [])))])
        return is_empty


def begin(db: Database, progress: MigrationProgress, targets: list[str]) -> None:
    """Start from nothing, also where a migration of other sources was left unfinished."""
    with db.transaction():
        for table in ("migration", "pending", "dead_letters", "events", "gaps", "footprint_gaps"):
            db.run(f"DELETE FROM {table}")
        db.run("DELETE FROM seen WHERE event <= ?", LAST_ID)
        db.run("DROP TABLE IF EXISTS migrated_positions")
        db.run(
            """CREATE TABLE migrated_positions (log BIGINT NOT NULL, place BIGINT NOT NULL,
                id BIGINT NOT NULL, PRIMARY KEY (log, place))"""
        )
        add_targets(db, targets)
        db.run("UPDATE targets SET removed = 1")
        db.insert("migration", [("running", _encoded(progress))])


def store_batch(db: Database, batch: Sequence[MergedItem], progress: MigrationProgress) -> None:
    """Store the items under the next ids, and advance `progress` past them."""
    ids = dict(db.rows("SELECT name, id FROM targets"))
    events, pending, outcomes, letters, held = [], [], [], [], []
    places: dict[_Place, int] = {}
    for log, item, is_marked in batch:
        progress.last_id = event = progress.last_id + 1
        if is_marked:
            places[log, item.position] = event
        if isinstance(item, DeletedEvents):
            progress.last_deleted = event
        if not isinstance(item, OldEvent):
            continue
        progress.read_to[log], progress.events = item.position, progress.events + 1
        record, size = item.record, stored_bytes(item.record)
        *row, checksum = event_row(record, deduplicating=bool(record.digest))
        events.append((event, item.accepted_at, *row, item.checksum or checksum))
        job = record.summary.job
        pending += [(ids[name], event, job, size, token) for name, token in item.pending.items()]
        outcomes += [(event, ids[name], *outcome) for name, outcome in item.outcomes.items()]
        dead = {name for name, each in item.outcomes.items() if each.state == "dead"}
        letters += [(ids[name], event, size) for name in sorted(dead - item.pending.keys())]
        if dead or item.pending:
            held.append(event)
    if progress.last_id > LAST_ID:
        raise CannotMigrate(f"the sources hold more than {LAST_ID:,} events")
    with db.transaction():
        db.store_events(events)
        db.insert("pending", pending)
        db.insert("outcomes", outcomes)
        db.insert("dead_letters (target, event, stored)", letters)
        db.run("DELETE FROM settled WHERE event IN ?", held)
        # A deleted event that follows a log's last stored one comes again after a kill.
        known = _new_ids(db, places)
        db.insert("migrated_positions", [(*at, n) for at, n in places.items() if at not in known])
        db.run("UPDATE migration SET progress = ?", _encoded(progress))


def forget_references(db: Database) -> None:
    """Undo what an earlier run did of the steps that follow the events."""
    with db.transaction():
        db.run("DELETE FROM run_states")
        deleted = "NOT EXISTS (SELECT 1 FROM events WHERE id = event)"
        db.run(f"DELETE FROM seen WHERE event <= ? AND {deleted}", LAST_ID)


def store_states(db: Database, batch: Sequence[OldState]) -> None:
    """They come oldest first, and are stored in that order, in which they expire."""
    places: list[_Place] = []

    def note(log: int, position: int) -> int:
        places.append((log, position))
        return position

    for old in batch:
        renumbered(old, note)
    new_ids, targets = _new_ids(db, places), dict(db.rows("SELECT name, id FROM targets"))
    known = """SELECT run_states.id, target, run_id, state FROM targets CROSS JOIN run_states
        ON target = targets.id AND run_id IN ?"""
    stored = {(t, key): (n, state) for n, t, key, state in db.rows(known, [s.key for s in batch])}
    states: dict[tuple[int, str], tuple[float, RunState]] = {}
    for old in batch:
        key, state = (targets[old.target], old.key), renumbered(old, lambda *at: new_ids[at])
        if key in states:
            state = joined(states.pop(key)[1], state)
        elif key in stored:
            state = joined(load_state(stored[key][1]), state)
        states[key] = old.at, state
    rows = [(*key, at, dump_state(state, None)) for key, (at, state) in states.items()]
    with db.transaction():
        db.run(
            "DELETE FROM run_states WHERE id IN ?", [stored[k][0] for k in states if k in stored]
        )
        db.insert("run_states (target, run_id, at, state)", [row for row in rows if row[3]])


def store_digests(db: Database, log: int, batch: Sequence[tuple[int, bytes, float]]) -> None:
    ids = _new_ids(db, [(log, position) for position, *_ in batch])
    db.insert("seen", [(ids[log, position], digest, at) for position, digest, at in batch])


def store_gaps(db: Database, batch: Sequence[OldGap]) -> None:
    ids = _new_ids(db, [gap[:2] for gap in batch])
    with db.transaction():
        # Kafka's retention may have made a gap among the events that an earlier run stored.
        for gap in (gap for gap in batch if gap[:2] in ids):
            if gap.kind:
                store_footprint_gap(db, ids[gap[:2]], gap.job, gap.kind)
                continue
            db.run(
                """INSERT INTO gaps VALUES (?, ?) ON CONFLICT (job)
                    DO UPDATE SET event = excluded.event WHERE excluded.event > gaps.event""",
                *(gap.job, ids[gap[:2]]),
            )


def store_footprint_gap(
    db: Database, event: int, job: str, kind: tuple[int, str | None, str, bytes | None]
) -> None:
    db.run(
        """INSERT INTO footprint_gaps VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (footprint, key_name, ifnull(event_type, ''))
            DO UPDATE SET event = excluded.event WHERE excluded.event > footprint_gaps.event""",
        *(kind[0], event, job, *kind[1:]),
    )


def finish(db: Database, old: Mapping[str, OldTarget], configured: list[str], last_id: int) -> None:
    with db.transaction():
        for name, target in old.items():
            db.run(
                """UPDATE targets SET paused = CASE WHEN ? = 1 THEN 1 ELSE paused END,
                    delivered = ?, dropped = ? WHERE name = ?""",
                *(int(target.paused), target.delivered, target.dropped, name),
            )
        # New events must come after the deleted ones too, since states refer to those.
        db.run("UPDATE totals SET last_event = ?", last_id)
        if db.events_ever_stored() != last_id:  # PostgreSQL counts them apart from the ids
            db.run("UPDATE totals SET events_ever = ?", last_id)
        set_targets(db, configured)
        db.run("DROP TABLE migrated_positions")
        db.run("UPDATE migration SET state = 'done'")


def backlogs(db: Database) -> list[MigratedBacklog]:
    rows = db.rows("SELECT name, paused, pending, dead FROM targets ORDER BY name")
    return [MigratedBacklog(*row) for row in rows]


def held_bytes(db: Database) -> int:
    return int(db.value("SELECT event_bytes - settled_bytes FROM totals"))


def _new_ids(db: Database, places: Iterable[_Place]) -> dict[_Place, int]:
    by_log = defaultdict(list)
    for log, position in places:
        by_log[log].append(position)
    query = "SELECT place, id FROM migrated_positions WHERE log = ? AND place IN ?"
    return {
        (log, position): event
        for log, positions in by_log.items()
        for position, event in db.rows(query, log, positions)
    }


def _encoded(progress: MigrationProgress) -> str:
    return msgspec.json.encode(progress).decode()

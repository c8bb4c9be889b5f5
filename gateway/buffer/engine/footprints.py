"""Reading the retained events' footprints, and finding events by them."""

from gateway.buffer.admin import (
    CurrentRun,
    EventGroup,
    EventQuery,
    FootprintFilter,
    RetainedFootprint,
    StoredEvent,
    footprint_id,
)
from gateway.buffer.engine.database import Database
from gateway.buffer.engine.events import first_that_fit
from gateway.buffer.engine.queries import event_conditions, last_event, stored_events
from gateway.events.relations import run_id_of

_PAGE_ROWS = 1000
_PAGE_BYTES = 2 * 1024 * 1024
_EVENTS_PER_FOOTPRINT = 200
_HEADS_PER_SORT = 20_000


def page_from(db: Database, first: int) -> list[RetainedFootprint]:
    """Return the footprints from that id on."""
    sizes = f"""SELECT id, length(content) AS size FROM footprints
        WHERE id >= ? ORDER BY id LIMIT {_PAGE_ROWS}"""
    if not (keys := first_that_fit(sorted(db.rows_at_once("id, size", sizes, first)), _PAGE_BYTES)):
        return []
    return with_ids(db, keys)


def with_ids(db: Database, keys: list[int]) -> list[RetainedFootprint]:
    contents = "SELECT id, content FROM footprints WHERE id IN ?"
    page = {
        key: RetainedFootprint(key, content if footprint_id(content) == key else b"", [])
        for key, content in sorted(db.rows_at_once("id, content BLOB", contents, keys))
    }
    columns = "footprint, key_name, event_type, targets, events, last_at"
    groups = f"SELECT {columns} FROM event_groups WHERE footprint IN ?"
    for key, key_name, event_type, targets, events, last_at in db.rows_at_once(
        f"{columns} REAL", groups, keys
    ):
        if key in page:
            names = tuple(targets.split()) or None
            group = EventGroup(key_name, event_type or None, names, events, last_at)
            page[key].groups.append(group)
    return [*page.values()]


def ids_after(db: Database, position: int | None) -> tuple[list[int], int]:
    # The sign keeps it from reading the whole index by footprint.
    query = "SELECT DISTINCT +footprint AS footprint FROM heads WHERE event > ?"
    rows = [] if position is None else db.rows_at_once("footprint", query, position)
    return [key for (key,) in rows], last_event(db)


def current_runs(db: Database, footprints: list[int]) -> list[CurrentRun]:
    """Where no graph is kept, `read_through` is 0 and so all retained events count."""
    newest = f"""SELECT run, event, accepted_at FROM heads WHERE footprint = ?
        AND (event > (SELECT read_through FROM latest_totals)
             OR EXISTS (SELECT 1 FROM latest WHERE latest.event = heads.event))
        ORDER BY event DESC LIMIT {_EVENTS_PER_FOOTPRINT}"""
    runs: dict[str | int, list[tuple[int, int, float]]] = {}
    for footprint in footprints:
        for run, event, at in db.rows(newest, footprint):
            runs[run or event] = [] if run else [(footprint, event, at)]
    whole = """SELECT run, footprint, max(event), max(heads.accepted_at)
        FROM events INDEXED BY events_by_run CROSS JOIN heads ON event = id
        WHERE run_id IN ? GROUP BY run, footprint"""
    for run, *row in db.rows(whole, [run_id_of(each) for each in runs if isinstance(each, str)]):
        runs.get(run, []).append(tuple(row))
    found = [
        CurrentRun({footprint: event for footprint, event, _ in rows}, max(row[2] for row in rows))
        for rows in runs.values()
        if rows
    ]
    found.sort(key=lambda each: each.last_at)
    return [*{frozenset(each.events): each for each in found}.values()]


def first_uses(db: Database) -> list[tuple[int, str, float]]:
    """A page at a time, since SQLite sorts in memory."""
    query = f"""SELECT footprint, key_name, min(accepted_at), max(event) FROM (
            SELECT * FROM heads WHERE event > ? ORDER BY event LIMIT {_HEADS_PER_SORT}) AS page
        GROUP BY footprint, key_name ORDER BY min(event)"""
    first_at: dict[tuple[int, str], float] = {}
    after = 0
    while rows := db.rows(query, after):
        for footprint, key_name, at, last in rows:
            first_at[footprint, key_name] = min(at, first_at.get((footprint, key_name), at))
            after = max(after, last)
    return [(*use, at) for use, at in first_at.items()]


def search_among(
    db: Database, query: EventQuery, among: FootprintFilter, limit: int
) -> list[StoredEvent]:
    where, values = event_conditions(db, query)
    found: list[int] = []
    if among.run_ids:
        by_run = f"""SELECT id FROM events INDEXED BY events_by_run
            WHERE run_id IN ? AND {where} ORDER BY id DESC LIMIT ?"""
        found += db.column(by_run, list(among.run_ids), *values, limit)
    if among.footprints:
        by_head = f"""SELECT event FROM heads WHERE footprint IN ?
            AND EXISTS (SELECT 1 FROM events WHERE id = event AND {where})
            ORDER BY event DESC LIMIT ?"""
        found += db.column(by_head, list(among.footprints), *values, limit)
    return stored_events(db, sorted(set(found))[-limit:])

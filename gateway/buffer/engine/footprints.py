"""Reading the retained events' footprints, and finding events by them."""

from gateway.buffer.admin import (
    EventGroup,
    EventQuery,
    FootprintFilter,
    RetainedFootprint,
    StoredEvent,
    footprint_id,
)
from gateway.buffer.engine.database import Database
from gateway.buffer.engine.events import first_that_fit
from gateway.buffer.engine.queries import event_conditions, stored_events

_PAGE_ROWS = 1000
_PAGE_BYTES = 2 * 1024 * 1024


def page_from(db: Database, first: int) -> list[RetainedFootprint]:
    """Return the footprints from that id on."""
    sizes = f"""SELECT id, length(content) AS size FROM footprints
        WHERE id >= ? ORDER BY id LIMIT {_PAGE_ROWS}"""
    if not (keys := first_that_fit(sorted(db.rows_at_once("id, size", sizes, first)), _PAGE_BYTES)):
        return []
    contents = "SELECT id, content FROM footprints WHERE id BETWEEN ? AND ?"
    page = {
        key: RetainedFootprint(key, content if footprint_id(content) == key else b"", [])
        for key, content in sorted(db.rows_at_once("id, content BLOB", contents, first, keys[-1]))
    }
    columns = "footprint, key_name, event_type, targets, events, last_at"
    groups = f"SELECT {columns} FROM event_groups WHERE footprint BETWEEN ? AND ?"
    for key, key_name, event_type, targets, events, last_at in db.rows_at_once(
        f"{columns} REAL", groups, first, keys[-1]
    ):
        if key in page:
            names = tuple(targets.split()) or None
            group = EventGroup(key_name, event_type or None, names, events, last_at)
            page[key].groups.append(group)
    return [*page.values()]


def first_uses(db: Database) -> list[tuple[int, str, float]]:
    return db.rows("""SELECT footprint, key_name, min(accepted_at) FROM heads
        GROUP BY footprint, key_name ORDER BY min(event)""")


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

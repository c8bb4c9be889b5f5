"""Reading the retained events' footprints, and finding events by them.

Each query answers with one row, since the thread must win the interpreter lock anew for every row.
"""

import sqlite3
from collections.abc import Iterator

import msgspec

from gateway.buffer.admin import EventQuery, StoredEvent
from gateway.buffer.footprints import (
    EventGroup,
    FootprintFilter,
    FootprintTally,
    RetainedFootprint,
    footprint_id,
)
from gateway.buffer.sqlite.database import IDS, column, id_list, scalar
from gateway.buffer.sqlite.queries import event_conditions, stored_events
from gateway.events.footprint import footprint_in

FIRST_FOOTPRINT = -(2**63)
_PAGE_ROWS = 1000
_PAGE_BYTES = 2 * 1024 * 1024
_LAST_WITHOUT_HEAD = "coalesce((SELECT min(event) - 1 FROM heads), 1 << 62)"


def stored_page(db: sqlite3.Connection, first: int) -> list[RetainedFootprint]:
    """Return the footprints from that id on."""
    sizes = f"""SELECT json_group_array(json_array(id, length(content)))
        FROM (SELECT * FROM footprints WHERE id >= ? ORDER BY id LIMIT {_PAGE_ROWS})"""
    spans, end = {}, 0
    for key, size in msgspec.json.decode(scalar(db, sizes, first)):
        spans[key] = slice(end, end := end + size)
        if end > _PAGE_BYTES:
            break
    if not spans:
        return []
    contents = """SELECT CAST(group_concat(content, '') AS BLOB)
        FROM (SELECT content FROM footprints WHERE id BETWEEN ? AND ? ORDER BY id)"""
    joined = scalar(db, contents, first, max(spans)) or b""
    page = {}
    for key, span in spans.items():
        content = joined[span]
        page[key] = RetainedFootprint(key, content if footprint_id(content) == key else b"", [])
    # Unquoted, a time would be rounded to 15 digits.
    groups = """SELECT json_group_array(
            json_array(footprint, key_name, event_type, targets, events, json(quote(last_at))))
        FROM event_groups WHERE footprint BETWEEN ? AND ?"""
    for key, key_name, event_type, targets, events, last_at in msgspec.json.decode(
        scalar(db, groups, first, max(spans))
    ):
        if key in page:
            names = tuple(targets.split()) or None
            group = EventGroup(key_name, event_type or None, names, events, last_at)
            page[key].groups.append(group)
    return [*page.values()]


def page_from_bodies(db: sqlite3.Connection, after: int) -> tuple[list[RetainedFootprint], int]:
    """For events of format 1, which have no head. Also returns the last one's id."""
    tally, room = FootprintTally(), _PAGE_BYTES
    query = f"""SELECT id, key_name, event_type, accepted_at, size, packed FROM events
        WHERE id > ? AND id <= {_LAST_WITHOUT_HEAD} ORDER BY id LIMIT {_PAGE_ROWS}"""
    for event, key_name, event_type, at, size, packed in db.execute(query, (after,)):
        tally.add(footprint_in(packed), EventGroup(key_name, event_type, None, 1, at))
        after = event
        if (room := room - size) < 0:
            break
    return tally.page(), after


def search_among(
    db: sqlite3.Connection, query: EventQuery, among: FootprintFilter, limit: int
) -> list[StoredEvent]:
    where, parameters = event_conditions(query)
    by_run = f"""SELECT id FROM events INDEXED BY events_by_run
        WHERE run_id IN {IDS} AND {where} ORDER BY id DESC LIMIT ?"""
    found = column(db, by_run, id_list(among.run_ids), *parameters, limit)
    if among.footprints:
        by_head = f"""SELECT event FROM heads WHERE footprint IN {IDS}
            AND EXISTS (SELECT 1 FROM events WHERE id = event AND {where})
            ORDER BY event DESC LIMIT ?"""
        newer = column(db, by_head, id_list(among.footprints), *parameters, limit)
        older = _without_heads(db, query, among)
        found += newer + [event for _, event in zip(range(limit - len(newer)), older, strict=False)]
    return stored_events(db, sorted(set(found))[-limit:])


def _without_heads(
    db: sqlite3.Connection, query: EventQuery, among: FootprintFilter
) -> Iterator[int]:
    where, parameters = event_conditions(query)
    bodies = f"""SELECT id, packed FROM events NOT INDEXED
        WHERE id <= {_LAST_WITHOUT_HEAD} AND {where} ORDER BY id DESC"""
    for event, packed in db.execute(bodies, parameters):
        if footprint_id(footprint_in(packed)) in among.footprints:
            yield event


def retained_events(db: sqlite3.Connection, after: int, last: int, limit: int) -> list[int]:
    query = "SELECT id FROM events WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
    return column(db, query, after, last, limit)


def last_event(db: sqlite3.Connection) -> int:
    return int(scalar(db, "SELECT last_event FROM totals"))

"""Storing new events. Runs on the writer's thread."""

import sqlite3
import time
from collections.abc import Sequence

from msgspec import Struct

from gateway.buffer.footprints import footprint_id
from gateway.buffer.protocol import Full, Receipt, Record, TooLarge
from gateway.buffer.sqlite.database import insert_rows, marks_for, scalar
from gateway.buffer.sqlite.heads import head_of
from gateway.buffer.sqlite.space import Space
from gateway.events.relations import EventHead

_INDEX_BYTES = 400
_DIGESTS_PER_QUERY = 64


class Appended(Struct):
    answers: list[list[Receipt] | Full | TooLarge]
    """One for each request."""
    events: list[tuple[EventHead, Record]]
    at: float


def stored_bytes(record: Record) -> int:
    return len(record.packed) + max(_INDEX_BYTES, len(record.footprint))


class Appender:
    def __init__(self, db: sqlite3.Connection) -> None:
        # Never goes back, even after a failed commit, which a crash might yet bring to light.
        self._last_event: int = scalar(db, "SELECT last_event FROM totals")

    def append(
        self, db: sqlite3.Connection, space: Space, requests: list[Sequence[Record]]
    ) -> Appended:
        """Store each request whole or not at all, with one sync for them all."""
        appended = Appended([], [], time.time())
        deduplicating = space.deduplicate_seconds > 0
        known = {}
        if deduplicating:
            digests = [record.digest for request in requests for record in request]
            known = _seen(db, digests, space.clock.now() - space.deduplicate_seconds)
        claimed = 0
        for request in requests:
            size = sum(stored_bytes(record) for record in request if record.digest not in known)
            if size > space.settings.max_bytes:
                appended.answers.append(
                    TooLarge(f"{size} bytes exceed buffer.max_bytes ({space.settings.max_bytes})")
                )
                continue
            if size and (limit := space.claim(db, size, claimed)):
                appended.answers.append(Full(limit))
                continue
            claimed += size
            receipts = []
            for record in request:
                if first := known.get(record.digest):
                    receipts.append(Receipt(str(first), duplicate=True))
                    continue
                self._last_event += 1
                if deduplicating:
                    known[record.digest] = self._last_event
                appended.events.append((head_of(self._last_event, record), record))
                receipts.append(Receipt(str(self._last_event)))
            appended.answers.append(receipts)
        rows = [_row(*event, appended.at, deduplicating) for event in appended.events]
        insert_rows(db, "INSERT INTO new_events", rows)
        return appended


def _seen(db: sqlite3.Connection, digests: list[bytes], since: float) -> dict[bytes, int]:
    known: dict[bytes, int] = {}
    for start in range(0, len(digests), _DIGESTS_PER_QUERY):
        chunk = digests[start : start + _DIGESTS_PER_QUERY]
        query = f"SELECT digest, event FROM seen WHERE at > ? AND digest IN ({marks_for(chunk)})"
        known.update(db.execute(query, (since, *chunk)))
    return known


def _row(head: EventHead, record: Record, at: float, deduplicating: bool) -> tuple[object, ...]:
    summary = record.summary
    return (
        head.position,
        at,
        summary.kind,
        summary.job,
        summary.namespace,
        summary.run_id,
        summary.event_type,
        summary.event_time,
        record.key_name,
        record.digest if deduplicating else None,
        record.replay,
        record.size,
        stored_bytes(record),
        record.packed,
        head.run,
        record.targets and " ".join(record.targets),
        footprint_id(record.footprint),
        record.footprint,
    )

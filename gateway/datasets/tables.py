"""The index's temporary database: which footprints use which spellings of which tables.

It holds the names of one set of pipelines. Its file has no name, so no crash leaves it behind.
"""

import sqlite3
import weakref
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from gateway.buffer.admin import RetainedFootprint, footprint_id
from gateway.datasets.conflicts import likeness_keys
from gateway.datasets.footprint_names import Appearance, NamedFootprint
from gateway.datasets.model import Named, Spelling, dataset_key
from gateway.datasets.search import searched_text
from gateway.events.names import SentName

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -8000;
    -- `stamp` changes when it must be named anew. `varies` is 1 if its names depend on its time, 2
    -- if also on what is learned later, and NULL if it is damaged.
    CREATE TABLE footprints (id INTEGER PRIMARY KEY, stamp INTEGER, varies INTEGER, events INTEGER,
        last_at REAL, job BLOB, is_declared INTEGER);
    CREATE TABLE uses (footprint INTEGER, spelling INTEGER, side TEXT,
        PRIMARY KEY (footprint, spelling, side)) WITHOUT ROWID;
    CREATE INDEX uses_by_spelling ON uses (spelling);
    -- `unresolved` has the names of targets, each between spaces. `label` sorts them.
    CREATE TABLE spellings (id INTEGER PRIMARY KEY, received INTEGER, tbl INTEGER, tbl_name BLOB,
        unresolved TEXT, label BLOB, text BLOB, content BLOB);
    CREATE INDEX spellings_by_table ON spellings (tbl, unresolved, label);
    CREATE INDEX spellings_by_name ON spellings (received);
    -- Spellings can be in conflict only if they share a key.
    CREATE TABLE likeness (key INTEGER, spelling INTEGER,
        PRIMARY KEY (key, spelling)) WITHOUT ROWID;
    -- The table that a symlink has put at a path.
    CREATE TABLE paths (path INTEGER PRIMARY KEY, tbl INTEGER, tbl_name BLOB);
    BEGIN;
"""
_USES = """SELECT tbl, tbl_name, content, footprint, side, job, events, last_at, is_declared
    FROM {} CROSS JOIN footprints ON footprints.id = footprint WHERE {} IN ?"""
_OF_TABLES = _USES.format("spellings CROSS JOIN uses ON spelling = spellings.id", "tbl")
_OF_FOOTPRINTS = _USES.format("uses CROSS JOIN spellings ON spelling = spellings.id", "footprint")
_LONGEST_LABEL = 200

_encode = msgspec.msgpack.Encoder().encode
_decode_spelling = msgspec.msgpack.Decoder(Spelling).decode
_decode_name = msgspec.msgpack.Decoder(SentName).decode
_decode_job = msgspec.msgpack.Decoder(Named | None).decode


class Use(Struct, gc=False):
    """A spelling of a table, in the events of one footprint."""

    table_id: int
    table: SentName
    spelling: Spelling
    footprint: int
    side: str
    job: Named | None
    events: int
    last_at: float
    is_declared: bool


class TableStore:
    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript(_SCHEMA)

    def recount(self, page: list[RetainedFootprint], learned: object) -> list[RetainedFootprint]:
        """Bring the counts up to date, and return the footprints that must be named."""
        query = "SELECT id, stamp, varies, events, last_at FROM footprints WHERE id IN ?"
        known = {row[0]: row[1:] for row in self._rows(query, [each.id for each in page])}
        unnamed = []
        for each in page:
            stamp, varies, *counts = known.get(each.id, (None, 0))
            if stamp != _stamp(each, varies, learned):
                unnamed.append(each)
            elif counts != [each.events, each.last_at]:
                update = "UPDATE footprints SET events = ?, last_at = ? WHERE id = ?"
                self._db.execute(update, (each.events, each.last_at, each.id))
        return unnamed

    def put(
        self, footprint: RetainedFootprint, named: NamedFootprint | None, learned: object
    ) -> None:
        """`named` is None for a damaged one. Each appearance must be added afterwards."""
        varies = max(2 * named.is_contested, int(named.depends_on_time)) if named else None
        row = (
            *(footprint.id, _stamp(footprint, varies, learned), varies),
            *(footprint.events, footprint.last_at, _encode(named and named.job)),
            named and named.is_declared,
        )
        self.remove(footprint.id)
        self._db.execute("INSERT INTO footprints VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def add(self, footprint: int, appearance: Appearance) -> None:
        run, spelling = self._db.execute, appearance.spelling
        content, name = _encode(spelling), _encode(appearance.table)
        key = hash((content, name))
        run("INSERT OR IGNORE INTO uses VALUES (?, ?, ?)", (footprint, key, appearance.side))
        if run("SELECT 1 FROM spellings WHERE id = ?", (key,)).fetchone():
            return
        table: tuple[int, bytes] = footprint_id(name), name
        if appearance.path:
            path = footprint_id(_encode(appearance.path))
            run("REPLACE INTO paths VALUES (?, ?, ?)", (path, *table))
            run("UPDATE spellings SET tbl = ?, tbl_name = ? WHERE tbl = ?", (*table, path))
        else:
            linked = "SELECT tbl, tbl_name FROM paths WHERE path = ?"
            table = run(linked, table[:1]).fetchone() or table
        unresolved = "".join(f" {name} " for name, at in spelling.targets.items() if at.fix)
        label = f"{spelling.namespace}\0{spelling.name}"[:_LONGEST_LABEL].encode()
        received, text = dataset_key(spelling.namespace, spelling.name), searched_text(spelling)
        row = key, received, *table, unresolved, label, text.encode(), content
        run("INSERT INTO spellings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._db.executemany("INSERT OR IGNORE INTO likeness VALUES (?, ?)", _keys(key, spelling))

    def remove(self, footprint: int) -> None:
        run = self._db.execute
        if not run("DELETE FROM footprints WHERE id = ?", (footprint,)).rowcount:
            return
        used = self.column("SELECT spelling FROM uses WHERE footprint = ?", footprint)
        run("DELETE FROM uses WHERE footprint = ?", (footprint,))
        unused = """SELECT id, content FROM spellings WHERE id IN ?
            AND NOT EXISTS (SELECT 1 FROM uses WHERE spelling = id)"""
        for key, content in self._rows(unused, used):
            run("DELETE FROM spellings WHERE id = ?", (key,))
            keys = _keys(key, _decode_spelling(content))
            self._db.executemany("DELETE FROM likeness WHERE key = ? AND spelling = ?", keys)

    def footprints_between(self, first: int, last: int) -> list[int]:
        return self.column("SELECT id FROM footprints WHERE id BETWEEN ? AND ?", first, last)

    def event_counts(self) -> tuple[int, int]:
        """Return how many there are, and how many of those are damaged."""
        query = "SELECT total(events), total(events * (varies IS NULL)) FROM footprints"
        [(events, damaged)] = self._rows(query)
        return int(events), int(damaged)

    def ranked(self, text: str, target: str | None) -> list[tuple[int, int]]:
        """Return each table with whether it is unresolved: those first, then the most used."""
        matching = "WHERE tbl IN (SELECT tbl FROM spellings WHERE instr(text, ?))" if text else ""
        query = f"""SELECT json_group_array(json_array(tbl, unresolved)) FROM (
            SELECT tbl, max(unresolved) AS unresolved FROM (
                SELECT tbl, max(instr(unresolved, ?) > 0) AS unresolved, events, min(label) AS label
                FROM spellings CROSS JOIN uses ON spelling = spellings.id
                CROSS JOIN footprints ON footprints.id = footprint
                {matching} GROUP BY tbl, footprint)
            GROUP BY tbl ORDER BY 2 DESC, sum(events) DESC, min(label), tbl)"""
        [found] = self.column(query, _among(target), *([text.encode()] if text else ()))
        return msgspec.json.decode(found, type=list[tuple[int, int]])

    def count_unresolved(self, target: str) -> int:
        query = "SELECT count(DISTINCT tbl) FROM spellings WHERE instr(unresolved, ?)"
        return int(self.column(query, _among(target))[0])

    def uses_of_tables(self, tables: list[int]) -> list[Use]:
        return self._uses(_OF_TABLES, tables)

    def uses_in(self, footprints: list[int]) -> list[Use]:
        return self._uses(_OF_FOOTPRINTS, footprints)

    def tables_with(self, text: str) -> list[int]:
        query = "SELECT json_group_array(DISTINCT tbl) FROM spellings WHERE instr(text, ?)"
        return msgspec.json.decode(self.column(query, text.encode())[0], type=list[int])

    def table_of(self, table: int | None, received: int) -> int | None:
        """Return the table if it is still there, or else the newest under that received name."""
        if self.column("SELECT 1 FROM spellings WHERE tbl = ? LIMIT 1", table):
            return table
        tables = self.column("SELECT DISTINCT tbl FROM spellings WHERE received = ?", received)
        uses = self.uses_of_tables(tables)
        own = [e for e in uses if dataset_key(e.spelling.namespace, e.spelling.name) == received]
        return max(own, key=lambda each: each.last_at).table_id if own else None

    def shared_keys(self) -> list[int]:
        query = """SELECT json_group_array(key) FROM (
            SELECT key FROM likeness GROUP BY key HAVING count(*) > 1)"""
        return msgspec.json.decode(self.column(query)[0], type=list[int])

    def alike(self, key: int) -> list[tuple[int, Spelling]]:
        """Return the spellings that have the key, each after its table."""
        query = """SELECT tbl, content FROM likeness CROSS JOIN spellings ON id = spelling
            WHERE key = ?"""
        return [(table, _decode_spelling(content)) for table, content in self._rows(query, key)]

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self._rows(query, *values)]

    def _uses(self, query: str, keys: list[int]) -> list[Use]:
        return [
            Use(
                key, _decode_name(name), _decode_spelling(spelling), at, side, _decode_job(job), *of
            )
            for key, name, spelling, at, side, job, *of in self._rows(query, keys)
        ]

    def _rows(self, query: str, *values: Any) -> list[Any]:
        """`IN ?` takes a list of numbers."""
        query = query.replace("IN ?", "IN (SELECT value FROM json_each(?))")
        given = [str(each) if type(each) is list else each for each in values]
        return self._db.execute(query, given).fetchall()


def _stamp(footprint: RetainedFootprint, varies: int | None, learned: object) -> int:
    senders = [(each.key_name, each.event_type, each.targets) for each in footprint.groups]
    return hash((*senders, *(footprint.last_at, learned)[: varies or 0]))


def _keys(key: int, spelling: Spelling) -> Iterable[tuple[int, int]]:
    return [(each, key) for each in likeness_keys(spelling)]


def _among(target: str | None) -> str:
    return f" {target} " if target else " "

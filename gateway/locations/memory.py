"""What is learned, as naming reads it: the file, what it has yet to get, and a bounded cache."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import structlog
from msgspec import Struct

from gateway.locations.file import LearnedFile, temporary_file
from gateway.locations.rows import Facts, Row, RowKey, claim_order, facts_in, id_of, row_of
from gateway.transform.rewrite.learned import Claim, Scope, Sighting

_CACHED_FACTS = 30_000


class _Subject(Struct, frozen=True, gc=False):
    by_scope: dict[Scope, Facts] = {}
    claims: tuple[Claim, ...] = ()
    sightings: tuple[Sighting, ...] = ()


_UNKNOWN = _Subject()


class Memory:
    """Is the pipelines' `Learned`. Any thread may read it, and a read raises `OSError`."""

    def __init__(self, file: LearnedFile | None = None, unsaved: Iterable[Row] = ()) -> None:
        self.file = file
        self.version = 0
        self.unsaved: dict[int, dict[int, bytes]] = {}
        """By subject and scope."""
        self._cache: dict[str, _Subject] = {}
        self._cached = 0
        self._lock = threading.RLock()
        for subject, scope, body in unsaved:
            self.unsaved.setdefault(subject, {})[scope] = body

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, (self.file, self.unsaved_rows())

    def claims(self, path: str) -> tuple[Claim, ...]:
        return (self._cache.get(path) or self._load(path)).claims

    def sightings(self, subject: str) -> tuple[Sighting, ...]:
        return (self._cache.get(subject) or self._load(subject)).sightings

    def facts(self, subject: str, scope: Scope) -> Facts | None:
        return (self._cache.get(subject) or self._load(subject)).by_scope.get(scope)

    def pages(self) -> Iterator[list[Row]]:
        """A row replaces an earlier one with its subject and scope."""
        unsaved = self.unsaved_rows()
        yield from self.file.pages() if self.file else ()
        yield unsaved

    def subjects(self) -> Iterator[str]:
        seen = set()
        for page in self.pages():
            for facts in facts_in(body for _, _, body in page):
                if facts.sightings and (key := hash(facts.subject)) not in seen:
                    seen.add(key)
                    yield facts.subject

    def put(self, facts: Facts) -> Row:
        subject, scope, body = row = row_of(facts)
        with self._lock:
            self.unsaved.setdefault(subject, {})[scope] = body
            self._cache.pop(facts.subject, None)
            self.version += 1
        return row

    def unsaved_rows(self) -> list[Row]:
        with self._lock:
            return [(key, *each) for key, rows in self.unsaved.items() for each in rows.items()]

    def note_saved(self, rows: Sequence[Row], *, has_lost_some: bool) -> None:
        with self._lock:
            for subject, scope, body in rows:
                if (by_scope := self.unsaved[subject])[scope] is body:
                    del by_scope[scope]
                    if not by_scope:
                        del self.unsaved[subject]
            if has_lost_some:
                self._cache, self._cached = {}, 0
                self.version += 1

    def is_unsaved(self, key: RowKey) -> bool:
        return key[1] in self.unsaved.get(key[0], ())

    def _load(self, subject: str) -> _Subject:
        key, found = id_of(subject), _UNKNOWN
        with self._lock:
            bodies = (self.file.bodies(key) if self.file else {}) | self.unsaved.get(key, {})
            if rows := [*facts_in(bodies.values())]:
                claims = sorted((each for row in rows for each in row.claims), key=claim_order)
                sightings = sorted((e for row in rows for e in row.sightings), key=_since)
                found = _Subject({row.scope: row for row in rows}, tuple(claims), tuple(sightings))
            if self._cached > _CACHED_FACTS:
                self._cache, self._cached = {}, 0
            self._cache[subject] = found
            self._cached += 1 + (len(subject) + sum(map(len, bodies.values()))) // 200
        return found


def _since(sighting: Sighting) -> float:
    return sighting.since


def memory_in(file: LearnedFile) -> Memory:
    return Memory(file, file.older_rows())


class Copy:
    """Gathers rows from elsewhere in a temporary file, or in memory where none can be written."""

    def __init__(self) -> None:
        self._left_over: list[Row] = []
        self._file: LearnedFile | None = None
        try:
            self._file = temporary_file()
        except OSError as error:
            _warn_of(error)

    def add(self, rows: Sequence[Row]) -> None:
        if self._file and not self._left_over:
            try:
                self._file.save(rows)
                return
            except OSError as error:
                _warn_of(error)
        self._left_over += rows

    def memory(self) -> Memory:
        return Memory(self._file, self._left_over)


def _warn_of(error: OSError) -> None:
    problem = f"{error}; set TMPDIR to a directory with room"
    structlog.get_logger().warning("learned names are all held in memory", problem=problem)

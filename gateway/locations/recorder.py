"""Turning events' statements into claims and sightings.

A sender's scope is the job namespaces that it may report on. Its claims name only the events of
those namespaces, and what it teaches takes room only from limited senders.
"""

from collections.abc import Iterable, Iterator
from math import inf, nextafter
from typing import NamedTuple

from msgspec.structs import replace

from gateway.events.model import Summary, epoch_seconds
from gateway.locations.learner import Learner
from gateway.locations.rows import Facts, claim_order
from gateway.locations.statements import (
    Statement,
    Statements,
    TableAt,
    TableGone,
    statements_in,
    subjects_of,
)
from gateway.transform.rewrite.learned import (
    EVERYONE,
    MOST_SIGHTINGS,
    Claim,
    LearnedAt,
    Scope,
    Sender,
    Sighting,
)
from gateway.transform.rewrite.mentions import Mention

MOST_CLAIMS_PER_PATH = 32
"""In one scope."""
_MOST_SENDERS = 16
_MOST_PATHS_OF_A_TABLE = 8
_WEEK_SECONDS = 7 * 24 * 3600


class ClaimChange(NamedTuple):
    scope: Scope
    path: str
    evidence: Mention | None


def week_of(now: float) -> int:
    return int(now // _WEEK_SECONDS)


class Recorder:
    """Its calls raise `OSError`."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._memory = learner.memory
        self.claims_made = 0

    def learn(self, footprint: bytes, summary: Summary, key: str, scope: Scope, now: float) -> None:
        """Take all that one event says, for a caller with no buffer to keep in step with."""
        said = statements_in(footprint)
        for table in self.tables_in(said, now):
            self.sight(table, (key, said.job_namespace), scope, now)
        self.apply(self.changes(said.of_paths, summary, scope, now), summary.event_time, now)

    def tables_in(self, said: Statements, at: float) -> Iterator[Mention]:
        """A bare path is sent as its table, perhaps to a target that never got the table itself."""
        yield from said.tables
        learned = LearnedAt(self._memory, lambda *_: True, at, {})
        for uri in said.bare_paths:
            if found := learned.find(uri, False, said.job_namespace):
                yield found[1]

    def sight(
        self, table: Mention, sender: Sender, scope: Scope, at: float, *, is_late: bool = False
    ) -> None:
        """`is_late` says that events which were accepted after it may have been noted already."""
        for subject in subjects_of(table):
            facts = self._memory.facts(subject, scope) or Facts(subject, scope)
            since = at
            if not is_late and (all_scopes := self._memory.sightings(subject)):
                since = max(at, nextafter(all_scopes[-1].since, inf))  # clocks can be set back
            sightings = _with_sighting(facts.sightings, Sighting(since, table, sender))
            if len(sightings) > MOST_SIGHTINGS:
                limit = f"{MOST_SIGHTINGS} namesakes; any more stay unresolved without an entry"
                self._learner.note_limit(limit, dataset=f"{table.namespace} {table.name}")
            elif sightings is not facts.sightings or facts.week < week_of(at):
                week = max(facts.week, week_of(at))
                self._learner.put(replace(facts, week=week, sightings=sightings))

    def is_claimed(self, scope: Scope, path: str) -> bool:
        """Tell whether this scope, or a sender without limits, has ever spoken of the path."""
        return bool(self._claims_on(path, scope, EVERYONE))

    def changes(
        self, statements: Iterable[Statement], summary: Summary, scope: Scope, now: float
    ) -> list[ClaimChange]:
        """Return what is news among the statements of an event that a sender of this scope sent."""
        found: dict[tuple[Scope, str], Mention | None] = {}
        for each in statements:
            if type(each) is TableAt:
                if self._is_news(each, scope, summary.namespace, now):
                    found[scope, each.path] = each.evidence
            elif type(each) is TableGone and summary.event_type not in ("FAIL", "ABORT"):
                for place in self._ended_by(each, scope, summary.namespace):
                    found.setdefault(place, None)
        return [ClaimChange(*place, evidence) for place, evidence in found.items()]

    def apply(self, changes: Iterable[ClaimChange], event_time: str, now: float) -> None:
        """An event that is late or sent again does not undo what a newer one said."""
        said_at = min(now, epoch_seconds(event_time, inf))
        for scope, path, evidence in changes:
            if any(said_at < each.event_time for each in self._claims_on(path, scope, EVERYONE)):
                continue
            last = max((each.since for each in self._memory.claims(path)), default=-inf)
            claim = Claim(max(now, nextafter(last, inf)), said_at, evidence, scope)
            claims = sorted([*self._claims_on(path, scope), claim], key=claim_order)
            if len(claims) > MOST_CLAIMS_PER_PATH:
                first, second = (each.evidence and _link(each.evidence)[1] for each in claims[:2])
                # If both name one table, the first can stand for the time of both.
                del claims[1 if first == second else 0]
                self._learner.note_limit(f"{MOST_CLAIMS_PER_PATH} claims on one path", path=path)
            self.claims_made += 1
            self._learner.put(Facts(path, scope, week_of(now), tuple(claims)))

    def _claims_on(self, path: str, *scopes: Scope) -> list[Claim]:
        return [each for each in self._memory.claims(path) if each.scope in scopes]

    def _current(self, path: str, scope: Scope) -> Mention | None:
        facts = self._memory.facts(path, scope)
        return facts.claims[-1].evidence if facts else None

    def _seen_from(self, path: str, job_namespace: str) -> Mention | None:
        newest_first = reversed(self._memory.claims(path))
        return next((each.evidence for each in newest_first if each.names(job_namespace)), None)

    def _is_news(self, said: TableAt, scope: Scope, job_namespace: str, now: float) -> bool:
        facts = self._memory.facts(said.path, scope)
        if facts is None or _replaces(said.evidence, facts.claims[-1].evidence):
            return True
        if facts.week < week_of(now):
            self._learner.put(replace(facts, week=week_of(now)))
        # Another scope's claim may hide a limited sender's. No limited one may move everyone's.
        return scope != EVERYONE and _replaces(
            said.evidence, self._seen_from(said.path, job_namespace)
        )

    def _ended_by(
        self, gone: TableGone, scope: Scope, job_namespace: str
    ) -> Iterator[tuple[Scope, str]]:
        """A sender without limits ends a claim in any scope. A limited one hides it in its own."""
        paths = {gone.path}
        for subject in subjects_of(gone.mention) if gone.link else ():
            mentions = (each.mention for each in self._memory.sightings(subject))
            paths.update(each.uri for each in mentions if _link(each) == gone.link)
        for path in sorted(filter(None, paths)):
            if scope != EVERYONE:
                currents = {scope: self._seen_from(path, job_namespace)}
            else:
                currents = {
                    e.scope: self._current(path, e.scope) for e in self._memory.claims(path)
                }
            for owner, current in currents.items():
                if current and _ends(gone, path, current):
                    yield owner, path


def _with_sighting(old: tuple[Sighting, ...], new: Sighting) -> tuple[Sighting, ...]:
    """Return the very argument if the sighting is no news."""
    alike = [each for each in old if each.mention == new.mention]
    if not any(each.sender == new.sender for each in alike) and len(alike) >= _MOST_SENDERS:
        new = replace(new, sender=None)
    same = [each for each in alike if each.sender == new.sender]
    if same and same[0].since <= new.since:
        return old
    found = sorted([*(each for each in old if each not in same), new], key=lambda each: each.since)
    # A table that is made anew every day may get a new path each time.
    key = new.mention.hints, new.sender
    moves = [each for each in found if (each.mention.hints, each.sender) == key]
    if new.mention.hints.links and len(moves) > _MOST_PATHS_OF_A_TABLE:
        found.remove(moves[1])
    return tuple(found)


def _link(mention: Mention) -> tuple[str, str]:
    """A mount has no symlink, and its storage stands in for one."""
    return next(iter(mention.hints.links), (mention.namespace, mention.name))


def _ends(gone: TableGone, path: str, current: Mention) -> bool:
    # Two tables can lie at one path, and dropping the other leaves this one.
    is_there = path == gone.path and (gone.link is None or gone.link[1] == _link(current)[1])
    return is_there or gone.link == _link(current)


def _replaces(new: Mention, old: Mention | None) -> bool:
    """Spark describes one table with more facets or fewer, by the kind of its command."""
    if old is None or _link(new)[1] != _link(old)[1]:
        return True
    if new.hints.own_catalog != old.hints.own_catalog:
        return bool(new.hints.own_catalog)
    return _link(new) != _link(old) or new.hints.storage_layer not in ("", old.hints.storage_layer)

"""Turning events' statements into claims, within bounds.

A sender's scope is the job namespaces that it may report on. Its claims name only the events of
those namespaces, and take room only from that scope.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from math import inf, nextafter
from typing import NamedTuple

from gateway.events.identifiers import Identifier
from gateway.events.model import Summary, epoch_seconds
from gateway.locations.statements import Statement, TableAt, TableGone
from gateway.transform.rewrite.learned import EVERYONE, Claim, Evidence, LearnedLocations, Scope

MOST_CLAIMS = 50_000
"""In one scope."""
MOST_CLAIMS_PER_PATH = 32
"""In one scope."""
# JWTs can bring any number of limited scopes. Together they get the room of this many full ones.
_FULL_LIMITED_SCOPES = 4

ClaimKey = tuple[str, float]
"""A path, and the time from which a claim on it holds."""


class ClaimChange(NamedTuple):
    scope: Scope
    path: str
    evidence: Evidence | None


class _ScopeIndex:
    def __init__(self) -> None:
        self.count = 0
        # Both start with the path that was heard of longest ago.
        self.current: OrderedDict[str, Evidence] = OrderedDict()
        self.ended: OrderedDict[str, None] = OrderedDict()


class LocationRecorder:
    def __init__(self, most_claims: int = MOST_CLAIMS) -> None:
        self.claims = LearnedLocations()
        self.count = 0
        self.forgotten = 0
        """How many claims have given way to the bounds."""
        self.unsaved: dict[ClaimKey, Claim | None] = {}
        """What a store has yet to be told; None for a claim to delete."""
        self._most_claims = most_claims
        self._scopes = {EVERYONE: _ScopeIndex()}
        self._places_of: defaultdict[Identifier, set[tuple[Scope, str]]] = defaultdict(set)

    @property
    def paths(self) -> int:
        return sum(len(each.current) for each in self._scopes.values())

    def is_claimed(self, scope: Scope, path: str) -> bool:
        """Tell whether this scope, or a sender without limits, has ever spoken of the path."""
        return bool(self._history(path, scope, EVERYONE))

    def changes(
        self, statements: Iterable[Statement], summary: Summary, scope: Scope
    ) -> list[ClaimChange]:
        """Return what is news among the statements of an event that a sender of this scope sent."""
        found: dict[tuple[Scope, str], Evidence | None] = {}
        for each in statements:
            if type(each) is TableAt:
                if self._is_news(each, scope, summary.namespace):
                    found[scope, each.path] = each.evidence
            elif type(each) is TableGone and summary.event_type not in ("FAIL", "ABORT"):
                for place in self._ended_by(each, scope, summary.namespace):
                    found.setdefault(place, None)
        return [ClaimChange(*place, evidence) for place, evidence in found.items()]

    def apply(self, changes: Iterable[ClaimChange], event_time: str, now: float) -> None:
        """An event that is late or sent again does not undo what a newer one said."""
        said_at = min(now, epoch_seconds(event_time, inf))
        for scope, path, evidence in changes:
            if any(said_at < each.event_time for each in self._history(path, scope, EVERYONE)):
                continue
            last = max((each.since for each in self.claims.histories.get(path, ())), default=-inf)
            claim = Claim(max(now, nextafter(last, inf)), said_at, evidence, scope)
            self.unsaved[path, claim.since] = claim
            self.put((path, claim.since), claim)
            self._trim(scope, path)

    def put(self, key: ClaimKey, claim: Claim | None) -> None:
        """Add or delete one claim, as when it is read from a store."""
        path, since = key
        old = self.claims.histories.get(path, ())
        replaced = next((each for each in old if each.since == since), None)
        if replaced == claim:
            return
        kept = filter(None, [*(each for each in old if each is not replaced), claim])
        if history := tuple(sorted(kept, key=lambda each: (each.event_time, each.since))):
            self.claims.histories[path] = history
        else:
            del self.claims.histories[path]
        self.claims.version += 1
        for changed, step in ((claim, 1), (replaced, -1)):
            if changed:
                self._reindex(changed.scope, path, step)

    def _history(self, path: str, *scopes: Scope) -> list[Claim]:
        return [each for each in self.claims.histories.get(path, ()) if each.scope in scopes]

    def _seen_from(self, path: str, job_namespace: str) -> Evidence | None:
        newest_first = reversed(self.claims.histories.get(path, ()))
        return next((each.evidence for each in newest_first if each.names(job_namespace)), None)

    def _is_news(self, said: TableAt, scope: Scope, job_namespace: str) -> bool:
        index = self._scopes.get(scope)
        if index is None or said.path not in index.current:
            return True
        index.current.move_to_end(said.path)
        if _replaces(said.evidence, index.current[said.path]):
            return True
        # Another scope's claim may hide a limited sender's. No limited one may move everyone's.
        return scope != EVERYONE and _replaces(
            said.evidence, self._seen_from(said.path, job_namespace)
        )

    def _ended_by(
        self, gone: TableGone, scope: Scope, job_namespace: str
    ) -> Iterator[tuple[Scope, str]]:
        """A sender without limits ends a claim in any scope. A limited one hides it in its own."""
        places = set(self._places_of.get(gone.link, ())) if gone.link else set()
        if gone.path:
            places |= {(each.scope, gone.path) for each in self.claims.histories.get(gone.path, ())}
        for owner, path in sorted(places):
            if scope != EVERYONE:
                owner, current = scope, self._seen_from(path, job_namespace)
            else:
                current = self._scopes[owner].current.get(path)
            if current and _ends(gone, path, current):
                yield owner, path

    def _reindex(self, scope: Scope, path: str, step: int) -> None:
        index = self._scopes.setdefault(scope, _ScopeIndex())
        index.count += step
        self.count += step
        index.ended.pop(path, None)
        if evidence := index.current.pop(path, None):
            self._places_of[evidence.link].remove((scope, path))
            if not self._places_of[evidence.link]:
                del self._places_of[evidence.link]
        history = self._history(path, scope)
        if history and (evidence := history[-1].evidence):
            index.current[path] = evidence
            self._places_of[evidence.link].add((scope, path))
        elif history:
            index.ended[path] = None
        elif not index.count and scope != EVERYONE:
            del self._scopes[scope]

    def _trim(self, scope: Scope, path: str) -> None:
        while len(history := self._history(path, scope)) > MOST_CLAIMS_PER_PATH:
            first, second = (each.evidence and each.evidence.link[1] for each in history[:2])
            # If both name one table, the first can stand for the time of both.
            self._forget(path, history[1 if first == second else 0])
        index = self._scopes[scope]
        while index.count > self._most_claims:
            self._forget_stalest(scope)
        while self.count - self._scopes[EVERYONE].count > _FULL_LIMITED_SCOPES * self._most_claims:
            limited = self._scopes.keys() - {EVERYONE}
            self._forget_stalest(max(limited, key=lambda each: self._scopes[each].count))

    def _forget_stalest(self, scope: Scope) -> None:
        index = self._scopes[scope]
        path = next(iter(index.ended or index.current))
        for claim in self._history(path, scope):
            self._forget(path, claim)

    def _forget(self, path: str, claim: Claim) -> None:
        self.forgotten += 1
        if self.unsaved.pop((path, claim.since), None) is None:
            self.unsaved[path, claim.since] = None
        self.put((path, claim.since), None)


def _ends(gone: TableGone, path: str, current: Evidence) -> bool:
    # Two tables can lie at one path, and dropping the other leaves this one.
    is_there = path == gone.path and (gone.link is None or gone.link[1] == current.link[1])
    return is_there or gone.link == current.link


def _replaces(new: Evidence, old: Evidence | None) -> bool:
    """Spark describes one table with more facets or fewer, by the kind of its command."""
    if old is None or new.link[1] != old.link[1]:
        return True
    if new.catalog != old.catalog:
        return bool(new.catalog)
    return new.link != old.link or new.layer not in ("", old.layer)

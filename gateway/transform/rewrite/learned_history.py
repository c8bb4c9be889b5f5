"""Turning events' statements into claims, within bounds."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from math import inf, nextafter

from gateway.events.event_time import epoch_seconds
from gateway.events.identifiers import Identifier
from gateway.transform.rewrite.learned import Claim, Claims, Evidence
from gateway.transform.rewrite.learned_statements import Statement, TableAt, TableGone

MOST_CLAIMS = 50_000
MOST_CLAIMS_PER_PATH = 32

ClaimKey = tuple[str, float]
"""A path, and the time from which a claim on it holds."""
Change = tuple[str, Evidence | None]


class ClaimKeeper:
    def __init__(self, most_claims: int = MOST_CLAIMS) -> None:
        self.claims = Claims()
        self.count = 0
        self.forgotten = 0
        """How many claims have given way to the bounds."""
        self.unsaved: dict[ClaimKey, Claim | None] = {}
        """What a store has yet to be told; None for a claim to delete."""
        self._most_claims = most_claims
        # Both start with the path that was heard of longest ago.
        self._current: OrderedDict[str, Evidence] = OrderedDict()
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._paths_of: defaultdict[Identifier, set[str]] = defaultdict(set)

    @property
    def paths(self) -> int:
        return len(self._current)

    def changes(self, statements: Iterable[Statement], event_type: str | None) -> list[Change]:
        """Return what is news among an event's statements."""
        found: dict[str, Evidence | None] = {}
        for each in statements:
            if type(each) is TableAt:
                if current := self._current.get(each.path):
                    self._current.move_to_end(each.path)
                if current is None or _replaces(each.evidence, current):
                    found[each.path] = each.evidence
            elif type(each) is TableGone and event_type not in ("FAIL", "ABORT"):
                for path in self._ended_by(each):
                    found.setdefault(path, None)
        return list(found.items())

    def apply(self, changes: Iterable[Change], event_time: str, now: float) -> None:
        """An event that is late or sent again does not undo what a newer one said."""
        said_at = min(now, epoch_seconds(event_time, inf))
        for path, evidence in changes:
            last = self.claims.histories.get(path, (Claim(-inf, -inf, None),))[-1]
            if said_at >= last.event_time:
                claim = Claim(max(now, nextafter(last.since, inf)), said_at, evidence)
                self.unsaved[path, claim.since] = claim
                self.put((path, claim.since), claim)
                self._trim(path)

    def put(self, key: ClaimKey, claim: Claim | None) -> None:
        """Add or delete one claim, as when it is read from a store."""
        path, since = key
        old = self.claims.histories.get(path, ())
        others = [each for each in old if each.since != since]
        history = tuple(sorted([*others, claim] if claim else others, key=lambda each: each.since))
        if history == old:
            return
        self.count += len(history) - len(old)
        self.claims.version += 1
        self._unindex(path)
        if not history:
            del self.claims.histories[path]
            return
        self.claims.histories[path] = history
        if evidence := history[-1].evidence:
            self._current[path] = evidence
            self._paths_of[evidence.link].add(path)
        else:
            self._ended[path] = None

    def _unindex(self, path: str) -> None:
        self._ended.pop(path, None)
        if evidence := self._current.pop(path, None):
            self._paths_of[evidence.link].remove(path)
            if not self._paths_of[evidence.link]:
                del self._paths_of[evidence.link]

    def _ended_by(self, gone: TableGone) -> list[str]:
        paths = list(self._paths_of.get(gone.link, ())) if gone.link else []
        current = self._current.get(gone.path or "")
        # Two tables can lie at one path, and dropping the other leaves this one.
        if gone.path and current and (gone.link is None or gone.link[1] == current.link[1]):
            paths.append(gone.path)
        return paths

    def _trim(self, path: str) -> None:
        while len(history := self.claims.histories[path]) > MOST_CLAIMS_PER_PATH:
            first, second = (each.evidence and each.evidence.link[1] for each in history[:2])
            # If both name one table, the first can stand for the time of both.
            self._forget(path, history[1 if first == second else 0])
        while self.count > self._most_claims:
            stalest = next(iter(self._ended or self._current))
            for claim in self.claims.histories[stalest]:
                self._forget(stalest, claim)

    def _forget(self, path: str, claim: Claim) -> None:
        self.forgotten += 1
        if self.unsaved.pop((path, claim.since), None) is None:
            self.unsaved[path, claim.since] = None
        self.put((path, claim.since), None)


def _replaces(new: Evidence, old: Evidence) -> bool:
    """Spark describes one table with more facets or fewer, by the kind of its command."""
    if new.link[1] != old.link[1]:
        return True
    if new.catalog != old.catalog:
        return bool(new.catalog)
    return new.link != old.link or new.layer not in ("", old.layer)

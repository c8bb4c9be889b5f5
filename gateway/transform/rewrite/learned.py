"""What earlier events have said: which table lay at a path, and which stores have namesakes.

An event is named by what was known when it was accepted. So its names do not depend on when it is
delivered, or how often.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol
from urllib.parse import quote

from msgspec import Struct

from gateway.events.names import glob_matcher
from gateway.transform.rewrite.decision import Decision
from gateway.transform.rewrite.mentions import Mention

LONGEST_PATH = 1024
MOST_SIGHTINGS = 500
"""Of one schema and table, in one scope."""

Scope = tuple[str, ...]
"""Globs on the job namespaces that a sender may report on."""
EVERYONE: Scope = ("*",)

Sender = tuple[str, str]
"""The name of a key, and the namespace of a job."""
NOBODY: Sender = ("", "")
"""Stands in a sighting that only tells where a table lay."""


def scope_of(job_namespaces: Sequence[str]) -> Scope:
    """Senders with the same globs, in any order, have one scope."""
    return EVERYONE if "*" in job_namespaces else tuple(sorted(set(job_namespaces)))


def mount_path(job_namespace: str, uri: str) -> str:
    """Return the path under which a mount is claimed. Workspaces differ in their mounts."""
    return f"{quote(job_namespace, safe='')} {uri}"


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """Says what lies at a path. The order of the fields, here and in `Sighting`, is stored."""

    since: float
    """On the gateway's clock."""
    event_time: float
    evidence: Mention | None
    """None where the table was dropped or renamed."""
    scope: Scope

    def names(self, job_namespace: str | None) -> bool:
        """Tell whether it applies to that namespace's events; None stands for a DatasetEvent."""
        if self.scope == EVERYONE:
            return True
        return job_namespace is not None and glob_matcher(self.scope)(job_namespace)


class Sighting(Struct, frozen=True, array_like=True, gc=False):
    """The first event that spoke of a table in this way."""

    since: float
    mention: Mention
    sender: Sender | None
    """None stands for any, once many have said the same."""


class Learned(Protocol):
    version: int
    """Rises with every change."""

    def claims(self, path: str) -> tuple[Claim, ...]:
        """Return those of all scopes, in the order of their events' times."""

    def sightings(self, subject: str) -> tuple[Sighting, ...]:
        """Return those of all scopes, in the order accepted."""

    def pages(self) -> Iterator[list[tuple[int, int, bytes]]]:
        """Yield all of it as it is stored."""

    def subjects(self) -> Iterator[str]:
        """Yield each that has sightings."""


WasSent = Callable[[Sighting, Decision], bool]
"""Tells whether a target gets such a table from that sender."""


class LearnedView(ABC):
    """What one target's event is named by."""

    def __init__(self, learned: Learned, was_sent: WasSent) -> None:
        self.sightings = learned.sightings
        self.was_sent = was_sent
        self.was_asked = False
        """Whether a name may depend on the claims."""
        self.is_contested = False
        """Whether a name may depend on the target, and on later sightings."""
        self._learned = learned

    @abstractmethod
    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Mention] | None:
        """Return the claimed path that is or contains the URI, and what was said of it."""

    @abstractmethod
    def was_known(self, sighting: Sighting) -> bool: ...

    def _around(self, uri: str) -> Iterator[tuple[str, tuple[Claim, ...]]]:
        """Yield the claims on the path and on each that contains it, nearest first."""
        if len(uri) > LONGEST_PATH:
            uri = uri[: LONGEST_PATH + 1].rpartition("/")[0]
        while "/" in uri:
            if claims := self._learned.claims(uri):
                yield uri, claims
            uri = uri.rpartition("/")[0]


class LearnedAt(LearnedView):
    def __init__(
        self, learned: Learned, was_sent: WasSent, at: float, carried: Mapping[str, float]
    ) -> None:
        """`carried` has the paths that came in another event of the run, with that one's time."""
        super().__init__(learned, was_sent)
        self._at = at
        self.carried = carried
        self.moment = learned.version, at, *carried.items()
        """Equal for two of these that give the same answers, unless a name is contested."""

    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Mention] | None:
        """The event that drops a table still means that table, though it has ended the claim."""
        self.was_asked = True
        at = self.carried.get(uri, self._at)
        for path, claims in self._around(uri):
            for claim in reversed(claims):
                if claim.since > at or not claim.names(job_namespace):
                    continue
                if claim.evidence:
                    return path, claim.evidence
                if not is_dropped:
                    break
        return None

    def was_known(self, sighting: Sighting) -> bool:
        return sighting.since <= self._at


class EachTime(LearnedView):
    """Gives every name that an event could have: no claim at first, then each path's next one."""

    _round = _most = 0
    _knows_all = _is_time_asked = False

    def rounds(self) -> Iterator["EachTime"]:
        while self._round <= self._most:
            self._knows_all = self._is_time_asked = False
            yield self
            if self._is_time_asked:
                self._knows_all = True
                yield self
            self._round += 1

    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Mention] | None:
        candidates = dict.fromkeys(
            (path, claim.evidence)
            for path, claims in self._around(uri)
            for claim in claims
            if claim.evidence and claim.names(job_namespace)
        )
        self._most = max(self._most, len(candidates))
        return list(candidates)[self._round - 1] if 0 < self._round <= len(candidates) else None

    def was_known(self, sighting: Sighting) -> bool:
        self._is_time_asked = True
        return self._knows_all

"""Which table lay at a path, and from when, as events have said.

An event is named by the claims in force when it was accepted. So its names do not depend on when
it is delivered, or how often.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from gateway.events.facets import facet, text
from gateway.events.identifiers import Identifier
from gateway.events.model import Dataset
from gateway.events.names import glob_matcher

LONGEST_PATH = 1024

Scope = tuple[str, ...]
"""Globs on the job namespaces that a sender may report on."""
EVERYONE: Scope = ("*",)


def scope_of(job_namespaces: Sequence[str]) -> Scope:
    """Senders with the same globs, in any order, have one scope."""
    return EVERYONE if "*" in job_namespaces else tuple(sorted(set(job_namespaces)))


def change_of(dataset: Dataset) -> str:
    return text(facet(dataset, "lifecycleStateChange"), "lifecycleStateChange").upper()


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    """What an event said, not the name that it led to, so that a fix to the config applies."""

    link: Identifier
    catalog: str
    """The catalog facet's name, unless that is one that engines give to any table."""
    layer: str
    dataset: bytes
    """A JSON array: the dataset with only the facets that name it, and the event's producer."""


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """The order of the fields, here and in `Evidence`, is the stored format."""

    since: float
    """On the gateway's clock."""
    event_time: float
    evidence: Evidence | None
    """None where the table was dropped or renamed."""
    scope: Scope = EVERYONE
    """Its sender's. A claim that was stored without one is for everyone."""

    def names(self, job_namespace: str | None) -> bool:
        """Tell whether it applies to that namespace's events; None stands for a DatasetEvent."""
        if self.scope == EVERYONE:
            return True
        return job_namespace is not None and glob_matcher(self.scope)(job_namespace)


Histories = dict[str, tuple[Claim, ...]]
"""By URI, with the claims of all scopes, in the order of their events' times."""


class LearnedLocations:
    def __init__(self, histories: Histories | None = None) -> None:
        self.histories = histories or {}
        self.version = 0
        """Whoever changes the histories raises this."""
        self._encoded = -1, b""

    def __reduce__(self) -> tuple[Any, ...]:
        if self._encoded[0] != self.version:
            self._encoded = self.version, msgspec.msgpack.encode(self.histories)
        return _decoded, (self._encoded[1],)

    def around(self, uri: str) -> Iterator[tuple[str, tuple[Claim, ...]]]:
        """Yield the history of the path and of each that contains it, nearest first."""
        if len(uri) > LONGEST_PATH:
            uri = uri[: LONGEST_PATH + 1].rpartition("/")[0]
        while uri and self.histories:
            if history := self.histories.get(uri):
                yield uri, history
            uri = uri.rpartition("/")[0]


@lru_cache(1)
def _decoded(histories: bytes) -> LearnedLocations:
    return LearnedLocations(msgspec.msgpack.decode(histories, type=Histories))


class ClaimChoice(Protocol):
    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Evidence] | None:
        """Return the claimed path that is or contains the URI, and what was said of it."""


class ClaimsInForce:
    __slots__ = ("_at", "_claims", "moment", "was_asked")

    def __init__(self, claims: LearnedLocations, at: float) -> None:
        self._claims = claims
        self._at = at
        self.moment = claims.version, at
        """Equal for two of these that give the same answers."""
        self.was_asked = False

    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Evidence] | None:
        """The event that drops a table still means that table, though it has ended the claim."""
        self.was_asked = True
        for path, history in self._claims.around(uri):
            for claim in reversed(history):
                if claim.since > self._at or not claim.names(job_namespace):
                    continue
                if claim.evidence:
                    return path, claim.evidence
                if not is_dropped:
                    break
        return None


class EachClaim:
    """Chooses no claim at first, and in each later round the next one for every path."""

    def __init__(self, claims: LearnedLocations) -> None:
        self._claims = claims
        self._round = self._most = 0

    def rounds(self) -> Iterator["EachClaim"]:
        while self._round <= self._most:
            yield self
            self._round += 1

    def find(
        self, uri: str, is_dropped: bool, job_namespace: str | None
    ) -> tuple[str, Evidence] | None:
        candidates = dict.fromkeys(
            (path, claim.evidence)
            for path, history in self._claims.around(uri)
            for claim in history
            if claim.evidence and claim.names(job_namespace)
        )
        self._most = max(self._most, len(candidates))
        return list(candidates)[self._round - 1] if 0 < self._round <= len(candidates) else None

"""Finds what each pending event must wait for, by remembering who used each key last."""

from collections.abc import Iterable

from msgspec import Struct

from gateway.buffer.order.lane import Lane
from gateway.events.relations import (
    NO_RELATED_NAMES,
    TO_ALL,
    EventHead,
    RelatedNames,
    Relations,
    Remembered,
    united,
)

_Use = tuple[Lane, int]

_MOST_USUAL_NAMES = 64
"""Each may order a run of the job needlessly."""


class _Run(Struct, gc=False):
    """A run's last pending event, and the names that it may pass on. A backlog has many."""

    lane: Lane
    position: int
    names: RelatedNames


class Dependencies:
    """Events must be added in the order accepted. Finished ones are forgotten by `prune`."""

    def __init__(self, remembered: Remembered) -> None:
        self._remembered = remembered
        self._last: dict[int, _Use] = {}
        self._sharers: dict[int, dict[Lane, int]] = {}
        self._last_to_all: _Use | None = None
        self._runs: dict[int, _Run] = {}
        """By the hash of the run's key, which takes a third of the key's room."""
        self._usual: dict[Lane, _Run] = {}
        """Stands for those of a job's runs that have the same names, which are not in `_runs`."""
        self._others = 0

    @property
    def size(self) -> int:
        """In units of about a hundred bytes, and never too low."""
        runs = len(self._runs) + len(self._usual)
        return len(self._last) + 3 * len(self._sharers) + 2 * runs + self._others

    def add(self, lane: Lane, head: EventHead, relations: Relations, lanes: Iterable[Lane]) -> None:
        """Make the lane's newest event wait for the earlier ones that it is related to."""
        use = lane, head.position
        if head.run and relations.inherits is not None:
            relations = self._inherit(use, head, relations)
        earlier = [self._last_to_all]
        if relations.to_all:
            earlier += ((other, other.tail) for other in lanes)
            self._last_to_all = use
        for key in relations.exclusive:
            earlier.append(self._last.get(key))
            self._last[key] = use
            if key in self._sharers:
                earlier += self._sharers.pop(key).items()
        for key in relations.shared:
            earlier.append(self._last.get(key))
            sharers = self._sharers.setdefault(key, {})
            self._others += lane not in sharers
            sharers[lane] = use[1]
        for other in earlier:
            if other and other[0] is not lane:
                self._others += 2 * lane.wait_for(*other)

    def prune(self, lanes: Iterable[Lane]) -> None:
        self._last = {key: use for key, use in self._last.items() if use[0].owed <= use[1]}
        self._prune_runs()
        self._sharers = {
            key: pending
            for key, sharers in self._sharers.items()
            if (pending := {lane: last for lane, last in sharers.items() if lane.owed <= last})
        }
        self._others = sum(map(len, self._sharers.values())) + 2 * sum(x.waits for x in lanes)

    def _prune_runs(self) -> None:
        self._usual = {lane: run for lane, run in self._usual.items() if lane.owed <= run.position}
        names_before: dict[Lane, RelatedNames] = {}
        kept = {}
        for key, run in self._runs.items():
            lane, names = run.lane, run.names
            if lane.owed > run.position:
                continue
            if names_before.get(lane) == names and sum(map(len, names)) <= _MOST_USUAL_NAMES:
                self._usual.setdefault(lane, run)
            names_before[lane] = names
            if (usual := self._usual.get(lane)) and usual.names == names:
                usual.position = max(usual.position, run.position)
            else:
                kept[key] = run
        self._runs = kept

    def _inherit(self, use: _Use, head: EventHead, relations: Relations) -> Relations:
        known = self._runs.get(run := hash(head.run))
        earlier = known.names if known else self._remembered(head)
        if earlier is None:
            return TO_ALL
        if not known and (usual := self._usual.get(use[0])):
            earlier = united(usual.names, earlier)  # its run may be one of those
        if earlier is NO_RELATED_NAMES:
            self._runs[run] = _Run(*use, relations.parts)
            return relations
        self._runs[run] = _Run(*use, united(earlier, relations.parts))
        return relations.with_earlier(earlier)

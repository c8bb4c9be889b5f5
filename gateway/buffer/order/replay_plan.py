"""What a replay must send besides the chosen events, so that the newest still come last."""

from collections import OrderedDict
from collections.abc import Mapping

from gateway.buffer.order.lane import END
from gateway.events.relations import (
    NO_RELATED_NAMES,
    TO_ALL,
    EventHead,
    Ordering,
    RelatedNames,
    Relations,
    Remembered,
    united,
)

_MOST_RUNS = 50_000


class ReplayPlan:
    """Is shown the retained events in order, and takes those related to any that it has taken.

    A job's later events are related to its earlier ones, so the plan is a first position by job.
    """

    def __init__(
        self,
        chosen: Mapping[str, int],
        target: str,
        ordering: Ordering,
        remembered: Remembered,
    ) -> None:
        self.firsts = dict(chosen)
        self.start = 0 if ordering.carries else min(chosen.values(), default=END)
        """The position from which it must be shown events."""
        self._first_chosen = min(chosen.values(), default=END)
        self._runs: OrderedDict[str, RelatedNames] = OrderedDict()
        self._target = target
        self._ordering = ordering
        self._remembered = remembered
        # Where each key first came into the replay: in any way, and as an exclusive one.
        self._keys: dict[int, int] = {}
        self._exclusive: dict[int, int] = {}
        self._first = self._first_to_all = END

    def add(self, head: EventHead) -> None:
        relations, position = self._relations(head), head.position
        if relations is None or not self._is_related(head, relations):
            return
        self.firsts[head.job] = min(position, self.firsts.get(head.job, END))
        self._first = min(self._first, position)
        if relations.to_all:
            self._first_to_all = min(self._first_to_all, position)
        for key in relations.exclusive:
            self._exclusive.setdefault(key, position)
        for key in (*relations.exclusive, *relations.shared):
            self._keys.setdefault(key, position)

    def would_take(self, head: EventHead) -> bool:
        """For an event that is no longer retained, once all the others have been added."""
        relations = self._relations(head)
        return relations is not None and self._is_related(head, relations)

    def _is_related(self, head: EventHead, relations: Relations) -> bool:
        position = head.position
        return (
            position >= self.firsts.get(head.job, END)
            or position > (self._first if relations.to_all else self._first_to_all)
            or any(position > self._keys.get(key, END) for key in relations.exclusive)
            or any(position > self._exclusive.get(key, END) for key in relations.shared)
        )

    def _relations(self, head: EventHead) -> Relations | None:
        relations = self._ordering.relations(head, self._target)
        if not isinstance(relations, Relations):
            return None
        if relations.inherits is None or not head.run:
            return relations
        # It was sent with what its run had by then, and will be again with what the run has now.
        earlier = self._runs.pop(head.run, NO_RELATED_NAMES)
        self._runs[head.run] = united(earlier, relations.parts)
        if len(self._runs) > _MOST_RUNS:
            self._runs.popitem(last=False)
        if not relations.inherits or head.position < self._first_chosen:
            return relations
        now = self._remembered(head)
        return TO_ALL if now is None else relations.with_earlier(earlier).with_earlier(now)

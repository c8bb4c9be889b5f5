"""Says what pending events wait for. It reads only the buffer, so no gateway need be running."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.buffer.admin import Inspector, NotFound, StoredEvent
from gateway.buffer.protocol import Unavailable
from gateway.events.relations import (
    NO_RELATED_NAMES,
    EventHead,
    Ordering,
    RelatedNames,
    Relations,
    table_in_words,
)

_SEARCHED_FOR_AN_EVENT = 100_000
_SEARCHED_FOR_STATUS = 500

_Related = tuple[EventHead, Relations]
_Way = int | Literal["shared", "exclusive"]
"""How an event has a key. For a read, that is what it says."""


class _Wait(Struct, frozen=True):
    in_own_job: EventHead | None
    in_other_job: EventHead | None
    why: str

    @property
    def behind(self) -> str | None:
        head = self.in_own_job or self.in_other_job
        return head.id if head else None

    def __str__(self) -> str:
        own, other = self.in_own_job, self.in_other_job
        parts = [f"event {own.id} of the same job"] if own else []
        parts += [f"event {other.id} of job {other.job}, {self.why}"] if other else []
        return f"behind {', and '.join(parts)}"


async def with_waits(
    events: list[StoredEvent], buffer: Inspector, ordering_of: Callable[[str], Ordering | None]
) -> list[StoredEvent]:
    """Fill in `behind` and `waits_for`, where the event is near enough to its backlog's start."""
    pending: dict[str, dict[str, StoredEvent]] = defaultdict(dict)
    for event in events:
        for target, delivery in event.targets.items():
            if delivery.state == "pending":
                pending[target][event.id] = event
    for target, wanted in pending.items():
        if (ordering := ordering_of(target)) is None:
            continue
        async with aclosing(_waits(buffer, target, ordering, _SEARCHED_FOR_AN_EVENT)) as waits:
            async for head, find in waits:
                if (found := wanted.pop(head.id, None)) and (wait := find()).behind:
                    known = found.targets[target]
                    found.targets[target] = replace(known, behind=wait.behind, waits_for=str(wait))
                if not wanted:
                    break
    return events


async def first_wait(buffer: Inspector, target: str, ordering: Ordering) -> str | None:
    """Describe the first pending event that waits for another job's."""
    async with aclosing(_waits(buffer, target, ordering, _SEARCHED_FOR_STATUS)) as waits:
        async for head, find in waits:
            if (wait := find()).in_other_job:
                return f"event {head.id} of job {head.job} waits {replace(wait, in_own_job=None)}"
    return None


async def _waits(
    buffer: Inspector, target: str, ordering: Ordering, limit: int
) -> AsyncGenerator[tuple[EventHead, Callable[[], _Wait]]]:
    seen = _Earlier()
    try:
        async with aclosing(buffer.pending_heads(target)) as heads:
            async for head in heads:
                if (limit := limit - 1) < 0:
                    return
                if isinstance(relations := ordering.relations(head, target), Relations):
                    event = head, seen.with_carried(head, relations)
                    yield head, partial(seen.wait_of, *event)
                    seen.add(*event)
    except (Unavailable, NotFound):
        return  # the status says what is wrong with the buffer


class _Earlier:
    """The oldest pending event of each job, and of each key.

    Reads that say the same count as unrelated, since the buffer does not show which was the first.
    """

    def __init__(self) -> None:
        self._by_job: dict[str, EventHead] = {}
        self._by_key: dict[int, dict[_Way, dict[str, _Related]]] = defaultdict(dict)
        self._to_all: dict[str, _Related] = {}
        self._any: dict[str, _Related] = {}
        self._runs: dict[str | None, RelatedNames] = {}

    def with_carried(self, head: EventHead, relations: Relations) -> Relations:
        if relations.inherits is not None and head.run:
            relations = relations.with_earlier(self._runs.get(head.run, NO_RELATED_NAMES))
            self._runs[head.run] = relations.parts
        return relations

    def add(self, head: EventHead, relations: Relations) -> None:
        self._by_job.setdefault(head.job, head)
        groups = [self._any, *([self._to_all] if relations.to_all else ())]
        for key, way in _ways(relations).items():
            ways = self._by_key[key]
            # Of two things said, one always differs from any third.
            is_room = way in ways or sum(isinstance(each, int) for each in ways) < 2
            if is_room or isinstance(way, str):
                groups.append(ways.setdefault(way, {}))
        for by_job in groups:
            if len(by_job) < 2:  # of two jobs, one is always another's
                by_job.setdefault(head.job, (head, relations))

    def wait_of(self, head: EventHead, relations: Relations) -> _Wait:
        groups = [self._any if relations.to_all else self._to_all]
        for key, way in _ways(relations).items():
            ways = self._by_key.get(key, {})
            groups += (ways[other] for other in ways if _must_wait(way, other))
        others = [each for by_job in groups for job, each in by_job.items() if job != head.job]
        if not others:
            return _Wait(self._by_job.get(head.job), None, "")
        other, its = min(others, key=lambda each: each[0].position)
        return _Wait(self._by_job.get(head.job), other, _why(relations, its))


def _ways(relations: Relations) -> dict[int, _Way]:
    ways: dict[int, _Way] = dict.fromkeys(relations.shared, "shared")
    for key in relations.exclusive:
        ways[key] = relations.reads.get(key, "exclusive")
    return ways


def _must_wait(way: _Way, earlier: _Way) -> bool:
    ways = {way, earlier}
    return "exclusive" in ways or (len(ways) == 2 and "shared" not in ways)


def _why(ours: Relations, theirs: Relations) -> str:
    own, others = _ways(ours), _ways(theirs)
    for name, _ in sorted(ours.parts[0] | ours.parts[1]):
        if (key := hash(name)) in others and _must_wait(own[key], others[key]):
            return f"which also uses table {table_in_words(name)}"
    if theirs.job in dict(ours.parts[2]):
        return "which is its parent or root"
    if ours.job in dict(theirs.parts[2]):
        return "whose parent or root it is"
    if ours.to_all or theirs.to_all:
        return "since one of them has too many datasets to compare"
    return "which the target gets under the same name"

"""Puts the sources' logs into one order."""

import heapq
from array import array
from bisect import bisect_right
from collections.abc import AsyncIterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from gateway.events.model import epoch_seconds
from gateway.migrate.source import DeletedEvents, MigrationSource, OldEvent
from gateway.migrate.states import renumbered


class MarkedPosition(Struct, gc=False):
    """A deleted event that something still refers to, and that gets an id of its own for that."""

    position: int
    accepted_at: float
    """As early as it can have been, so that a state's mark binds every event that it may."""


class MergedItem(NamedTuple):
    log: int
    """Counted across the sources."""
    item: OldEvent | DeletedEvents | MarkedPosition
    is_marked: bool
    """Whether something refers to its position, whose new id must then be remembered."""


async def merged(
    sources: Sequence[MigrationSource], read_to: Sequence[int]
) -> AsyncIterator[MergedItem]:
    """Yield what follows the given position of each log, by time and in each log's own order."""
    logs: list[AsyncIterator[MergedItem]] = []
    for source in sources:
        for own_number, marked in enumerate(_marked_positions(source)):
            after = read_to[len(logs)]
            times = {position: at for position, _, at in source.digests() if not own_number}
            items = source.events(own_number, after)
            logs.append(_with_marks(len(logs), items, marked, times, after))
    heap: list[tuple[float, float, MergedItem]] = []

    async def read_on(log: int) -> None:
        if (following := await anext(logs[log], None)) is not None:
            # A request's events have one time, but Kafka has spread them over its partitions.
            item, event_time = following.item, -inf
            if isinstance(item, OldEvent):
                event_time = epoch_seconds(item.record.summary.event_time, -inf)
            heapq.heappush(heap, (item.accepted_at, event_time, following))

    for log in range(len(logs)):
        await read_on(log)
    while heap:
        *_, first = heapq.heappop(heap)
        yield first
        await read_on(first.log)


def _marked_positions(source: MigrationSource) -> list[Sequence[int]]:
    """By log, in order. There are as few as the limits on states and gaps allow."""
    found = [array("q") for _ in range(source.logs)]

    def note(log: int, position: int) -> int:
        found[log].append(position)
        return position

    for state in source.states():
        renumbered(state, note)
    for gap in source.gaps():
        note(gap.log, gap.position)
    for position, *_ in source.digests():
        note(0, position)
    return [array("q", sorted(set(each))) for each in found]


async def _with_marks(
    log: int,
    items: AsyncIterator[OldEvent | DeletedEvents],
    marked: Sequence[int],
    times: Mapping[int, float],
    after: int,
) -> AsyncIterator[MergedItem]:
    """`times` has those of the deleted events whose digests are still kept."""
    index, last_at = bisect_right(marked, after), -inf
    async for item in items:
        is_marked = False
        while index < len(marked) and marked[index] <= item.position:
            if isinstance(item, OldEvent) and marked[index] == item.position:
                is_marked = True
            else:
                last_at = times.get(marked[index], last_at)
                yield MergedItem(log, MarkedPosition(marked[index], last_at), True)
            index += 1
        yield MergedItem(log, item, is_marked)
        if isinstance(item, OldEvent):
            last_at = item.accepted_at
    for position in marked[index:]:
        yield MergedItem(log, MarkedPosition(position, last_at), True)

"""Reading the retained events' footprints, and finding events by them. Both read the topic."""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncIterator, Mapping

from gateway.buffer.admin import EventQuery
from gateway.buffer.footprints import (
    EventGroup,
    FootprintFilter,
    FootprintTally,
    RetainedFootprint,
    footprint_id,
)
from gateway.buffer.kafka import scanning
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.event_record import EventRecord
from gateway.buffer.kafka.records import Place
from gateway.events.footprint import footprint_in

_PAGE_EVENTS = 20_000
_PAGE_BYTES = 4 * 1024 * 1024


async def pages(
    cluster: Cluster, where: Mapping[int, range]
) -> AsyncIterator[list[RetainedFootprint]]:
    tally, count = FootprintTally(), 0
    for number, span in where.items():
        async for _, event in scanning.events(cluster, number, span.start, span.stop):
            group = EventGroup(
                event.key_name, event.event_type, event.targets, 1, event.accepted_at
            )
            tally.add(await _footprint(event), group)
            if (count := count + 1) >= _PAGE_EVENTS or tally.size > _PAGE_BYTES:
                yield tally.page()
                tally, count = FootprintTally(), 0
    yield tally.page()


async def newest_among(
    cluster: Cluster,
    where: Mapping[int, range],
    query: EventQuery,
    among: FootprintFilter,
    limit: int,
) -> list[scanning.Found]:
    """Return the newest matches, newest first and without their bodies."""
    by_partition = []
    for number, span in where.items():
        found: deque[scanning.Found] = deque(maxlen=limit)
        async for offset, event in scanning.events(cluster, number, span.start, span.stop):
            if scanning.matches(query, event) and await _is_among(among, event):
                found.appendleft((Place(number, offset), event.without_body()))
        by_partition.append(found)
    return [*heapq.merge(*by_partition, key=lambda each: -each[1].accepted_at)][:limit]


async def _is_among(among: FootprintFilter, event: EventRecord) -> bool:
    if event.run_id in among.run_ids:
        return True
    return bool(among.footprints) and footprint_id(await _footprint(event)) in among.footprints


async def _footprint(event: EventRecord) -> bytes:
    """A very large event's is not in its record."""
    return event.head(0, 0).footprint or await asyncio.to_thread(footprint_in, event.packed)

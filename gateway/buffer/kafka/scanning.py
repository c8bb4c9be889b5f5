"""Finds events by reading the topic, which has no index."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Mapping
from time import monotonic

from gateway.buffer.admin import EventQuery
from gateway.buffer.kafka.cluster import EARLIEST, LATEST, Cluster
from gateway.buffer.kafka.event_record import EventRecord, accepted_event, event_in
from gateway.buffer.kafka.records import Place
from gateway.buffer.kafka.writer import partition_of
from gateway.events.model import ordering_key

_TEXT_SEARCH_RECORDS = 100_000
"""The console searches by text as one types, so that looks at the newest records only."""
TURN_SECONDS = 0.002
_WIDEST_WINDOW = 4096
_CLOCK_MARGIN_SECONDS = 300

Found = tuple[Place, EventRecord]


def matches(query: EventQuery, event: EventRecord) -> bool:
    if query.text is not None:
        text = query.text.casefold()
        if text not in event.job.casefold() and not (event.run_id or "").startswith(text):
            return False
    return (
        (query.run_id is None or query.run_id.lower() == event.run_id)
        and (query.job is None or ordering_key(query.job) == event.job)
        and (query.job_namespace is None or ordering_key(query.job_namespace) == event.namespace)
        and (query.since is None or event.accepted_at >= query.since)
        and (query.until is None or event.accepted_at <= query.until)
    )


async def events(
    cluster: Cluster, partition: int, start: int, stop: int
) -> AsyncIterator[tuple[int, EventRecord]]:
    """Yield the accepted events with their offsets. Raises `NewerFormat`.

    Whatever the caller does with them, the event loop gets a turn every few milliseconds.
    """
    turn_ends = monotonic() + TURN_SECONDS
    async for message in cluster.read(cluster.access.events, partition, start, stop):
        if event := accepted_event(message):
            yield message.offset, event
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + TURN_SECONDS


async def letter_copy(cluster: Cluster, body: int) -> EventRecord | None:
    """Return an event from the dead-letter topic. Raises `NewerFormat`."""
    message = await cluster.message_at(cluster.access.letters, 0, body)
    return event_in(message) if message else None


async def spans(cluster: Cluster, partitions: int, query: EventQuery) -> dict[int, range]:
    """By partition, the offsets from the first that may match to the partition's end."""
    since = (query.since or 0) - _CLOCK_MARGIN_SECONDS
    when = int(min(since, 2**40) * 1000) if since > 0 else EARLIEST
    starts = await cluster.offsets(cluster.access.events, partitions, when)
    ends = await cluster.offsets(cluster.access.events, partitions, LATEST)
    numbers = range(partitions)
    chosen = numbers if query.job is None else [partition_of(ordering_key(query.job), partitions)]
    return {number: range(starts[number], ends[number]) for number in chosen if starts[number] >= 0}


async def newest(
    cluster: Cluster, where: Mapping[int, range], query: EventQuery, limit: int
) -> list[Found]:
    """Return the newest matches, newest first and without their bodies."""
    by_partition = []
    for number, span in where.items():
        depth = len(span) if query.text is None else _TEXT_SEARCH_RECORDS // len(where)
        by_partition.append(await _newest_in(cluster, number, span[-depth:], query, limit))
    merged = heapq.merge(*by_partition, key=lambda found: -found[1].accepted_at)
    return list(merged)[:limit]


async def _newest_in(
    cluster: Cluster, partition: int, span: range, query: EventQuery, limit: int
) -> list[Found]:
    found: list[Found] = []
    stop, width = span.stop, max(1, min(limit, _WIDEST_WINDOW))
    while stop > span.start and len(found) < limit:
        start = max(span.start, stop - width)
        window = [
            (Place(partition, offset), event.without_body())
            async for offset, event in events(cluster, partition, start, stop)
            if matches(query, event)
        ]
        found += reversed(window)
        stop, width = start, min(width * 4, _WIDEST_WINDOW)
    return found[:limit]

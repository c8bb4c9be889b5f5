"""Fetches again the pending events that were read without room to keep them."""

import asyncio
from collections import deque

from aiokafka import errors

from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.event_record import EventRecord, accepted_event
from gateway.buffer.kafka.leased_partitions import LeasedPartitions
from gateway.buffer.kafka.partition import Partition
from gateway.buffer.kafka.records import Message
from gateway.buffer.kafka.scanning import letter_copy
from gateway.clients.kafka.brokers import CLIENT_ERRORS

_NEAR = 64
"""Offsets. For a record with no wanted one this near behind it, one batch is enough."""
_AGAIN_SECONDS = 0.2


async def keep_loading(cluster: Cluster, leased: LeasedPartitions) -> None:
    while True:
        await leased.bodies_wanted.wait()
        leased.bodies_wanted.clear()
        for partition in [each for each in leased.partitions.values() if each.wanted]:
            try:
                await _load(cluster, partition)
            except CLIENT_ERRORS as error:
                # What retention has taken is counted by the fetcher, within seconds.
                is_gone = isinstance(error, errors.OffsetOutOfRangeError)
                if not (is_gone or getattr(error, "retriable", True)):
                    raise
                await asyncio.sleep(_AGAIN_SECONDS)
            partition.wanted = []
            leased.wake()


async def record_at(cluster: Cluster, partition: Partition, offset: int) -> EventRecord | None:
    if record := partition.bodies.get(offset):
        return record
    if letter := partition.reader.rewinds.expired.get(offset):
        return await letter_copy(cluster, letter.body)
    message = await cluster.message_at(cluster.access.events, partition.number, offset)
    return accepted_event(message) if message else None


async def _load(cluster: Cluster, partition: Partition) -> None:
    """The first is loaded whatever room there is, or an event larger than that would never go."""
    bodies, restarts = partition.bodies, partition.reader.restarts
    first, *others = partition.wanted
    wanted, left = set(partition.wanted), deque([first, *sorted(others)])
    while left and (left[0] == first or bodies.has_room):
        offset = left.popleft()
        if bodies.get(offset):
            continue
        if offset in partition.reader.rewinds.expired:
            found = [(offset, await record_at(cluster, partition, offset))]
        else:
            is_alone = wanted.isdisjoint(range(offset + 1, offset + _NEAR))
            messages = await _fetch(cluster, partition, offset, is_alone)
            found = [
                (each.offset, accepted_event(each))
                for each in messages
                if each.offset in wanted or bodies.has_room_to_read_ahead
            ]
        if partition.reader.restarts != restarts:
            return
        for at, record in found:
            has_room = bodies.has_room if at in wanted else bodies.has_room_to_read_ahead
            if record and (has_room or at == offset) and partition.schedule.has(record.job, at):
                bodies.add(at, record)
        if offset == first and not bodies.get(first):
            if partition.schedule.position_after(first - 1) == first:
                partition.reader.reorder()  # the record is not what it was, so it is judged anew
            return


async def _fetch(
    cluster: Cluster, partition: Partition, offset: int, is_alone: bool
) -> list[Message]:
    place = cluster.access.events, partition.number, offset
    if is_alone and not partition.bodies.has_room_to_read_ahead:
        return (await cluster.fetch(*place, max_bytes=1))[0]
    return (await cluster.fetch(*place))[0]

"""Checkpoints that list more jobs than a commit's metadata can hold.

The list goes to the dead-letter topic, which no replica follows, and the commit says where it is
and what has changed since. Without the list, the commit is still safe to resume from.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.buffer.kafka.checkpoint import MOST_JOBS, Checkpoint, Overflow
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.producer import Outgoing, Producer
from gateway.buffer.kafka.records import OwedJobs, UnverifiedMessage, decode_fact, encode, key_of

_JOBS_PER_RECORD = 4000
"""Fits the least `max_message_bytes`."""
_MOST_RECORDS = 10
"""Enough for a full schedule."""
_MOST_CHANGES = MOST_JOBS - 10
_NOT_OWED = -1


class CheckpointShortener:
    """For one target, while this replica holds its partitions."""

    def __init__(self, target: str, topic: str, producer: Producer) -> None:
        self._target = target
        self._topic = topic
        self._producer = producer
        self._stored: dict[int, tuple[list[int], dict[int, int]]] = {}
        """By partition, the offsets of the latest list and what it holds."""

    async def shorten(self, partition: int, whole: Checkpoint, seconds: float) -> Checkpoint:
        """Raises `Unavailable`."""
        owed = whole.owed
        if len(owed) <= MOST_JOBS:
            self._stored.pop(partition, None)
            return whole
        if len(owed) > _JOBS_PER_RECORD * _MOST_RECORDS:
            return whole.without_jobs()
        records, stored = self._stored.get(partition, ([], {}))
        changes = dict(owed.items() - stored.items())
        changes |= dict.fromkeys(stored.keys() - owed.keys(), _NOT_OWED)
        if len(changes) > _MOST_CHANGES:
            self._stored.pop(partition, None)  # a write that fails may yet replace it
            written = await self._producer.write(self._messages(partition, owed), seconds)
            records, changes = [each.offset for each in written], {}
            self._stored[partition] = records, owed
        overflow = Overflow(records, changes, whole.frontier, whole.pending)
        return replace(whole.without_jobs(), overflow=overflow)

    def _messages(self, partition: int, owed: dict[int, int]) -> Iterator[Outgoing]:
        items = list(owed.items())
        for part, start in enumerate(range(0, len(items), _JOBS_PER_RECORD)):
            some = dict(items[start : start + _JOBS_PER_RECORD])
            fact = OwedJobs(target=self._target, partition=partition, part=part, firsts=some)
            yield self._topic, 0, key_of(fact).encode(), encode(fact)


async def lengthen(cluster: Cluster, checkpoint: Checkpoint) -> Checkpoint:
    """Return the whole checkpoint, or the short one if its list is gone. Raises `NewerFormat`."""
    if (overflow := checkpoint.overflow) is None:
        return checkpoint
    owed: dict[int, int] = {}
    for offset in overflow.records:
        message = await cluster.message_at(cluster.access.letters, 0, offset)
        if message is None or isinstance(message, UnverifiedMessage):
            return checkpoint
        if not isinstance(fact := decode_fact(message.value), OwedJobs):
            return checkpoint
        owed |= fact.firsts
    owed = {job: first for job, first in (owed | overflow.changes).items() if first != _NOT_OWED}
    return replace(
        checkpoint, owed=owed, frontier=overflow.frontier, pending=overflow.pending, overflow=None
    )


def list_keys(target: str, partitions: int) -> list[str]:
    """Name every record that may hold a part of the target's lists."""
    return [
        key_of(OwedJobs(target=target, partition=partition, part=part, firsts={}))
        for partition in range(partitions)
        for part in range(_MOST_RECORDS)
    ]

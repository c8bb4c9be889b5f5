"""Takes the records of several partitions in the order of their timestamps.

So catching up gives the order that reading live would have. Each partition's own order holds
whatever its timestamps say.
"""

import heapq
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence

from gateway.ingest.kafka.intake import TopicRecord


class PartitionMerge:
    def __init__(self, partitions: Iterable[int]) -> None:
        self._queues: dict[int, deque[TopicRecord]] = {number: deque() for number in partitions}

    def empty(self) -> list[int]:
        """Only these are polled, which bounds what is held."""
        return [number for number, queue in self._queues.items() if not queue]

    def add(self, polled: Mapping[int, Sequence[TopicRecord]]) -> None:
        for number, records in polled.items():
            self._queues[number].extend(records)

    def can_take(self, behind: Collection[int]) -> bool:
        """`behind` are the partitions that have records yet to be polled, which may be older."""
        return any(self._queues.values()) and all(self._queues[number] for number in behind)

    def take(self, behind: Collection[int], most: int) -> list[TopicRecord]:
        if not self.can_take(behind):
            return []
        heads = [(queue[0].timestamp, number) for number, queue in self._queues.items() if queue]
        heapq.heapify(heads)
        taken: list[TopicRecord] = []
        while heads and len(taken) < most:
            _, number = heapq.heappop(heads)
            queue = self._queues[number]
            taken.append(queue.popleft())
            if queue:
                heapq.heappush(heads, (queue[0].timestamp, number))
            elif number in behind:
                break
        return taken

"""Sums up each target's backlog from offsets and checkpoints, without reading the events."""

import asyncio
import time
from collections.abc import Mapping
from typing import Protocol

from gateway.buffer.admin import Backlog
from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.cluster import EARLIEST, LATEST, Cluster
from gateway.buffer.kafka.long_checkpoints import lengthen
from gateway.buffer.kafka.offset_ranges import OffsetRanges
from gateway.buffer.kafka.progress import PartitionProgress, checkpoint_of
from gateway.buffer.kafka.records import Place
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.kafka.target_view import TargetView


class CheckpointSource(Protocol):
    """What this replica knows of a target that it has in its config."""

    view: TargetView

    def checkpoints(self) -> dict[int, Checkpoint]: ...


class Overview:
    def __init__(
        self, cluster: Cluster, state: StateTopic, configured: Mapping[str, CheckpointSource | None]
    ) -> None:
        self._cluster = cluster
        self._state = state
        self._configured = configured
        self._samples: dict[Place, tuple[float, int]] = {}
        """The time and size of the records that were first in line at the last look."""

    async def progress_by_partition(self, name: str) -> list[PartitionProgress]:
        target, numbers = self._state.targets[name], range(self._state.partitions)
        commits = await self._cluster.commits(self._cluster.access.group(name), numbers)
        if (registration := target.registration) is None:
            return []
        source = self._configured.get(name)
        own = source.checkpoints() if source else {}
        for number in set(numbers) - own.keys():
            short = checkpoint_of(target, registration, commits, number)
            own[number] = await lengthen(self._cluster, short)
        return [
            PartitionProgress(
                target,
                number,
                OffsetRanges.whole(registration, number, name in self._configured),
                own[number],
            )
            for number in numbers
        ]

    async def progress_by_target(self) -> dict[str, list[PartitionProgress]]:
        names = sorted(self._state.registrations)
        found = {name: await self.progress_by_partition(name) for name in names}
        return {name: partitions for name, partitions in found.items() if partitions}

    async def backlogs(self) -> tuple[dict[str, Backlog], str | None]:
        """Return the backlogs, and why delivery from some partition has stopped, if it has."""
        # Read in this order, the ends are at least as new as the checkpoints.
        topic, count = self._cluster.access.events, self._state.partitions
        starts = await self._cluster.offsets(topic, count, EARLIEST)
        by_target = await self.progress_by_target()
        ends = await self._cluster.offsets(topic, count, LATEST)
        heads = {name: _heads(each, starts, ends) for name, each in by_target.items()}
        await self._sample({place for each in heads.values() for place in each.values()})
        backlogs = {
            name: self._backlog(name, each, heads[name], starts, ends)
            for name, each in by_target.items()
        }
        halts = (one.checkpoint.halted for each in by_target.values() for one in each)
        return backlogs, next(filter(None, halts), None)

    def _backlog(
        self,
        name: str,
        partitions: list[PartitionProgress],
        heads: Mapping[int, Place],
        starts: list[int],
        ends: list[int],
    ) -> Backlog:
        now = oldest = time.time()
        pending = pending_bytes = 0
        for number, progress in enumerate(partitions):
            count = progress.pending(starts[number], ends[number])
            at, size = self._samples.get(heads[number], (now, 0)) if number in heads else (now, 0)
            pending += count
            pending_bytes += count * (progress.checkpoint.mean_size or size)
            oldest = min(oldest, progress.checkpoint.oldest or at)
        target = self._state.targets[name]
        return Backlog(
            pending=pending,
            pending_bytes=pending_bytes,
            oldest_pending_seconds=now - oldest,
            delivered=sum(each.checkpoint.delivered for each in partitions),
            dead_letters=len(target.letters),
            dead_letter_bytes=target.letter_bytes,
            dropped=sum(
                each.dropped(start) for each, start in zip(partitions, starts, strict=True)
            ),
            paused=target.paused,
            removed=name not in self._configured,
        )

    async def _sample(self, places: set[Place]) -> None:
        known = {place: self._samples[place] for place in places & self._samples.keys()}
        wanted = list(places - known.keys())
        topic = self._cluster.access.events
        messages = await asyncio.gather(*(self._cluster.message_at(topic, *p) for p in wanted))
        self._samples = known | {
            place: (message.timestamp / 1000, len(message.value or b""))
            for place, message in zip(wanted, messages, strict=True)
            if message
        }


def _heads(
    partitions: list[PartitionProgress], starts: list[int], ends: list[int]
) -> dict[int, Place]:
    """The first pending record of each partition whose checkpoint does not tell its age."""
    heads = {}
    for number, progress in enumerate(partitions):
        first = progress.offsets.first(max(progress.floor, starts[number]))
        if progress.checkpoint.oldest is None and first < ends[number]:
            heads[number] = Place(number, first)
    return heads

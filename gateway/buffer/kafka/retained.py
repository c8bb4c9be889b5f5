"""Following the retained events as one target gets them."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager

from gateway.buffer.admin import EventQuery
from gateway.buffer.kafka import scanning
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.event_record import EventRecord
from gateway.buffer.kafka.progress import PartitionProgress
from gateway.buffer.protocol import Record
from gateway.buffer.retained import RetainedEvent
from gateway.events.footprint import footprint_in

_PAGE_EVENTS = 500
_PAGE_BYTES = 2 * 1024 * 1024


class KafkaRetained:
    def __init__(
        self,
        cluster: Cluster,
        target: str,
        progress: Callable[[], Awaitable[list[PartitionProgress]]],
        as_unavailable: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._cluster = cluster
        self._target = target
        self._progress = progress
        self._as_unavailable = as_unavailable
        self._known: list[PartitionProgress] = []
        self._next: dict[int, int] = {}
        self._last_history: dict[int, dict[str, int]] = {}
        """By partition and job, the offset of the last event that is for some targets only."""

    async def read_on(self) -> AsyncIterator[list[RetainedEvent]]:
        with self._as_unavailable():
            for number, span in (await self._spans()).items():
                page, room = [], _PAGE_BYTES
                start = max(span.start, self._next.get(number, 0))
                async for offset, event in scanning.events(self._cluster, number, start, span.stop):
                    if not self._is_for_target(number, offset, event):
                        continue
                    if event.targets is not None:
                        self._last_history.setdefault(number, {})[event.job] = offset
                    page.append(retained := _retained(number, offset, event))
                    room -= len(event.packed) + len(retained.record.footprint)
                    if room < 0 or len(page) >= _PAGE_EVENTS:
                        self._next[number] = offset + 1
                        yield page
                        page, room = [], _PAGE_BYTES
                self._next[number] = span.stop
                if page:
                    yield page

    async def lost_until(self) -> float | None:
        ends = []
        with self._as_unavailable():
            for number, span in (await self._spans()).items():
                known = self._known[number]
                if span.start and (_was_rewound(known) or known.offsets.count(0, span.start)):
                    ends.append(await self._first_accepted_at(number, span))
        return max(ends, default=None)

    async def history_may_be_passed(self) -> bool:
        """Partitions are delivered side by side."""
        if len(self._known) == 1:
            return False
        with self._as_unavailable():
            progress = await self._progress()
        return any(
            progress[number].is_pending(job, offset)
            for number, offsets in self._last_history.items()
            for job, offset in offsets.items()
        )

    async def _spans(self) -> dict[int, range]:
        self._known = self._known or await self._progress()
        return await scanning.spans(self._cluster, len(self._known), EventQuery())

    async def _first_accepted_at(self, partition: int, span: range) -> float:
        async for _, event in scanning.events(self._cluster, partition, span.start, span.stop):
            return event.accepted_at
        return time.time()

    def _is_for_target(self, partition: int, offset: int, event: EventRecord) -> bool:
        if event.targets is not None:
            return self._target in event.targets
        known = self._known[partition]
        return offset in known.offsets or _was_rewound(known) or known.is_pending(event.job, offset)


def _was_rewound(progress: PartitionProgress) -> bool:
    """A replay may have sent events from before the target was added; which, is not recorded."""
    return progress.checkpoint.rewinds_begun >= 0


def _retained(partition: int, offset: int, event: EventRecord) -> RetainedEvent:
    head = event.head(partition, offset)
    is_live = event.targets is None
    record = Record(
        summary=event.summary,
        packed=event.packed if is_live else b"",
        size=event.size,
        key_name=event.key_name,
        digest=b"",
        replay=event.replay,
        footprint=head.footprint or (footprint_in(event.packed) if is_live else b""),
        targets=event.targets,
    )
    return RetainedEvent(head, event.accepted_at, record)

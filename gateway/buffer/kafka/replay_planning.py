"""What a replay sends again from one partition to one target, for its count and its rewinds."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Iterator

from gateway.buffer.admin import EventQuery
from gateway.buffer.kafka import scanning
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.event_record import EventRecord
from gateway.buffer.kafka.progress import PartitionProgress
from gateway.buffer.kafka.records import ExpiredLetter, Letter, Place, Purged, Rewind
from gateway.buffer.kafka.state import TargetState
from gateway.buffer.kafka.target_view import TargetView

_ITEMS_PER_REWIND = 200
"""Keeps a record under a megabyte, with the longest names that jobs can have."""


class PartitionPlan:
    """Delivery goes on meanwhile. The owner adds what that makes necessary: see resend.py."""

    def __init__(
        self,
        view: TargetView,
        known: TargetState,
        partition: int,
        progress: PartitionProgress,
        span: range,
    ) -> None:
        self.chosen = self.queued = 0
        self.expired: list[Letter] = []
        """Oldest first."""
        self.purged: list[Purged] = []
        """Those that are sent again all the same."""
        self._view = view
        self._known = known
        self._partition = partition
        self._progress = progress
        self._span = span
        self._plan = view.new_plan()
        self._added: Counter[str] = Counter()

    @property
    def firsts(self) -> dict[str, int]:
        """By job, the first offset to send from the log."""
        return {job: max(first, self._span.start) for job, first in self._plan.firsts.items()}

    async def add_matches(self, cluster: Cluster, query: EventQuery) -> None:
        async for offset, event in self._events(cluster, self._span.start):
            self.chosen += (is_chosen := scanning.matches(query, event))
            if self._takes(offset, event, is_chosen):
                self._count(offset, event)
                if purged := self._known.purged.get(Place(self._partition, offset)):
                    self.purged.append(purged)

    async def add_letters(self, cluster: Cluster, letters: list[Letter]) -> None:
        chosen = {letter.event.offset for letter in letters}
        first, start = min(chosen), self._span.start
        # Later letters are among the later events, whether or not they were chosen.
        for place, letter in sorted(self._known.letter_for.items()):
            if place.partition == self._partition and first <= place.offset < start:
                event = await scanning.letter_copy(cluster, letter.body)
                if event and self._takes(place.offset, event, place.offset in chosen):
                    self.expired.append(letter)
                    self.queued += 1
        async for offset, event in self._events(cluster, max(first, start)):
            is_purged = Place(self._partition, offset) in self._known.purged
            if not is_purged and self._takes(offset, event, offset in chosen):
                self._count(offset, event)

    def requeued_letters(self) -> list[Letter]:
        firsts, end = self.firsts, self._span.stop
        return [
            letter
            for letter in self._known.letters.values()
            if letter.event.partition == self._partition
            and firsts.get(letter.summary.job, end) <= letter.event.offset < end
        ]

    def rewinds(self) -> Iterator[Rewind]:
        """Oldest first, since each takes effect by itself, with all that is related to it."""
        firsts = self.firsts
        items: list[tuple[str, Letter | None]] = [(x.summary.job, x) for x in self.expired]
        items += [(job, None) for job in firsts]
        for start in range(0, len(items), _ITEMS_PER_REWIND):
            some = items[start : start + _ITEMS_PER_REWIND]
            yield Rewind(
                target=self._view.name,
                partition=self._partition,
                token=secrets.token_hex(8),
                jobs={job: firsts.get(job, self._span.start) for job, _ in some},
                end=self._span.stop,
                added=sum(1 if letter else self._added[job] for job, letter in some),
                expired=[
                    ExpiredLetter(letter.event.offset, job, letter.body, letter.body_key)
                    for job, letter in some
                    if letter
                ],
            )

    def _events(self, cluster: Cluster, start: int) -> AsyncIterator[tuple[int, EventRecord]]:
        # An event may have been sent with the datasets of its run's earlier ones.
        start = 0 if self._view.ordering.carries else start
        return scanning.events(cluster, self._partition, start, self._span.stop)

    def _takes(self, offset: int, event: EventRecord, is_chosen: bool) -> bool:
        firsts = self._plan.firsts
        if is_chosen:
            self._plan.choose(event.job, offset)
        if firsts or self._view.ordering.carries:
            self._plan.add(event.head(self._partition, offset))
        return event.job in firsts

    def _count(self, offset: int, event: EventRecord) -> None:
        self.queued += 1
        if not self._progress.is_pending(event.job, offset):
            self._added[event.job] += not self._view.skip_of(event.head(self._partition, offset))

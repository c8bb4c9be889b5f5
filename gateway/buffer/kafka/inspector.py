"""Answers operators' questions from the topics, so that any replica or none can."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from gateway.buffer.admin import (
    Backlog,
    BufferStatus,
    DeadLetter,
    DeadLetterQuery,
    Delivery,
    EventQuery,
    NotFound,
    StoredEvent,
)
from gateway.buffer.footprints import FootprintFilter, RetainedFootprint
from gateway.buffer.kafka import footprints, scanning
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.event_record import EventRecord, accepted_event
from gateway.buffer.kafka.overview import CheckpointSource, Overview
from gateway.buffer.kafka.progress import PartitionProgress
from gateway.buffer.kafka.records import Letter, NewerFormat, Place
from gateway.buffer.kafka.retained import KafkaRetained
from gateway.buffer.kafka.state import StateTopic, TargetState
from gateway.buffer.protocol import Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS
from gateway.events.packing import unpack_or_empty
from gateway.events.relations import EventHead

_STATUS_SECONDS = 4
_EVENT_ID = re.compile(r"([0-9]{1,4})-([0-9]{1,18})")
_LETTER_ID = re.compile(r"[0-9]{1,18}")


class KafkaInspector:
    def __init__(
        self, cluster: Cluster, state: StateTopic, configured: Mapping[str, CheckpointSource | None]
    ) -> None:
        self.retention_seconds: float | None = None
        self._cluster = cluster
        self._access = cluster.access
        self._state = state
        self._configured = configured
        self._overview = Overview(cluster, state, configured)
        self._backlogs: dict[str, Backlog] = {}

    async def status(self) -> BufferStatus:
        """While the brokers are away, give the last figures and the problem."""
        try:
            with self._as_unavailable():
                async with asyncio.timeout(_STATUS_SECONDS):
                    await self._catch_up()
                    self._backlogs, problem = await self._overview.backlogs()
        except Unavailable as error:
            problem = str(error)
        return self._last_status(problem)

    async def search(self, query: EventQuery, limit: int) -> list[StoredEvent]:
        return await self._search(query, None, limit)

    async def search_among(
        self, query: EventQuery, among: FootprintFilter, limit: int
    ) -> list[StoredEvent]:
        return await self._search(query, among, limit)

    async def footprints(self) -> AsyncIterator[list[RetainedFootprint]]:
        with self._as_unavailable():
            await self._catch_up()
            where = await scanning.spans(self._cluster, self._state.partitions, EventQuery())
            async for page in footprints.pages(self._cluster, where):
                yield page

    async def event(self, event_id: str) -> tuple[StoredEvent, bytes]:
        with self._as_unavailable():
            await self._catch_up()
            match = _EVENT_ID.fullmatch(event_id)
            place = Place(int(match[1]), int(match[2])) if match else None
            if place is None or (event := await self._load(place)) is None:
                raise NotFound(f"the buffer has no event {event_id!r}")
            by_target = await self._overview.progress_by_target()
        return self._describe(place, event, by_target), unpack_or_empty(event.packed)

    async def dead_letters(
        self, query: DeadLetterQuery, limit: int, after: str | None = None
    ) -> list[DeadLetter]:
        with self._as_unavailable():
            await self._catch_up()
        if after is not None and not _LETTER_ID.fullmatch(after):
            raise NotFound(f"there is no dead letter {after!r}")
        letters = sorted(self._letters(query), key=lambda letter: -letter.body)
        page = (letter for letter in letters if after is None or letter.body < int(after))
        return [
            DeadLetter(
                id=str(letter.body),
                target=letter.target,
                status=letter.status,
                reason=letter.reason,
                detail=letter.detail,
                at=letter.at,
                event_id=str(letter.event),
                summary=letter.summary,
            )
            for letter in islice(page, limit)
        ]

    async def pending_heads(self, target: str) -> AsyncGenerator[EventHead]:
        with self._as_unavailable():
            await self._catch_up()
            where = await scanning.spans(self._cluster, self._state.partitions, EventQuery())
            for number, progress in enumerate(await self._overview.progress_by_partition(target)):
                span = progress.floor, where[number].stop
                async for offset, event in scanning.events(self._cluster, number, *span):
                    if self._is_pending(target, progress, Place(number, offset), event):
                        yield event.head(number, offset)

    async def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        with self._as_unavailable():
            await self._catch_up()
            if dead_letters:
                letters = self._letters(DeadLetterQuery(target=target))
                events = self._copies({letter.event: letter.body for letter in letters})
            else:
                events = self._pending(self._names(target))
            async for event in events:
                yield unpack_or_empty(event.packed)

    async def export_all(self) -> AsyncIterator[bytes]:
        with self._as_unavailable():
            await self._catch_up()
            where = await scanning.spans(self._cluster, self._state.partitions, EventQuery())
            letters = self._letters(DeadLetterQuery())
            expired = {
                each.event: each.body
                for each in letters
                if each.event.offset not in where.get(each.event.partition, ())
            }
            async for event in self._copies(expired):
                yield unpack_or_empty(event.packed)
            for number, span in where.items():
                async for _, event in scanning.events(self._cluster, number, span.start, span.stop):
                    yield unpack_or_empty(event.packed)

    def retained(self, target: str) -> KafkaRetained:
        async def progress() -> list[PartitionProgress]:
            await self._catch_up()
            self._target(target)
            return await self._overview.progress_by_partition(target)

        return KafkaRetained(self._cluster, target, progress, self._as_unavailable)

    async def close(self) -> None:
        self._cluster.close()

    async def _search(
        self, query: EventQuery, among: FootprintFilter | None, limit: int
    ) -> list[StoredEvent]:
        with self._as_unavailable():
            await self._catch_up()
            where = await scanning.spans(self._cluster, self._state.partitions, query)
            if among is None:
                found = await scanning.newest(self._cluster, where, query, limit)
            else:
                found = await footprints.newest_among(self._cluster, where, query, among, limit)
            by_target = await self._overview.progress_by_target()
        return [self._describe(place, event, by_target) for place, event in found]

    async def _catch_up(self) -> None:
        await self._state.sync()

    @contextlib.contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except CLIENT_ERRORS as error:
            raise Unavailable(self._access.explain(error)) from error
        except NewerFormat as error:
            raise Unavailable(str(error)) from error

    def _last_status(self, problem: str | None) -> BufferStatus:
        known = {
            name: replace(backlog, removed=name not in self._configured)
            for name, backlog in self._backlogs.items()
        }
        return BufferStatus(
            type="kafka",
            targets={name: Backlog() for name in self._configured} | known,
            retention_seconds=self.retention_seconds,
            problem=problem,
        )

    def _target(self, name: str) -> TargetState:
        if name not in (known := self._state.registrations):
            raise NotFound(f"there is no target {name!r}; there are: {', '.join(sorted(known))}")
        return self._state.targets[name]

    def _names(self, target: str | None) -> list[str]:
        if target is None:
            return list(self._state.registrations)
        self._target(target)
        return [target]

    def _letters(self, query: DeadLetterQuery) -> list[Letter]:
        ids = {int(each) for each in query.ids if _LETTER_ID.fullmatch(each)}
        found: list[Letter] = []
        for name in self._names(query.target):
            letters = self._state.targets[name].letters
            chosen = [letters[n] for n in ids & letters.keys()] if query.ids else letters.values()
            found += (letter for letter in chosen if _matches(query, letter))
        return found

    async def _load(self, place: Place) -> EventRecord | None:
        if place.partition >= self._state.partitions:
            return None
        if message := await self._cluster.message_at(self._access.events, *place):
            return accepted_event(message)
        for target in list(self._state.targets.values()):
            if letter := target.letter_for.get(place):
                return await anext(self._copies({place: letter.body}), None)
        return None

    async def _copies(self, bodies: Mapping[Place, int]) -> AsyncIterator[EventRecord]:
        """Yield events from the dead-letter topic, in the order of their acceptance."""
        for place in sorted(bodies):
            if event := await scanning.letter_copy(self._cluster, bodies[place]):
                yield event

    async def _pending(self, names: Iterable[str]) -> AsyncIterator[EventRecord]:
        found = {name: await self._overview.progress_by_partition(name) for name in names}
        where = await scanning.spans(self._cluster, self._state.partitions, EventQuery())
        for number in where if any(found.values()) else ():
            by_target = {name: each[number] for name, each in found.items() if each}
            expired = (letter for progress in by_target.values() for letter in progress.expired)
            async for event in self._copies({Place(number, r.offset): r.body for r in expired}):
                yield event
            start = min(progress.floor for progress in by_target.values())
            async for offset, event in scanning.events(
                self._cluster, number, start, where[number].stop
            ):
                place = Place(number, offset)
                if any(self._is_pending(*each, place, event) for each in by_target.items()):
                    yield event

    def _is_pending(
        self, target: str, progress: PartitionProgress, place: Place, event: EventRecord
    ) -> bool:
        """A checkpoint does not tell which of a waiting job's later events were skipped."""
        if not progress.is_pending(event.job, place.offset):
            return False
        if source := self._configured.get(target):
            return source.view.skip_of(event.head(*place)) is None
        return event.targets is None or target in event.targets

    def _describe(
        self, place: Place, event: EventRecord, by_target: Mapping[str, list[PartitionProgress]]
    ) -> StoredEvent:
        targets = {}
        for name, each in by_target.items():
            progress = each[place.partition]
            if letter := self._state.targets[name].letter_for.get(place):
                targets[name] = Delivery(
                    state="dead",
                    at=letter.at,
                    reason=letter.reason,
                    detail=letter.detail,
                    status=letter.status,
                    dead_letter=str(letter.body),
                )
            elif purged := self._state.targets[name].purged.get(place):
                targets[name] = Delivery(state="purged", at=purged.at)
            elif self._is_pending(name, progress, place, event):
                targets[name] = Delivery(state="pending")
            elif place.offset in progress.offsets:
                targets[name] = Delivery(state="done")
        return StoredEvent(
            id=str(place),
            accepted_at=event.accepted_at,
            key_name=event.key_name,
            size=event.size,
            summary=event.summary,
            targets=targets,
        )


def _matches(query: DeadLetterQuery, letter: Letter) -> bool:
    reason = (query.reason or "").casefold()
    return (
        (reason in (letter.reason, str(letter.status or "")) or reason in letter.detail.casefold())
        and (query.since is None or letter.at >= query.since)
        and (query.until is None or letter.at <= query.until)
    )

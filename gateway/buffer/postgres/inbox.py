"""The way in: any replica accepts events, and the leader moves them into the engine's tables."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from gateway.buffer.engine.database import Database, DatabaseThread
from gateway.buffer.engine.events import LARGEST_HELD_BYTES, event_row, head_of, stored_bytes
from gateway.buffer.engine.group_commit import GroupCommit, RequestAnswer, too_large
from gateway.buffer.engine.open_buffer import OpenBuffer
from gateway.buffer.engine.queue import Arrival
from gateway.buffer.engine.retention import Retention, room_to_be_ready, why_full
from gateway.buffer.engine.run_states import StoredState, read_states
from gateway.buffer.postgres.database import PostgresDatabase, storable
from gateway.buffer.postgres.names import LearnedChanges, write_learned
from gateway.buffer.protocol import BufferPlan, Full, Receipt, Record, TooLarge, Unavailable
from gateway.events.model import Summary

Learn = Callable[[Sequence[Arrival]], Awaitable[LearnedChanges]]
"""Is shown events in the order accepted, and returns what is learned, to store with them."""

_PATIENCE_SECONDS = 3.5  # the OpenLineage clients give up after five
_RETRY_SECONDS = 0.25
_SLOWEST_BYTES_PER_SECOND = 1024**2
_BYTES_PER_CALL = 8 * 1024**2
_LARGEST_REQUEST_BYTES = 128 * 1024**2  # in base64 it must fit a jsonb value

_GATHER_SECONDS = 0.02
_IDLE_SECONDS = 0.1
_EVENTS_PER_MOVE = 500
_BYTES_PER_MOVE = 2 * 1024**2

_PAGE = f"""
    SELECT id, accepted_at, CASE WHEN length(packed) <= {LARGEST_HELD_BYTES} THEN packed END,
        size, key_name, replay, content, targets, job_namespaces::text,
        kind, job, namespace, run_id, event_type, event_time
    FROM (SELECT *, sum(stored) OVER (ORDER BY id) - stored AS bytes_before FROM inbox
          WHERE id > (SELECT last_event FROM inbox_out) ORDER BY id LIMIT {_EVENTS_PER_MOVE})
    AS page WHERE bytes_before < {_BYTES_PER_MOVE} ORDER BY id"""


class _Accepted(Struct):
    answers: list[RequestAnswer]


class Inbox:
    def __init__(self, thread: DatabaseThread[PostgresDatabase], plan: BufferPlan) -> None:
        self.plan = plan
        self.problem: str | None = None
        self.has_news = asyncio.Event()
        self._thread = thread
        self._room_wanted = self._bytes_under_way = 0
        self._commits = GroupCommit(
            lambda requests: thread.call(_accept, self.plan, requests),
            lambda _: self.has_news.set(),
        )

    async def append(self, records: Sequence[Record]) -> list[Receipt]:
        """A commit whose result is not known is made again, and then finds duplicates."""
        size = sum(map(stored_bytes, records))
        self._bytes_under_way += size
        # A large event takes its time, and so does all that waits behind it.
        seconds = _PATIENCE_SECONDS + self._bytes_under_way / _SLOWEST_BYTES_PER_SECOND
        try:
            async with asyncio.timeout(seconds + _RETRY_SECONDS):
                try:
                    return await self._commits.submit(records)
                except Full:
                    if self.problem:
                        raise
                    # The last moments' deliveries may free room that is not on record yet.
                    await asyncio.sleep(_RETRY_SECONDS)
                    return await self._commits.submit(records)
                except Unavailable:
                    return await _through_an_outage()(self._commits.submit, records)
        except TimeoutError:
            raise Unavailable("PostgreSQL does not answer") from None
        except Unavailable as error:
            refused = size if isinstance(error, Full) else 0
            self._room_wanted = room_to_be_ready(refused, self.plan.settings.max_bytes)
            self.problem = str(error)
            raise
        finally:
            self._bytes_under_way -= size

    async def watch_for_recovery(self) -> None:
        """An unready replica may get no more events, so it has to notice the room by itself."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(Unavailable):
                if self.problem:
                    room, _ = await self._thread.call(_call_accept, self.plan, [])
                    self.problem = self.problem if room < self._room_wanted else None

    async def finish(self) -> None:
        await self._commits.finish()


def _through_an_outage() -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception(lambda error: type(error) is Unavailable),
        wait=wait_fixed(_RETRY_SECONDS),
        stop=stop_after_delay(_PATIENCE_SECONDS - _RETRY_SECONDS),
        reraise=True,
    )


def _accept(db: PostgresDatabase, plan: BufferPlan, requests: list[Sequence[Record]]) -> _Accepted:
    answers: dict[int, RequestAnswer] = {}
    calls: list[dict[int, Sequence[Record]]] = []
    room = 0
    for number, request in enumerate(requests):
        if (size := sum(map(stored_bytes, request))) > _LARGEST_REQUEST_BYTES:
            limit = f"PostgreSQL takes {_LARGEST_REQUEST_BYTES} bytes at once, after compression"
            answers[number] = TooLarge(f"{size} bytes are too many: {limit}")
            continue
        if size >= room:
            calls.append({})
            room = _BYTES_PER_CALL
        calls[-1][number] = request
        room -= size
    for call in calls:
        _, results = _call_accept(db, plan, list(call.values()))
        answers.update(zip(call, (_answer(each, plan) for each in results), strict=True))
    return _Accepted([answers[number] for number in range(len(requests))])


def _call_accept(
    db: PostgresDatabase, plan: BufferPlan, requests: list[Sequence[Record]]
) -> tuple[int, list[int | list[int]]]:
    window = plan.deduplicate_seconds

    def row(record: Record) -> list[Any]:
        fields = event_row(record, deduplicating=window > 0)
        return [*map(storable, fields), [*map(storable, record.job_namespaces)]]

    encoded = msgspec.json.encode([[*map(row, request)] for request in requests]).decode()
    query = "SELECT accept({}, {}, {})"
    [(result,)] = db.only_query(query, encoded, window, plan.settings.max_bytes)
    room, answers = msgspec.json.decode(result)
    return room, answers


def _answer(result: int | list[int], plan: BufferPlan) -> RequestAnswer:
    if isinstance(result, list):
        return [Receipt(str(abs(each)), duplicate=each < 0) for each in result]
    max_bytes = plan.settings.max_bytes
    return too_large(result, max_bytes) if result > max_bytes else Full(why_full(max_bytes))


class LeadersBuffer(OpenBuffer):
    """Lasts as long as one holding of the lease."""

    reader: DatabaseThread[PostgresDatabase]

    def __init__(
        self,
        writer: DatabaseThread[PostgresDatabase],
        reader: DatabaseThread[PostgresDatabase],
        retention: Retention,
        has_news: asyncio.Event,
        learn: Learn,
    ) -> None:
        super().__init__(writer, reader, retention)
        self.has_gone_back = asyncio.Event()
        """Set when the server has lost commits, so that nothing in memory can be trusted."""
        self._has_news = has_news
        self._learn = learn
        self._moved_through = 0
        self._is_moving_stuck = False
        self._moved = asyncio.Condition()

    async def catch_up(self) -> None:
        await super().catch_up()
        query = "SELECT i.last_event FROM inbox_in AS i, inbox_out AS o WHERE i.bytes > o.bytes"
        for (accepted,) in await self.reader.call(PostgresDatabase.only_query, query):
            self._has_news.set()
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS), self._moved:
                    while self._moved_through < accepted:
                        await self._moved.wait()
            except TimeoutError:
                raise Unavailable("new events are still being sorted in; try again") from None

    async def has_recovered(self) -> bool:
        await self.flush()
        return not self._is_moving_stuck

    async def move_events(self) -> None:
        """Nothing tells us of other replicas' events, so the inbox is also looked at when idle."""
        while True:
            self._has_news.clear()
            arrivals = await self._persistently(self.reader.call, _read_page)
            if not arrivals:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._has_news.wait()
                continue
            if arrivals[0][0].position <= self._moved_through:
                self.has_gone_back.set()
                return
            learned = await self._persistently(self._learn, arrivals)
            await self._persistently(self._move, arrivals, learned)
            async with self._moved:
                self._moved.notify_all()
            size = sum(stored_bytes(record) for _, record, _ in arrivals)
            if len(arrivals) < _EVENTS_PER_MOVE and size < _BYTES_PER_MOVE // 2:
                await asyncio.sleep(_GATHER_SECONDS)

    async def _move(self, arrivals: list[Arrival], learned: LearnedChanges) -> None:
        first, last = arrivals[0][0].position, arrivals[-1][0].position
        wanted = self.unknown_states(record for _, record, _ in arrivals)
        self.offer(
            arrivals, await self.writer.call(_move, self.retention, first, last, learned, wanted)
        )
        self._moved_through = last

    async def _persistently(self, step: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        while True:
            try:
                result = await step(*args)
            except Exception as error:
                self._is_moving_stuck = True
                self.note_problem(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._is_moving_stuck = False
                return result


def _read_page(db: PostgresDatabase) -> list[Arrival]:
    page = []
    for event, at, packed, size, key, replay, footprint, targets, scope, *rest in db.only_query(
        _PAGE
    ):
        names = tuple(targets.split()) if targets else None
        globs = msgspec.json.decode(scope, type=tuple[str, ...])
        record = Record(
            Summary(*rest), packed or b"", size, key, b"", replay, footprint, names, globs
        )
        page.append((head_of(event, record), record, at))
    return page


def _move(
    db: Database,
    retention: Retention,
    first: int,
    last: int,
    learned: LearnedChanges,
    wanted_states: Mapping[int, list[str]],
) -> dict[int, dict[str, StoredState]]:
    """Made twice, it changes nothing the second time."""
    size = db.value(
        """UPDATE inbox_out SET last_event = ?, bytes = bytes + moved
            FROM move_events(?, ?) AS moved RETURNING moved""",
        *(last, first, last),
    )
    retention.claim(db, size)
    write_learned(db, learned)
    return read_states(db, wanted_states)

"""The open database and its targets' queues: what ingest, upkeep and operators all work on."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

import structlog

from gateway.buffer.protocol import Unavailable
from gateway.buffer.sqlite import database, progress, rewinding, unrouted
from gateway.buffer.sqlite.queue import SqliteQueue
from gateway.buffer.sqlite.run_states import RunStates
from gateway.buffer.sqlite.space import Space
from gateway.buffer.sqlite.thread import DatabaseThread

log = structlog.get_logger()

_SMALL_EVENT_BYTES = 64 * 1024
_REPAIR_WAIT_SECONDS = 3


class Store:
    def __init__(
        self,
        writer: DatabaseThread,
        reader: DatabaseThread,
        space: Space,
    ) -> None:
        self.writer = writer
        self.reader = reader
        self.space = space
        self.queues: dict[str, SqliteQueue] = {}
        self.changed = asyncio.Event()
        """Set when there is something for upkeep to write or to trim."""
        self.urgent = asyncio.Event()
        """Set when deliveries wait for that."""
        self.problem: str | None = None
        self.rewinds: dict[int, asyncio.Task[int]] = {}
        """The replays being queued, by target id."""
        self.backlog_lock = asyncio.Lock()
        """A trim drops pending events and a rewind adds them: they must not cross."""
        self.damaged = asyncio.Event()
        """Set from the moment that damage is found until the file has been replaced."""
        self.damage: str | None = None
        self.connected = asyncio.Event()
        """Clear only while the file is being replaced, when all calls to it wait."""
        self.connected.set()
        self.connect_loop_reader()
        self._backlog_limits: Mapping[str, int] = {}
        self._refused_bytes = 0
        self._flushing = asyncio.Lock()

    def connect_loop_reader(self) -> None:
        self.loop_reader = database.connect_reader(self.space.settings.path)
        self.loop_reader.execute("PRAGMA busy_timeout = 0")

    def note_damage(self) -> None:
        if not self.damaged.is_set():
            self.damage = "the buffer is damaged, and is being rebuilt"
            self.damaged.set()
            self.connected.clear()

    async def wait_for_repair(self) -> None:
        """A small buffer is rebuilt before anyone minds. Raises `Unavailable` if this is not."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPAIR_WAIT_SECONDS):
                await self.connected.wait()
        if not self.connected.is_set():
            raise Unavailable(self.damage)

    async def set_targets(self, names: list[str], backlog_limits: Mapping[str, int]) -> None:
        await self.writer.call(unrouted.reclaim_from_history)
        while await self.writer.call(unrouted.hand_over_some, names):
            pass
        targets = await self.writer.call(progress.set_targets, names)
        # No await until the queues match the table, or one would be offered the wrong events.
        gone = [self.queues.pop(name) for name in list(self.queues) if name not in targets]
        for queue in gone:
            queue.close()
        added = {
            name: self._new_queue(name, target, paused)
            for name, (target, paused) in targets.items()
            if name not in self.queues
        }
        self.queues.update(added)
        self._backlog_limits = backlog_limits
        self.changed.set()  # a limit may be lower than before
        for queue in added.values():
            queue.begin_rewind()
            self.finish_rewind(queue)  # a restart may have cut one short
        await self.try_to_flush(gone)

    def _new_queue(self, name: str, target: int, paused: bool) -> SqliteQueue:
        states = RunStates(self.reader, lambda: self.loop_reader, target)
        return SqliteQueue(name, target, self.reader, states, self._ask_for_write, paused)

    def _ask_for_write(self, is_urgent: bool) -> None:
        self.changed.set()
        if is_urgent:
            self.urgent.set()

    async def try_to_flush(self, also: Iterable[SqliteQueue] = ()) -> None:
        try:
            await self.flush(also)
        except Unavailable as error:
            self.note_problem(error)

    async def flush(self, also: Iterable[SqliteQueue] = ()) -> None:
        """Write the outcomes finished so far."""
        async with self._flushing:
            queues = [queue for queue in (*self.queues.values(), *also) if queue.finished]
            if not queues:
                return
            finished = {queue.target: queue.finished.copy() for queue in queues}
            await self.writer.call(progress.record, finished)
            for queue in queues:
                queue.written(len(finished[queue.target]))

    async def trim(self) -> None:
        """Hold best-effort targets to their limits. Outcomes must have been flushed."""
        for name, limit in self._backlog_limits.items():
            while await self._trim_some(name, limit):
                pass

    async def _trim_some(self, name: str, limit: int) -> bool:
        async with self.backlog_lock:
            queue = self.queues.get(name)
            if queue is None or queue.rewinding:
                return False
            through = await self.writer.call(progress.trim_backlog, queue.target, limit)
            if through:
                queue.dropped(through)
            return through is not None

    def finish_rewind(self, queue: SqliteQueue) -> asyncio.Task[int]:
        """Queue the stored plan's events, whoever waits for it; the result is their number."""
        self.rewinds[queue.target] = task = asyncio.create_task(self._rewind(queue))
        return task

    async def _rewind(self, queue: SqliteQueue) -> int:
        queued = 0
        while True:
            try:
                # A rewound job's unwritten outcome would later strike its event off the queue.
                if queue.finished:
                    await self.flush()
                step = await self.writer.call(rewinding.advance, queue.target)
            except Exception as error:
                self.note_problem(error)
                await asyncio.sleep(1)
                continue
            if step is None:
                break
            queued += step
        if self.rewinds.get(queue.target) is asyncio.current_task():
            del self.rewinds[queue.target]
        queue.end_rewind()
        self.changed.set()
        return queued

    def note_problem(self, error: Exception, refused_bytes: int = 0) -> None:
        # Having no room for one huge event does not make the gateway unready for the rest.
        self._refused_bytes = min(refused_bytes, _SMALL_EVENT_BYTES, self.space.capacity // 4)
        if self.problem is None and not self.damage:
            is_our_fault = not isinstance(error, Unavailable)
            log.error("the buffer is in trouble", reason=str(error), exc_info=is_our_fault)
        self.problem = str(error)

    async def check_recovery(self) -> None:
        """An unready gateway may get no more events, so it has to notice the room by itself."""
        if self.problem and not await self.writer.call(self.space.claim, self._refused_bytes):
            await self.writer.call(progress.prove_writable)
            self.problem = None
            log.info("the buffer has recovered")

"""The Buffer protocol on SQLite: group commit, and the life of everything behind it."""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path

from gateway.buffer.protocol import CannotOpen, Full, Receipt, Record, Unavailable
from gateway.buffer.sqlite import checkpoints, database, queries, repair, salvage, upkeep
from gateway.buffer.sqlite.admin import SqliteAdmin
from gateway.buffer.sqlite.appending import Appended, Appender, stored_bytes
from gateway.buffer.sqlite.clock import ExpiryClock
from gateway.buffer.sqlite.database import Corrupt
from gateway.buffer.sqlite.queue import SqliteQueue
from gateway.buffer.sqlite.space import Space
from gateway.buffer.sqlite.store import Store
from gateway.buffer.sqlite.thread import DatabaseThread
from gateway.config.root import Config

_Request = tuple[Sequence[Record], asyncio.Future[list[Receipt]]]


async def open_sqlite(config: Config) -> "SqliteBuffer":
    assert config.buffer.type == "sqlite"
    path = config.buffer.path
    with ExitStack() as lock:
        lock.enter_context(database.lock(path))
        try:
            salvage.finish_swap(path)
            try:
                return await _open(config, path, lock)
            except Corrupt:
                await _salvage(config, path)
                return await _open(config, path, lock)
        except (Unavailable, OSError) as error:
            raise CannotOpen(f"buffer.path: {path}: {error}") from error


async def _salvage(config: Config, path: Path) -> None:
    try:
        # This may be half of a copy, whose original is whole: that is for a person to say.
        if missing := database.missing_bytes(path):
            raise Corrupt(f"it has lost its last {missing} bytes")
        await asyncio.to_thread(salvage.salvage, path, config.targets)
    except (Unavailable, OSError, sqlite3.Error) as error:
        raise CannotOpen(
            f"buffer.path: {path / database.FILE_NAME} is damaged and was not rebuilt: {error}. "
            + database.way_out(path)
        ) from error


async def _open(config: Config, path: Path, lock: ExitStack) -> "SqliteBuffer":
    """The buffer takes over the lock once it is open."""
    async with AsyncExitStack() as resources:
        held = resources.enter_context(ExitStack())
        threads = []

        async def start(name: str, *, writes: bool) -> DatabaseThread:
            connect = database.connect_writer if writes else database.connect_reader
            thread = await DatabaseThread.start(f"buffer-{name}", partial(connect, path))
            resources.push_async_callback(thread.close)
            threads.append(thread)
            return thread

        # The writer is closed last, which folds the log into the database.
        writer = await start("writer", writes=True)
        checkpointer = await start("checkpointer", writes=True)
        clock = ExpiryClock()
        clock.resume_from(await writer.call(queries.last_accepted_at))
        store = Store(writer, await start("reader", writes=False), _space(config, clock))
        resources.callback(lambda: store.loop_reader.close())
        admin = SqliteAdmin(await start("inspector", writes=False), store)
        buffer = SqliteBuffer(store, admin, await writer.call(Appender))
        await buffer.configure(config)
        held.enter_context(lock.pop_all())
        buffer.start(checkpointer, threads, resources.pop_all())
        return buffer


class SqliteBuffer:
    def __init__(self, store: Store, admin: SqliteAdmin, appender: Appender) -> None:
        self.admin = admin
        self._loop = asyncio.get_running_loop()
        self._store = store
        self._appender = appender
        self._waiting: list[_Request] = []
        self._committing: asyncio.Future[Appended] | None = None
        self._upkeep: list[asyncio.Task[None]] = []
        self._resources = AsyncExitStack()

    def start(
        self, checkpointer: DatabaseThread, threads: list[DatabaseThread], resources: AsyncExitStack
    ) -> None:
        for thread in threads:
            thread.on_damage = self._store.note_damage
        self._resources = resources
        self._upkeep = [
            asyncio.create_task(upkeep.write_outcomes(self._store)),
            asyncio.create_task(upkeep.tidy(self._store)),
            asyncio.create_task(checkpoints.checkpoint(self._store, checkpointer)),
            asyncio.create_task(repair.repair_when_damaged(self._store, threads)),
        ]

    @property
    def problem(self) -> str | None:
        return self._store.damage or self._store.problem

    def queue(self, target: str) -> SqliteQueue:
        return self._store.queues[target]

    async def configure(self, config: Config) -> None:
        space = _space(config, self._store.space.clock)
        await self._store.writer.call(space.apply)
        limits = {
            name: target.max_backlog_bytes
            for name, target in config.targets.items()
            if target.max_backlog_bytes
        }
        await self._store.set_targets(list(config.targets), limits)
        self._store.space = space

    async def append(self, records: Sequence[Record]) -> list[Receipt]:
        if self._store.damage:
            await self._store.wait_for_repair()
        try:
            return await self._submit(records)
        except Corrupt:
            await self._store.wait_for_repair()
        except Full:
            pass
        try:
            # The last moments' deliveries may have freed room that is not on record yet.
            await self._store.flush()
            await self._store.trim()
            return await self._submit(records)
        except Full as error:
            self._store.note_problem(error, sum(map(stored_bytes, records)))
            raise

    async def close(self) -> None:
        while self._committing:
            await asyncio.wait([self._committing])
        await self._store.try_to_flush()
        while not self._store.connected.is_set():
            await self._store.connected.wait()
        tasks = [*self._upkeep, *self._store.rewinds.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for queue in self._store.queues.values():
            queue.close()
        await self._resources.aclose()

    def _submit(self, records: Sequence[Record]) -> asyncio.Future[list[Receipt]]:
        answer = self._loop.create_future()
        self._waiting.append((records, answer))
        if self._committing is None:
            self._commit_waiting()
        return answer

    def _commit_waiting(self) -> None:
        """Whatever arrives during one sync shares the next."""
        requests, self._waiting = self._waiting, []
        self._committing = self._store.writer.call(
            self._appender.append, self._store.space, [records for records, _ in requests]
        )
        self._committing.add_done_callback(partial(self._committed, requests))

    def _committed(self, requests: list[_Request], commit: asyncio.Future[Appended]) -> None:
        store, self._committing = self._store, None
        if self._waiting:
            self._commit_waiting()
        try:
            appended = commit.result()
        except Exception as error:
            if isinstance(error, Unavailable):
                store.note_problem(error)
            for _, future in requests:
                _answer(future, error)
            return
        # Producers first: they are woken ahead of the deliveries that the offers start.
        for (_, future), answer in zip(requests, appended.answers, strict=True):
            _answer(future, answer)
        if appended.events:
            for queue in store.queues.values():
                queue.offer(appended.events, appended.at)
            store.changed.set()


def _answer(future: asyncio.Future[list[Receipt]], answer: list[Receipt] | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(answer, Exception):
        future.set_exception(answer)
    else:
        future.set_result(answer)


def _space(config: Config, clock: ExpiryClock) -> Space:
    assert config.buffer.type == "sqlite"
    return Space(config.buffer, config.ingest.deduplicate_seconds, clock)

"""The Buffer protocol on PostgreSQL: one replica's connections, and its turns at leading."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from time import monotonic

import structlog
from msgspec.structs import replace

from gateway.buffer.admin import BufferStatus
from gateway.buffer.engine import queries
from gateway.buffer.engine.admin import EngineAdmin
from gateway.buffer.engine.clock import ExpiryClock
from gateway.buffer.engine.database import Database, DatabaseThread
from gateway.buffer.engine.events import first_that_fit
from gateway.buffer.engine.inspector import EngineInspector
from gateway.buffer.engine.queue import TargetQueue
from gateway.buffer.engine.retention import Retention
from gateway.buffer.engine.targets import target_row
from gateway.buffer.postgres.connection import Misconfigured
from gateway.buffer.postgres.database import PostgresDatabase
from gateway.buffer.postgres.inbox import Inbox, LeadersBuffer, Learn
from gateway.buffer.postgres.lease import Lease, lease_seconds
from gateway.buffer.postgres.relay import Relay
from gateway.buffer.protocol import BufferPlan, CannotOpen, Receipt, Record, Unavailable
from gateway.config.sections.buffer import PostgresSettings
from gateway.events.packing import unpack_or_empty

log = structlog.get_logger()

_START_SECONDS = 10
_GOODBYE_SECONDS = 2
"""For each last word with a server that may be hanging."""


def _thread(
    name: str, settings: Callable[[], PostgresSettings], *, writes: bool, epoch: int | None = None
) -> DatabaseThread[PostgresDatabase]:
    return DatabaseThread(name, lambda: PostgresDatabase(settings, writes=writes, epoch=epoch))


async def _briefly(step: Awaitable[object]) -> None:
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(_GOODBYE_SECONDS):
            await step


async def open_postgres(plan: BufferPlan, name: str) -> "PostgresBuffer":
    """It also opens while the server is away. `name` is what `status` calls this replica."""
    buffer = PostgresBuffer(plan, name)
    try:
        await buffer.start()
    except BaseException:
        await buffer.close()
        raise
    return buffer


class PostgresBuffer:
    """Accepts events from the start. It has queues only between `lead` and `step_down`."""

    def __init__(self, plan: BufferPlan, name: str) -> None:
        self._threads = [
            _thread(each, self.settings, writes=each != "inspector")
            for each in ("inbox", "lease", "relay", "inspector")
        ]
        inbox, lease, relay, inspector = self._threads
        self._inbox = Inbox(inbox, plan)
        self.lease = Lease(lease, name)
        self.relay = Relay(relay, self.lease.id)
        self.admin = _PostgresAdmin(inspector, plan, self)
        self.busy_until: dict[str, float] = {}
        """By target, until when on the monotonic clock a request could overtake an earlier one."""
        self._store: LeadersBuffer | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._clock = ExpiryClock()
        self._use(plan)

    async def start(self) -> None:
        self._tasks.append(first := asyncio.create_task(self._check_server()))
        await asyncio.wait([first], timeout=_START_SECONDS)
        if first.done():
            first.result()
        self._tasks += map(
            asyncio.create_task, (self.lease.run(), self._inbox.watch_for_recovery())
        )

    @property
    def problem(self) -> str | None:
        return self.lease.problem or self._inbox.problem

    @property
    def identity(self) -> str:
        return self.lease.buffer_id

    def queue(self, target: str) -> TargetQueue:
        if self._store is None:
            raise Unavailable("this replica does not deliver now; try again")
        return self._store.queues[target]

    async def append(self, records: Sequence[Record]) -> list[Receipt]:
        return await self._inbox.append(records)

    async def configure(self, plan: BufferPlan) -> None:
        """Only the leader's targets count."""
        # The new password comes first, since the rest may fail for want of it.
        old, new = self._inbox.plan, plan.settings.model_dump(include={"url", "password"})
        self._inbox.plan = replace(old, settings=old.settings.model_copy(update=new))
        if store := self._store:
            await store.catch_up()  # what has been accepted so far is for the old targets
            await store.configure(Retention(plan, self._clock))
        self._use(plan)

    async def ask_for_lease(self) -> bool:
        """Tell whether it is ours. If not, each heartbeat asks again until `step_down`."""
        self._want_lease()
        await self.lease.beat()
        return self.lease.epoch > 0

    async def lead(self, learn: Learn) -> None:
        """Open the queues. Raises `Unavailable`."""
        writer = _thread("writer", self.settings, writes=True, epoch=self.lease.epoch)
        reader = _thread("reader", self.settings, writes=False)
        retention = Retention(self._inbox.plan, self._clock)
        store = self._store = LeadersBuffer(writer, reader, retention, self._inbox.has_news, learn)
        self._clock.resume_from(await reader.call(queries.last_accepted_at))
        await store.configure(retention)
        self.busy_until = {}
        for target, seconds in await reader.call(_busy_seconds):
            self.busy_until[target] = monotonic() + seconds
            log.info("waiting for the last leader's request", target=target, seconds=round(seconds))
        store.start(store.move_events())
        self.admin.open_buffer = store

    async def until_deposed(self) -> None:
        assert self._store
        ends = self.lease.until_lost(), self._store.has_gone_back.wait()
        tasks = [asyncio.create_task(each) for each in ends]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()

    async def step_down(self, cut_off: Sequence[str] = ()) -> None:
        """No attempt may be under way. `cut_off` are the targets that did not answer their last."""
        self.admin.open_buffer = None
        store, self._store = self._store, None
        if store:
            if not (self.lease.problem or store.has_gone_back.is_set()):
                await _briefly(self._write_last_words(store, cut_off))
            await store.stop()
            await _briefly(asyncio.gather(store.writer.close(), store.reader.close()))
        await _briefly(self.lease.release())

    async def close(self) -> None:
        await _briefly(self._inbox.finish())
        if self._store:
            await _briefly(self._store.catch_up())
        if self._store or self.lease.wanted_for != "nothing":
            await self.step_down()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if not self.lease.problem:
            await _briefly(self.lease.leave())
        await _briefly(asyncio.gather(*(thread.close() for thread in self._threads)))

    def settings(self) -> PostgresSettings:
        settings = self._inbox.plan.settings
        assert isinstance(settings, PostgresSettings)
        return settings

    async def _write_last_words(self, store: LeadersBuffer, cut_off: Sequence[str]) -> None:
        for target in cut_off:
            await store.writer.call(_note_busy, target, self._inbox.plan.timeouts[target])
        await store.flush()

    def _use(self, plan: BufferPlan) -> None:
        self._inbox.plan, self.admin.settings = plan, plan.settings
        self.lease.seconds = lease_seconds(max(plan.timeouts.values(), default=0))
        if self.lease.wanted_for != "nothing":
            self._want_lease()

    def _want_lease(self) -> None:
        awaits = self.settings().await_migration
        self.lease.wanted_for = "to deliver after a migration" if awaits else "to deliver"

    async def _check_server(self) -> None:
        if isinstance(failure := await self.lease.beat(), Misconfigured):
            raise CannotOpen(f"buffer: {failure}") from failure
        with suppress(Unavailable):
            if not failure and await self._threads[0].call(_fsync) == "off":
                log.warning("PostgreSQL runs with fsync=off, so its crash can lose accepted events")


def _note_busy(db: Database, target: str, seconds: float) -> None:
    statement = "UPDATE targets SET busy_until = now() + ? * interval '1 second' WHERE name = ?"
    db.run(statement, seconds, target)


def _busy_seconds(db: Database) -> list[tuple[str, float]]:
    return db.rows("""SELECT name, CAST(extract(epoch FROM busy_until - now()) AS float8)
        FROM targets WHERE busy_until > now()""")


def _fsync(db: Database) -> str:
    return str(db.value("SELECT current_setting('fsync')"))


class _PostgresAdmin(EngineAdmin):
    def __init__(
        self, thread: DatabaseThread[Database], plan: BufferPlan, buffer: PostgresBuffer
    ) -> None:
        super().__init__(thread, plan.settings)
        self._buffer = buffer

    async def status(self) -> BufferStatus:
        """A scrape must not wait for a server that hangs."""
        if problem := self._buffer.lease.problem:
            raise Unavailable(problem)
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                status = await super().status()
                return replace(status, problem=self._buffer.problem or status.problem)
        raise Unavailable(self._buffer.problem or "PostgreSQL does not answer")


async def open_postgres_inspector(settings: PostgresSettings) -> "_PostgresInspector":
    thread = _thread("inspector", lambda: settings, writes=False)
    try:
        await thread.call(queries.last_event)
    except Unavailable as error:
        await thread.close()
        raise CannotOpen(f"buffer: {error}") from error
    return _PostgresInspector(thread, settings)


class _PostgresInspector(EngineInspector):
    """With no replica running, the newest events may still be in the inbox."""

    async def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        async for body in super().export(target, dead_letters):
            yield body
        is_removed = target and (await self.call(target_row, target))[1]
        if not (dead_letters or is_removed):
            async for body in self._inbox_bodies():
                yield body

    async def export_all(self) -> AsyncIterator[bytes]:
        async for body in super().export_all():
            yield body
        async for body in self._inbox_bodies():
            yield body

    async def _inbox_bodies(self) -> AsyncIterator[bytes]:
        after = 0
        while page := await self.call(_inbox_page, after):
            after = page[-1][0]
            for _, packed in page:
                yield unpack_or_empty(packed)


def _inbox_page(db: Database, after: int) -> list[tuple[int, bytes]]:
    sizes = db.rows("SELECT id, stored FROM inbox WHERE id > ? ORDER BY id LIMIT 500", after)
    chosen = first_that_fit(sizes, 2 * 1024**2)
    return db.rows("SELECT id, packed FROM inbox WHERE id IN ? ORDER BY id", chosen)


@asynccontextmanager
async def migration_writer(settings: PostgresSettings) -> AsyncIterator[DatabaseThread[Database]]:
    """Wait for the lease, and keep it. A leader gives it up once `migration` says 'running'."""
    beats = _thread("lease", lambda: settings, writes=True)
    lease = Lease(beats, f"migrate on {socket.gethostname()}, process {os.getpid()}")
    lease.wanted_for = "to migrate"
    beating = asyncio.create_task(lease.run())
    threads = [beats]
    try:
        await lease.until_won()
        threads.append(_thread("writer", lambda: settings, writes=True, epoch=lease.epoch))
        yield threads[-1]
    finally:
        beating.cancel()
        await _briefly(lease.release())
        await _briefly(lease.leave())
        await _briefly(asyncio.gather(*(thread.close() for thread in threads)))

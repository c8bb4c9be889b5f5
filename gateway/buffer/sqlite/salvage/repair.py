"""Salvaging the file under a running gateway, as soon as any connection finds it damaged."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog
from msgspec.structs import replace

from gateway.buffer.admin import BufferStatus
from gateway.buffer.engine.admin import EngineAdmin
from gateway.buffer.engine.database import Arguments, Database, DatabaseThread, Result
from gateway.buffer.protocol import Corrupt, Unavailable
from gateway.buffer.sqlite.disk import OpenFile
from gateway.buffer.sqlite.file import way_out
from gateway.buffer.sqlite.salvage.rebuild import finish_swap, salvage
from gateway.config.sections.buffer import DatabaseSettings

log = structlog.get_logger()

_AGAIN_SECONDS = 30
_WAIT_SECONDS = 3


class Repairs:
    def __init__(self, store: OpenFile, threads: Sequence[DatabaseThread[Database]]) -> None:
        self.damage: str | None = None
        self.connected = asyncio.Event()
        """Clear only while the file is being replaced, when all calls to it wait."""
        self.connected.set()
        self._damaged = asyncio.Event()
        """Set from the moment that damage is found until the file has been replaced."""
        self._store = store
        self._threads = threads

    async def wait(self) -> None:
        """A small buffer is rebuilt before anyone minds. Raises `Unavailable` if this is not."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self.connected.wait()
        if not self.connected.is_set():
            raise Unavailable(self.damage)

    async def run(self) -> None:
        store = self._store
        while True:
            await self._damaged.wait()
            self.connected.clear()
            log.error("the buffer is damaged; rebuilding it")
            try:
                await self._rebuild()
            except Exception as error:
                advice = way_out(store.retention.directory)
                self.damage = f"the buffer is damaged and cannot be rebuilt: {error}. {advice}"
                log.error("the buffer is in trouble", reason=self.damage)
                self.connected.set()
                await asyncio.sleep(_AGAIN_SECONDS)
                continue
            self.damage = store.problem = None
            self._damaged.clear()
            self.connected.set()
            for queue in store.queues.values():
                queue.read_anew()
            store.changed.set()
            await asyncio.sleep(1)  # a failing disk may damage the new file at once

    def note_failure(self, error: Exception) -> None:
        if isinstance(error, Corrupt) and not self._damaged.is_set():
            self.damage = self._store.problem = "the buffer is damaged, and is being rebuilt"
            self._damaged.set()
            self.connected.clear()

    async def _rebuild(self) -> None:
        """Calls that are made meanwhile wait in their threads' queues, then find the new file."""
        retention, resume = self._store.retention, threading.Event()
        closed = [thread.disconnect_until(resume) for thread in self._threads]
        # Ahead of all those calls, since a connection forgets its settings.
        applied = self._store.writer.call(retention.apply)

        def work(configured: list[str]) -> None:
            try:
                salvage(retention.directory, configured)
            finally:
                finish_swap(retention.directory)

        try:
            await asyncio.gather(*closed)
            await asyncio.to_thread(work, list(self._store.queues))
        finally:
            resume.set()
            await applied


class SqliteAdmin(EngineAdmin):
    """Never raises `Corrupt`, since a file that is in use cannot be read page by page."""

    def __init__(
        self, thread: DatabaseThread[Database], settings: DatabaseSettings, repairs: Repairs
    ) -> None:
        super().__init__(thread, settings)
        self._repairs = repairs

    async def status(self) -> BufferStatus:
        repairs = self._repairs
        for _ in range(2):  # the second time, of the file that has taken a damaged one's place
            try:
                await repairs.wait()
                status = await super().status()
                return replace(status, problem=repairs.damage or status.problem)
            except Corrupt:
                pass
            except Unavailable:
                if not repairs.damage:
                    raise
                break
        return BufferStatus(type="sqlite", targets={}, problem=repairs.damage)

    async def call(
        self, query: Callable[[Database, *Arguments], Result], *args: *Arguments
    ) -> Result:
        for _ in range(2):
            await self._repairs.connected.wait()
            with suppress(Corrupt):
                return await super().call(query, *args)
        raise Unavailable(self._repairs.damage)

"""The routes under /api/imports.

An import lasts as long as the request that began it, which is answered with a report now and then.
However the command ends, even if it is killed, the gateway then puts the live state last.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import structlog
from aiohttp import web
from msgspec.structs import replace

from gateway.admin.replies import reply
from gateway.admin.runtime import Runtime
from gateway.buffer.admin import Conflict, NotFound
from gateway.buffer.protocol import EventSink, Unavailable
from gateway.imports.live_state import LiveState
from gateway.imports.messages import ImportReport
from gateway.imports.spool import EventSpool

_REPORT_SECONDS = 0.25
_LAST_BATCH_SECONDS = 1
"""A command that was killed may have left a batch on its way into the buffer."""

log = structlog.get_logger()


@dataclass
class _Import:
    target: str
    live: LiveState
    report: ImportReport
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    was_cut_off: bool = False


class ImportsApi:
    def __init__(self, runtime: Runtime, sink: EventSink) -> None:
        self._runtime = runtime
        self._sink = sink
        self._imports: dict[str, _Import] = {}
        self._tasks: set[asyncio.Task[ImportReport]] = set()
        self._restoring: dict[str, asyncio.Lock] = {}

    def add_to(self, app: web.Application) -> None:
        app.router.add_post("/api/targets/{target}/imports", self._begin)
        app.router.add_post("/api/imports/{id}/step", self._step)
        app.router.add_post("/api/imports/{id}/end", self._end)
        app.cleanup_ctx.append(self._lifetime)

    async def _lifetime(self, app: web.Application) -> AsyncIterator[None]:
        yield
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _begin(self, request: web.Request) -> web.StreamResponse:
        runtime, target = self._runtime, request.match_info["target"]
        if target not in runtime.health():
            raise NotFound(f"the config has no target {target!r}")
        reader = runtime.buffer_admin
        buffer = runtime.config.buffer
        spool = EventSpool(buffer.path if buffer.type == "sqlite" else None)
        live = LiveState(target, runtime.pipeline(target).order, reader, self._sink, spool)
        try:
            # In this order, an event that is deleted meanwhile is either put aside or counted lost.
            await live.catch_up()
            report = ImportReport(id=uuid.uuid4().hex, lost_until=await reader.lost_until(target))
        except BaseException:
            spool.close()
            raise
        running = self._imports[report.id] = _Import(target, live, report)
        self._tasks.add(task := asyncio.create_task(self._see_through(running, spool)))
        task.add_done_callback(self._tasks.discard)
        response = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while not task.done():
                    await _write(response, replace(report, waits_for=live.waits_for))
                    await asyncio.wait([task], timeout=_REPORT_SECONDS)
                await _write(response, task.result())
        finally:
            running.was_cut_off = not running.ended.is_set()
            running.ended.set()
        return response

    async def _step(self, request: web.Request) -> web.Response:
        """Is called before each batch."""
        running, now = self._find(request), time.time()
        try:
            async with running.reading:
                await running.live.catch_up()
            waits_for = await self._why_to_wait(running.target)
        except Unavailable as error:
            return reply(replace(running.report, waits_for=str(error)))
        no_live_until = None if running.live.has_live_events else now
        return reply(replace(running.report, waits_for=waits_for, no_live_until=no_live_until))

    async def _end(self, request: web.Request) -> web.Response:
        running = self._find(request)
        running.ended.set()
        return reply(running.report)

    def _find(self, request: web.Request) -> _Import:
        running = self._imports.get(request.match_info["id"])
        if running is None or running.ended.is_set():
            raise NotFound("the gateway does not know this import; was it restarted?")
        return running

    async def _why_to_wait(self, target: str) -> str | None:
        """An import must leave producers room, and must not make a best-effort target drop any."""
        config = self._runtime.config
        if target not in config.targets:
            return None
        backlog = (await self._runtime.buffer_admin.status()).targets[target]
        own_limit = config.targets[target].max_backlog_bytes
        if own_limit and backlog.pending_bytes > own_limit / 2:
            return f"the backlog of {target} takes half of its max_backlog_bytes"
        if backlog.pending_bytes > config.buffer.max_bytes / 2:
            return f"the buffer is half full with the backlog of {target}"
        return None

    async def _see_through(self, running: _Import, spool: EventSpool) -> ImportReport:
        live, problem = running.live, None
        try:
            await running.ended.wait()
            if running.was_cut_off:
                await asyncio.sleep(_LAST_BATCH_SECONDS)
            async with self._restoring.setdefault(running.target, asyncio.Lock()), running.reading:
                await live.restore()
        except (Conflict, NotFound, OSError) as error:
            problem = str(error)
            log.warning("live state not restored", target=running.target, problem=problem)
        finally:
            del self._imports[running.report.id]
            spool.close()
        log.info("import ended", target=running.target, sent_again=live.sent_again)
        return replace(running.report, is_over=True, sent_again=live.sent_again, problem=problem)


async def _write(response: web.StreamResponse, report: ImportReport) -> None:
    await response.write(msgspec.json.encode(report) + b"\n")

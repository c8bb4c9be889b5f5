"""The routes under /api, for the console and the commands. They are not a public interface."""

import asyncio
import time
from typing import Annotated

import msgspec
import structlog
from aiohttp import web
from msgspec import Meta, Struct, structs

from gateway import __version__
from gateway.admin import messages
from gateway.admin.cached_answer import CachedAnswer
from gateway.admin.payloads import shown_payload
from gateway.admin.replies import parameters, reply, reply_lines
from gateway.admin.runtime import Runtime, with_live_waits
from gateway.admin.samples import INTERVAL_SECONDS, Sampler
from gateway.admin.status import (
    TargetStatus,
    report_of_replica,
    summarize_buffer,
    without_secrets,
)
from gateway.admin.verify_api import RenamedCounts
from gateway.admin.waiting import first_wait
from gateway.buffer.admin import DeadLetterQuery, EventQuery, NotFound, Replayed
from gateway.datasets.index import DatasetIndex
from gateway.datasets.model import EventSelector, JobsWithoutOutputs
from gateway.delivery.health import Health

_STATUS_PATIENCE_SECONDS = 1

log = structlog.get_logger()


class _Page(Struct):
    limit: Annotated[int, Meta(ge=1, le=messages.LARGEST_PAGE)] = 100
    after: str | None = None
    waits: bool = False


class _Export(Struct):
    target: str | None = None
    dead_letters: bool = False
    all: bool = False


class Api:
    def __init__(
        self,
        runtime: Runtime,
        sampler: Sampler,
        datasets: DatasetIndex,
        without_outputs: CachedAnswer[list[JobsWithoutOutputs]],
        renamed: RenamedCounts,
    ) -> None:
        self._renamed = renamed
        self._without_outputs = without_outputs
        self._datasets = datasets
        self._runtime = runtime
        self._sampler = sampler

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/identity", self._identity),
            web.get("/api/status", self._status),
            web.get("/api/samples", self._samples),
            web.get("/api/events", self._search),
            web.get("/api/events/{id}", self._event),
            web.get("/api/events/{id}/targets/{target}", self._rendering),
            web.get("/api/export", self._export, allow_head=False),
            web.get("/api/dead-letters", self._dead_letters),
            web.post("/api/dead-letters/search", self._search_dead_letters),
            web.post("/api/dead-letters/replay", self._replay_dead_letters),
            web.post("/api/dead-letters/purge", self._purge),
            web.post("/api/targets/{target}/replay", self._replay),
            web.post("/api/targets/{target}/{switch:pause|resume}", self._switch),
            web.post("/api/targets/{target}/events/{id}/skip", self._skip),
            web.post("/api/targets/{target}/forget", self._forget),
        ]

    async def _identity(self, request: web.Request) -> web.Response:
        return reply(messages.Identity(self._runtime.buffer_identity))

    async def _status(self, request: web.Request) -> web.Response:
        runtime = self._runtime
        refreshing = self._without_outputs.refresh(_STATUS_PATIENCE_SECONDS)
        renamed, _ = await asyncio.gather(self._renamed.current(), refreshing)
        own = report_of_replica(runtime.config, runtime.config_problem, runtime.refusals())
        stored = summarize_buffer(await runtime.buffer_admin.status(), runtime.config, own)
        health = runtime.health()
        for name, target in stored.targets.items():
            # Those that a check found gone from the catalog stay noted, for a dump that has them.
            if renamed.get(name, 0) > (target.verified.renamed if target.verified else 0):
                stored.targets[name] = structs.replace(target, has_renamed=True)
        status = structs.replace(
            stored,
            targets={
                name: await self._describe(name, target, health.get(name), stored.buffer.max_bytes)
                for name, target in stored.targets.items()
            },
            running=True,
            version=__version__,
            now=time.time(),
            config_problem=runtime.config_problem,
            discovery=runtime.indexes(),
            receivers=runtime.receivers(),
            jobs_without_outputs=self._without_outputs.value,
        )
        return reply(status)

    async def _describe(
        self, name: str, stored: TargetStatus, health: Health | None, max_bytes: int | None
    ) -> TargetStatus:
        target = self._runtime.config.targets.get(name)
        if target is None or health is None:
            return stored
        pipeline = self._runtime.pipeline(name)
        waiting, failing_events = health.held_for, self._runtime.delivery(name).failing_events()
        if waiting is None and stored.pending > 1:
            waiting = await first_wait(self._runtime.buffer_admin, name, pipeline.order)
        return structs.replace(
            stored,
            waiting=waiting,
            state=health.state(stored, max_bytes),
            type=target.type,
            url=without_secrets(pipeline.adapter.url),
            last_error=health.last_error,
            last_error_at=health.last_error_at,
            last_success_at=health.last_success_at,
            retry_at=health.retry_at,
            suspects=health.suspects,
            failing_events=failing_events,
        )

    async def _samples(self, request: web.Request) -> web.Response:
        targets = {name: list(samples) for name, samples in self._sampler.samples.items()}
        return reply({"interval_seconds": INTERVAL_SECONDS, "targets": targets})

    async def _search(self, request: web.Request) -> web.Response:
        query, page = parameters(request, EventQuery), parameters(request, _Page)
        events = await self._datasets.search(query, parameters(request, EventSelector), page.limit)
        if page.waits:
            events = await with_live_waits(events, self._runtime)
        return reply(messages.Events(events))

    async def _event(self, request: web.Request) -> web.Response:
        event, body = await self._runtime.buffer_admin.event(request.match_info["id"])
        return reply(messages.OpenedEvent(event, body.decode()))

    async def _rendering(self, request: web.Request) -> web.Response:
        runtime, target = self._runtime, request.match_info["target"]
        event, body = await runtime.buffer_admin.event(request.match_info["id"])
        if target not in runtime.config.targets:
            raise NotFound(f"the config has no target {target!r}")
        if not body:
            raise NotFound("the event was damaged in the buffer")
        return reply(await shown_payload(runtime, target, event, body))

    async def _export(self, request: web.Request) -> web.StreamResponse:
        wanted = parameters(request, _Export)
        admin = self._runtime.buffer_admin
        bodies = (
            admin.export_all() if wanted.all else admin.export(wanted.target, wanted.dead_letters)
        )
        return await reply_lines(request, bodies)

    async def _dead_letters(self, request: web.Request) -> web.Response:
        query = parameters(request, DeadLetterQuery, ids=request.query.getall("ids", []))
        page = parameters(request, _Page)
        letters = await self._runtime.buffer_admin.dead_letters(query, page.limit, page.after)
        return reply(messages.DeadLetters(letters))

    async def _search_dead_letters(self, request: web.Request) -> web.Response:
        search = msgspec.json.decode(await request.read(), type=messages.LetterSearch)
        letters = await self._runtime.buffer_admin.dead_letters(search, search.limit, search.after)
        return reply(messages.DeadLetters(letters))

    async def _replay_dead_letters(self, request: web.Request) -> web.Response:
        choice = msgspec.json.decode(await request.read(), type=messages.LetterChoice)
        replayed = await self._runtime.buffer_admin.replay_dead_letters(
            choice, choice.force, choice.dry_run
        )
        log.info("dead letters replayed", target=choice.target, **_counts(replayed))
        return reply(replayed)

    async def _purge(self, request: web.Request) -> web.Response:
        choice = msgspec.json.decode(await request.read(), type=messages.LetterChoice)
        count = await self._runtime.buffer_admin.purge_dead_letters(choice)
        log.info("dead letters purged", target=choice.target, count=count)
        return reply(messages.Count(count))

    async def _replay(self, request: web.Request) -> web.Response:
        target = request.match_info["target"]
        choice = msgspec.json.decode(await request.read(), type=messages.EventChoice)
        admin = self._runtime.buffer_admin
        replayed = await (
            admin.replay_latest(target, choice.dry_run)
            if choice.latest
            else admin.replay(target, choice, choice.force, choice.dry_run)
        )
        log.info("events replayed", target=target, **_counts(replayed))
        return reply(replayed)

    async def _switch(self, request: web.Request) -> web.Response:
        target, paused = request.match_info["target"], request.match_info["switch"] == "pause"
        await self._runtime.buffer_admin.set_paused(target, paused)
        if not paused:
            self._runtime.delivery(target).retry_now()
        log.info("target paused" if paused else "target resumed", target=target)
        return reply({"paused": paused})

    async def _skip(self, request: web.Request) -> web.Response:
        target, event_id = request.match_info["target"], request.match_info["id"]
        delivery = self._runtime.delivery(target)
        await self._runtime.buffer_admin.event(event_id)
        await delivery.skip(event_id)
        event, _ = await self._runtime.buffer_admin.event(event_id)  # this writes the outcome
        log.info("event skipped", target=target, id=event.id, run_id=event.summary.run_id)
        return reply(event.targets[target])

    async def _forget(self, request: web.Request) -> web.Response:
        target = request.match_info["target"]
        count = await self._runtime.buffer_admin.forget_target(target)
        log.info("target forgotten", target=target, count=count)
        return reply(messages.Count(count))


def _counts(replayed: Replayed) -> dict[str, object]:
    return structs.asdict(replayed) | {"changes": len(replayed.changes)}

"""The routes that check and heal a catalog, and the count of renamed names for the status."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import msgspec
from aiohttp import web

from gateway.admin.cached_answer import CachedAnswer
from gateway.admin.replies import parameters, reply_lines
from gateway.admin.runtime import Runtime
from gateway.transform.pipeline import Pipeline
from gateway.verify.model import VerifyChoice, VerifyReport
from gateway.verify.old_names import renamings
from gateway.verify.verifier import Verifier

_PATIENCE_SECONDS = 1


class VerifyApi:
    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/targets/{target}/verify", self._verify),
            web.post("/api/targets/{target}/verify/{id}/heal", self._heal),
        ]

    async def _verify(self, request: web.Request) -> web.StreamResponse:
        choice = parameters(request, VerifyChoice)
        return await _reply(
            request, self._verifier.verify(request.match_info["target"], choice.job)
        )

    async def _heal(self, request: web.Request) -> web.StreamResponse:
        target, key = request.match_info["target"], request.match_info["id"]
        return await _reply(request, self._verifier.heal(target, key))


async def _reply(request: web.Request, reports: AsyncGenerator[VerifyReport]) -> web.StreamResponse:
    async with aclosing(reports):
        return await reply_lines(request, (msgspec.json.encode(each) async for each in reports))


class RenamedCounts:
    """How many of the names that each target was sent are others under today's config."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._counts: dict[str, tuple[Pipeline, CachedAnswer[int]]] = {}

    async def current(self) -> dict[str, int]:
        runtime = self._runtime
        names = [name for name in runtime.health() if runtime.config.targets[name].can_be_read]
        pipelines = {name: runtime.pipeline(name) for name in names}
        outdated = [name for name, it in self._counts.items() if it[0] is not pipelines.get(name)]
        closing = [self._counts.pop(name)[1].close() for name in outdated]
        for name in pipelines.keys() - self._counts.keys():
            count = partial(self._count, name, pipelines[name])
            self._counts[name] = pipelines[name], CachedAnswer("renamed names", count)
        counts = {name: each for name, (_, each) in self._counts.items()}
        await asyncio.gather(
            *closing, *(each.refresh(_PATIENCE_SECONDS) for each in counts.values())
        )
        return {name: each.value or 0 for name, each in counts.items()}

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for _, each in self._counts.values()))

    async def _count(self, target: str, pipeline: Pipeline) -> int:
        graph = self._runtime.buffer_admin.current_graph(target)
        return sum([today.is_changed async for _, today in renamings(graph, pipeline)])

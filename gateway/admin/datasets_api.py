"""The routes under /api/datasets."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from gateway.admin import messages
from gateway.admin.graph import graph_around
from gateway.admin.replies import parameters, reply, reply_lines
from gateway.datasets.changes import knowledge_in, outcomes_in_use
from gateway.datasets.index import DatasetIndex
from gateway.datasets.model import DatasetQuery, DependencyQuery, with_id
from gateway.datasets.suggestions import suggested_yaml


class _Window(Struct):
    limit: Annotated[int, Meta(ge=1, le=messages.LARGEST_PAGE)] = 100


class DatasetsApi:
    def __init__(self, index: DatasetIndex) -> None:
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/datasets", self._page),
            web.get("/api/datasets/one", self._one),
            web.get("/api/datasets/graph", self._graph),
            web.post("/api/datasets/dependencies", self._dependencies),
            web.get("/api/datasets/all", self._all, allow_head=False),
            web.get("/api/datasets/outcomes", self._outcomes, allow_head=False),
            web.get("/api/datasets/knowledge", self._knowledge, allow_head=False),
            web.get("/api/datasets/owners", self._owners, allow_head=False),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        query = replace(parameters(request, DatasetQuery), limit=parameters(request, _Window).limit)
        pages = [page async for page in self._index.datasets(query)]
        return reply(replace(pages[-1], datasets=[e for page in pages for e in page.datasets]))

    async def _one(self, request: web.Request) -> web.Response:
        dataset = await self._index.dataset(request.query.get("id", ""))
        conflicts = [
            asdict(each) | {"datasets": [*map(with_id, each.datasets)]}
            for each in dataset.conflicts
        ]
        yaml = "\n".join(suggested_yaml([dataset]))
        return reply({"dataset": dataset, "conflicts": conflicts, "yaml": yaml})

    async def _graph(self, request: web.Request) -> web.Response:
        return reply(await graph_around(self._index, request.query.get("id", "")))

    async def _dependencies(self, request: web.Request) -> web.StreamResponse:
        query = msgspec.json.decode(await request.read(), type=DependencyQuery)
        pages = self._index.dependencies(query)
        return await reply_lines(request, (msgspec.json.encode(each) async for each in pages))

    async def _all(self, request: web.Request) -> web.StreamResponse:
        pages = self._index.datasets(parameters(request, DatasetQuery))
        return await reply_lines(request, (msgspec.json.encode(each) async for each in pages))

    async def _outcomes(self, request: web.Request) -> web.StreamResponse:
        pages = outcomes_in_use(self._index)
        return await reply_lines(request, (msgspec.json.encode(each) async for each in pages))

    async def _knowledge(self, request: web.Request) -> web.StreamResponse:
        parts = knowledge_in(self._index.pipelines())
        return await reply_lines(request, (msgspec.json.encode(each) async for each in parts))

    async def _owners(self, request: web.Request) -> web.StreamResponse:
        pages = self._index.owners(parameters(request, DatasetQuery))
        return await reply_lines(request, (msgspec.json.encode(each) async for each in pages))

"""The routes under /api/datasets."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import replace

from gateway.admin import messages
from gateway.admin.replies import parameters, reply, reply_lines
from gateway.buffer.admin import NotFound
from gateway.datasets.changes import knowledge_in, outcomes_in_use
from gateway.datasets.index import DatasetIndex
from gateway.datasets.model import DatasetPage, DatasetQuery, Named
from gateway.datasets.suggesting import suggested_yaml


class _Window(Struct):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=messages.LARGEST_PAGE)] = 100


class DatasetsApi:
    def __init__(self, index: DatasetIndex) -> None:
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/datasets", self._page),
            web.get("/api/datasets/one", self._one),
            web.get("/api/datasets/all", self._all, allow_head=False),
            web.get("/api/datasets/outcomes", self._outcomes, allow_head=False),
            web.get("/api/datasets/knowledge", self._knowledge, allow_head=False),
            web.get("/api/datasets/owners", self._owners, allow_head=False),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        window = parameters(request, _Window)
        end = window.offset + window.limit
        page = await self._whole(replace(parameters(request, DatasetQuery), most_resolved=end))
        page.datasets = page.datasets[window.offset : end]
        return reply(page)

    async def _one(self, request: web.Request) -> web.Response:
        wanted = Named(request.query.get("namespace", ""), request.query.get("name", ""))
        for each in (await self._whole(DatasetQuery(only=wanted))).datasets:
            return reply({"dataset": each, "yaml": "\n".join(suggested_yaml([each]))})
        raise NotFound(f"no retained event has the dataset {wanted.name!r}")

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

    async def _whole(self, query: DatasetQuery) -> DatasetPage:
        pages = [page async for page in self._index.datasets(query)]
        pages[-1].datasets = [each for page in pages for each in page.datasets]
        return pages[-1]

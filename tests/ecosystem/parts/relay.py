"""A proxy before a real server, so that a test can fail or watch requests as with a stand-in."""

import asyncio
import inspect

import aiohttp
from aiohttp import web

from tests.support.backend import Backend


class Relay(Backend):
    def __init__(self, server):
        super().__init__()
        self.type, self.path, self._server = server.type, server.path, server

    async def receive(self, request):
        document = await request.json()
        fault = self.fault(document) if self.fault else None
        if status := (await fault if inspect.isawaitable(fault) else fault):
            return web.Response(status=status)
        # A server goes on with a request whose client has died.
        return await asyncio.shield(self._forward(document))

    async def _forward(self, document):
        async with aiohttp.request("POST", self._server.url + self.path, json=document) as response:
            if response.ok:
                self.events.append(document)
            return web.Response(status=response.status, body=await response.read())

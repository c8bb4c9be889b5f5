"""Lets the replica that delivers answer the API for all, since only it has the whole picture."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import aiohttp
import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from msgspec import Struct
from yarl import URL

from gateway.admin.guard import FORWARDED_HEADER
from gateway.admin.replies import reply_in_parts
from gateway.admin.runtime import Runtime
from gateway.buffer.protocol import NoLeader

# These tell what is wrong when no replica delivers, so any replica must be able to answer them.
_ALSO_WITHOUT_LEADER = ("/api/status", "/api/samples")


class _Request(Struct):
    method: str
    path: str
    body: bytes


class _ReplyHead(Struct):
    status: int
    content_type: str


def forwarding(runtime: Runtime) -> Middleware:
    """Must come after the guard: the leader trusts what is forwarded."""

    @web.middleware
    async def forward(request: web.Request, handler: Handler) -> web.StreamResponse:
        is_for_leader = request.path.startswith("/api/") and request.path != "/api/identity"
        if not is_for_leader or (ask := runtime.ask_leader) is None:
            return await handler(request)
        message = _Request(request.method, str(request.rel_url), await request.read())
        try:
            async with aclosing(ask(msgspec.msgpack.encode(message))) as parts:
                return await _pass_back(request, parts)
        except NoLeader:
            if request.path not in _ALSO_WITHOUT_LEADER:
                raise
        return await handler(request)

    return forward


async def _pass_back(request: web.Request, parts: AsyncGenerator[bytes]) -> web.StreamResponse:
    head = msgspec.msgpack.decode(await anext(parts), type=_ReplyHead)
    return await reply_in_parts(request, head.status, head.content_type, parts)


async def answer_forwarded(own_url: URL, secret: str, message: bytes) -> AsyncGenerator[bytes]:
    """Put another replica's request to this one's own admin port."""
    request = msgspec.msgpack.decode(message, type=_Request)
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
        session.request(
            request.method,
            URL(f"{own_url}{request.path}", encoded=True),
            data=request.body or None,
            headers={FORWARDED_HEADER: secret},
        ) as response,
    ):
        content_type = response.headers.get(hdrs.CONTENT_TYPE, "application/json")
        yield msgspec.msgpack.encode(_ReplyHead(response.status, content_type))
        async for part in response.content.iter_any():
            yield part

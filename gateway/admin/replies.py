"""The API's answers. A refusal is `{"error": text for people, "code": a word for programs}`."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.admin import messages
from gateway.buffer.admin import Conflict, NeedsForce, NotFound
from gateway.buffer.protocol import Unavailable
from gateway.workers import WorkerDied

_Parsed = TypeVar("_Parsed")

log = structlog.get_logger()


def parameters(request: web.Request, kind: type[_Parsed], **lists: Any) -> _Parsed:
    """Read the query string. An empty value, as from a blank search box, counts as absent."""
    given = {name: value for name, value in request.query.items() if value}
    return msgspec.convert(given | lists, kind, strict=False)


def reply(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


async def reply_lines(request: web.Request, bodies: AsyncIterator[bytes]) -> web.StreamResponse:
    # Ask for the first before the headers go out, while a refusal can still be sent.
    first = await anext(bodies, None)

    async def lines() -> AsyncIterator[bytes]:
        if first is not None:
            yield messages.as_line(first)
            async for body in bodies:
                yield messages.as_line(body)

    return await reply_in_parts(request, 200, "application/jsonl", lines())


async def reply_in_parts(
    request: web.Request, status: int, content_type: str, parts: AsyncIterator[bytes]
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={"Content-Type": content_type})
    try:
        await response.prepare(request)
        async for part in parts:
            await response.write(part)
    except Exception as error:
        # Only a broken connection can now tell the reader that the answer is not whole.
        log.warning("answer cut short", error=str(error))
        if request.transport:
            request.transport.abort()
    return response


def refuse(status: int, code: str, message: str) -> web.Response:
    return reply({"error": message.encode(errors="replace").decode(), "code": code}, status)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (msgspec.DecodeError, UnicodeError, web.RequestPayloadError) as error:
        return refuse(400, "bad_request", str(error))
    except NotFound as error:
        return refuse(404, "not_found", str(error))
    except NeedsForce as error:
        return refuse(409, "needs_force", str(error))
    except Conflict as error:
        return refuse(409, "conflict", str(error))
    except (Unavailable, WorkerDied) as error:
        return refuse(503, "unavailable", str(error))
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        message = "this is the admin port, which has no such route; events go to server.port"
        return refuse(error.status, "no_route", message)

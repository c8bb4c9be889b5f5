"""The API's answers. A refusal is `{"error": text for people, "code": a word for programs}`."""

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.buffer.archive import Conflict, NeedsForce, NotFound
from gateway.buffer.protocol import Unavailable
from gateway.workers import WorkerDied


def reply(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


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

"""The routes that only the console asks."""

from aiohttp import web
from msgspec import Struct

from gateway.admin.replies import reply
from gateway.admin.runtime import Runtime, with_live_waits
from gateway.targets.base import Answer


class _Ingest(Struct):
    scheme: str
    host: str
    port: int
    needs_key: bool


class _Failures(Struct):
    unavailable: bool
    held_for: str | None
    jobs: dict[str, Answer]


class ConsoleApi:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/ingest", self._ingest),
            web.get("/api/events/{id}/progress", self._progress),
        ]

    async def _ingest(self, request: web.Request) -> web.Response:
        server, auth = self._runtime.config.server, self._runtime.config.auth
        needs_key = not (auth.is_unset or auth.allow_anonymous)
        scheme = "https" if server.tls else "http"
        return reply(_Ingest(scheme, server.host, server.port, needs_key))

    async def _progress(self, request: web.Request) -> web.Response:
        """What can change about an event, and what fails at each target at the same moment."""
        runtime = self._runtime
        event, _ = await runtime.buffer_admin.event(request.match_info["id"])
        [event] = await with_live_waits([event], runtime)
        failures = {
            name: _Failures(health.unavailable, health.held_for, health.failing_jobs)
            for name, health in runtime.health().items()
        }
        return reply({"event": event, "failures": failures})

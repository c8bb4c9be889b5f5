"""A gateway as one of several on PostgreSQL: it delivers only while it holds the lease."""

import asyncio
import gc
from contextlib import suppress
from functools import partial
from time import monotonic

import msgspec
import structlog
from yarl import URL

from gateway.admin.forwarding import answer_forwarded
from gateway.admin.status import report_of_replica
from gateway.buffer.postgres.buffer import PostgresBuffer
from gateway.buffer.postgres.names import StoredNames
from gateway.buffer.protocol import Unavailable
from gateway.clients.transport import may_write
from gateway.config.document import ConfigError
from gateway.locations.learner import Learner
from gateway.service.gateway import Gateway
from gateway.service.stored_names import copy_of

log = structlog.get_logger()

_FINISH_SECONDS = 0.75
"""For requests under way at a hand-over. Only a target that takes longer waits for its own."""
_AGAIN_SECONDS = 1
_START_SECONDS = 5
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Replica:
    def __init__(self, gateway: Gateway, buffer: PostgresBuffer) -> None:
        self._gateway = gateway
        self._buffer = buffer
        self._names = StoredNames(buffer.settings)
        self._task: asyncio.Task[None] | None = None
        self._has_tried = asyncio.Event()
        self._is_stepping_down = self._is_stopping = False
        gateway.ask_leader = buffer.relay.ask
        gateway.routing.before_send = self._before_send
        buffer.lease.report = lambda: msgspec.json.encode(
            report_of_replica(gateway.config, gateway.config_problem, gateway.refusals())
        )

    async def start(self) -> None:
        """Return once it is known whether this replica delivers. The admin port must be open."""
        self._task = asyncio.create_task(self._run())
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._buffer.problem else _START_SECONDS):
                await self._has_tried.wait()

    async def stop(self) -> None:
        """Hand over. The backlog is left to the next leader."""
        if self._task is None:
            return
        if not (self._is_stopping or self._is_stepping_down):
            self._task.cancel()
        self._is_stopping = True
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        while not self._is_stopping:
            try:
                if not await self._buffer.ask_for_lease():
                    self._has_tried.set()
                    await self._buffer.lease.until_won()
                await self._lead()
                log.warning("this replica has lost the lease, and stops delivering")
            except Exception as error:
                is_expected = isinstance(error, Unavailable | OSError | ConfigError)
                log.error("this replica cannot deliver", error=str(error), exc_info=not is_expected)
            finally:
                self._has_tried.set()
                self._is_stepping_down = True
                await self._step_down()
                self._is_stepping_down = False
            if not self._is_stopping:
                gc.collect()  # the queues and their caches are in cycles, and collections are rare
                await asyncio.sleep(_AGAIN_SECONDS)  # the others get their chance first

    async def _lead(self) -> None:
        gateway, buffer = self._gateway, self._buffer
        async with gateway.changing:
            learner = Learner(await asyncio.to_thread(copy_of, self._names), is_copy=True)
            await buffer.lead(gateway.learn_with(learner).learn_from)
            await gateway.begin_delivering(self._names)
        gateway.ask_leader = None
        self._has_tried.set()
        log.info("this replica delivers", lease_seconds=buffer.lease.seconds)
        admin = gateway.config.admin
        own_url = URL.build(scheme="http", host=_LOOPBACK_FOR.get(admin.host, admin.host))
        answer = partial(answer_forwarded, own_url.with_port(admin.port), gateway.forwarding_secret)
        serving = asyncio.create_task(buffer.relay.serve(answer))
        try:
            await buffer.until_deposed()
        finally:
            serving.cancel()

    async def _step_down(self) -> None:
        gateway = self._gateway
        async with gateway.changing:
            gateway.ask_leader = self._buffer.relay.ask
            cut_off = list(gateway.config.targets)
            try:
                cut_off = await gateway.stop_delivering(_FINISH_SECONDS)
            except Exception:  # the lease must go all the same, or no replica would deliver
                log.exception("delivery did not stop cleanly")
            await self._buffer.step_down(cut_off)

    async def _before_send(self, target: str) -> None:
        if (left := self._buffer.busy_until.get(target, 0) - monotonic()) > 0:
            await asyncio.sleep(left)
        await self._buffer.lease.until_safe()
        may_write.set(self._buffer.lease.is_safe)

"""The parts of a running gateway, joined up."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from pathlib import Path

import prometheus_client
from prometheus_client import CollectorRegistry, ProcessCollector

from gateway.buffer.admin import BufferAdmin, BufferStatus, NotFound
from gateway.buffer.factory import plan_of
from gateway.buffer.protocol import Buffer, Receipt, Record, Unavailable
from gateway.config.document import ConfigError
from gateway.config.loading import Loaded
from gateway.config.root import Config
from gateway.delivery.health import Health
from gateway.delivery.loop import TargetLoop
from gateway.discovery.index_file import IndexStore
from gateway.discovery.summary import IndexSummary
from gateway.ingest.http.routes import HttpIngest
from gateway.ingest.http.tls import ListenerTls
from gateway.ingest.kafka.receivers import KafkaReceivers
from gateway.ingest.kafka.status import ReceiverStatus
from gateway.ingest.refusal import RefusalNote
from gateway.locations.file import LearnedFile
from gateway.locations.learner import Learner
from gateway.locations.learning import Learning
from gateway.locations.memory import memory_in
from gateway.service.deletions import Deletions
from gateway.service.gauges import Gauges
from gateway.service.reloading import Reloader
from gateway.service.routing import Plan, Routing
from gateway.transform.pipeline import Pipeline
from gateway.workers import Worker

_USUAL_LAG = 1000


class Gateway:
    """Is the admin API's `Runtime`, and ingest's `EventSink`."""

    def __init__(self, path: Path | None, loaded: Loaded, buffer: Buffer) -> None:
        self.config = config = loaded.config
        self.buffer = buffer
        self.stopping = self.is_delivering = False
        self.changing = asyncio.Lock()
        """Held while a config is adopted, and while delivering begins or ends."""
        self.ask_leader: Callable[[bytes], AsyncGenerator[bytes]] | None = None
        self.forwarding_secret = secrets.token_hex(16)
        self.worker = Worker(niceness=10)
        self.registry = CollectorRegistry()
        self._gauges = Gauges()
        self.registry.register(self._gauges)
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(namespace="lineage_gateway", registry=self.registry)
        self.routing = Routing(buffer, self.worker, self.registry, self._is_behind)
        # A shared buffer's leader does the learning, since only it sees all events in order.
        self._learns_first = config.buffer.type == "sqlite"
        memory = (
            memory_in(LearnedFile(config.buffer.path)) if config.buffer.type == "sqlite" else None
        )
        self.learn_with(Learner(memory))
        self._deletions = Deletions(self.registry)
        self.reloader = Reloader(path, loaded, self._adopt, self.registry)
        try:
            self.http_ingest = HttpIngest(config, self, self.registry)
            self.kafka_receivers = KafkaReceivers(self.http_ingest, self, self.registry)
            self.tls = ListenerTls(config.server.tls) if config.server.tls else None
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error

    @property
    def buffer_admin(self) -> BufferAdmin:
        return self.buffer.admin

    @property
    def buffer_identity(self) -> str:
        return self.buffer.identity

    @property
    def config_problem(self) -> str | None:
        return self.reloader.problem

    def why_not_ready(self) -> str | None:
        return "the gateway is shutting down" if self.stopping else self.buffer.problem

    def health(self) -> dict[str, Health]:
        return {name: loop.health for name, loop in self.routing.loops.items()}

    def refusals(self) -> list[RefusalNote]:
        return self.http_ingest.refusals()

    def receivers(self) -> dict[str, ReceiverStatus]:
        return self.kafka_receivers.statuses()

    def indexes(self) -> list[IndexSummary]:
        return self.routing.discovery.rewrites.summaries()

    def delivery(self, target: str) -> TargetLoop:
        if target not in self.routing.loops:
            known = ", ".join(self.routing.loops) or "none"
            raise NotFound(f"no target is named {target!r}; there are: {known}")
        return self.routing.loops[target]

    def pipeline(self, target: str) -> Pipeline:
        return self.routing.loops[target].attempter.pipeline

    async def run_state(self, target: str, key: str) -> bytes | None:
        return await self.buffer.queue(target).run_state(key)

    async def buffer_status(self) -> BufferStatus:
        try:
            return await self.buffer_admin.status()
        except Unavailable as error:
            return BufferStatus(type=self.config.buffer.type, targets={}, problem=str(error))

    async def render_metrics(self) -> bytes:
        status = await self.buffer_status()
        writable = self.buffer.problem is None
        self._gauges.read(
            status, writable, self.health(), self.routing if self.is_delivering else None
        )
        return prometheus_client.generate_latest(self.registry)

    def append(self, records: Sequence[Record]) -> Coroutine[None, None, list[Receipt]]:
        if self._learns_first:
            return self._learning.append(self.buffer, records)
        return self.buffer.append(records)

    def learn_with(self, learner: Learner) -> Learning:
        self.routing.learner = learner
        self._learning = Learning(learner, self.worker, self.config)
        return self._learning

    async def begin_delivering(self, indexes: IndexStore | None) -> None:
        """The buffer's queues must be open. Raises `ConfigError`."""
        self.routing.indexes = indexes
        await self._learning.seed(self.buffer_admin)
        plan, start_receivers = await self._plan(self.config)
        self.is_delivering = True
        await self._route(plan)
        start_receivers()

    async def stop_delivering(self, seconds: float) -> list[str]:
        """Return the targets whose requests did not end in that time."""
        self.kafka_receivers.prepare(Config())()
        cut_off = await self.routing.finish_attempts(seconds)
        self.is_delivering, self.routing.indexes = False, None
        await self.routing.close()
        await self.routing.learner.close()
        self.learn_with(Learner())
        return cut_off

    async def check_plan(self) -> None:
        """Fail now, and not only once it is this replica's turn to deliver."""
        await self._plan(self.config)

    async def close(self) -> None:
        await self.kafka_receivers.close()
        await self.routing.close()
        await self.http_ingest.close()
        await self.routing.learner.close()
        self.worker.close()

    def _is_behind(self) -> bool:
        """Tell whether producers are being refused, or their events are piling up in a topic."""
        lags = (each.lag for each in self.receivers().values())
        return bool(self.buffer.problem) or any(it is None or it > _USUAL_LAG for it in lags)

    async def _plan(self, config: Config) -> tuple[Plan, Callable[[], None]]:
        plan = self.routing.plan(config, await asyncio.to_thread(self.routing.plan_names, config))
        try:
            return plan, self.kafka_receivers.prepare(config)
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error

    async def _route(self, plan: Plan) -> None:
        self._deletions.follow(plan)
        await self.routing.adopt(plan)

    async def _adopt(self, config: Config) -> None:
        """All that can fail comes first, so that a config is adopted whole or not at all."""
        async with self.changing:
            plan, switch_receivers = await self._plan(config)
            try:
                switches = [self.http_ingest.prepare(config)]
                if self.tls and config.server.tls:
                    switches.append(self.tls.prepare(config.server.tls))
            except (OSError, ValueError) as error:
                raise ConfigError(str(error)) from error
            await self.buffer.configure(plan_of(config))
            self.config = config
            self._learning.configure(config)
            for switch in switches:
                switch()
            if self.is_delivering:
                switch_receivers()
                await self._route(plan)

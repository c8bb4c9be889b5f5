"""The parts of a running gateway, joined up."""

import asyncio
from pathlib import Path

import prometheus_client
from prometheus_client import CollectorRegistry, ProcessCollector

from gateway.buffer.admin import BufferAdmin, BufferStatus
from gateway.buffer.protocol import Buffer, Unavailable
from gateway.config.document import ConfigError
from gateway.config.loading import Loaded
from gateway.config.root import Config
from gateway.delivery.health import Health
from gateway.discovery.summary import IndexSummary
from gateway.ingest.kafka.receivers import KafkaReceivers
from gateway.ingest.kafka.status import ReceiverStatus
from gateway.ingest.refusal import RefusalNote
from gateway.ingest.routes import HttpIngest
from gateway.ingest.tls import ListenerTls
from gateway.locations.appending import LearningAppender
from gateway.locations.learner import stored_learner
from gateway.service.deletions import Deletions
from gateway.service.gauges import Gauges
from gateway.service.reloading import Reloader
from gateway.service.routing import Plan, Routing
from gateway.transform.pipeline import Pipeline
from gateway.workers import Worker


class Gateway:
    """Is the admin API's `Runtime`."""

    def __init__(self, path: Path | None, loaded: Loaded, buffer: Buffer) -> None:
        self.config = config = loaded.config
        self.buffer = buffer
        self.stopping = False
        self.worker = Worker(niceness=10)
        self.registry = CollectorRegistry()
        self._gauges = Gauges()
        self.registry.register(self._gauges)
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(namespace="lineage_gateway", registry=self.registry)
        self.learner = stored_learner(config)
        self._appender = LearningAppender(buffer, self.learner, self.worker)
        self._appender.configure(config)
        self.routing = Routing(buffer, self.worker, self.registry, self.learner)
        self._deletions = Deletions(self.registry)
        self.reloader = Reloader(path, loaded, self._adopt, self.registry)
        try:
            self.http_ingest = HttpIngest(config, self._appender, self.registry)
            self.kafka_receivers = KafkaReceivers(self.http_ingest, self._appender, self.registry)
            self.start_receivers = self.kafka_receivers.prepare(config)
            self.tls = ListenerTls(config.server.tls) if config.server.tls else None
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error

    @property
    def buffer_admin(self) -> BufferAdmin:
        return self.buffer.admin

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
        self._gauges.read(status, writable, self.health(), self.routing)
        return prometheus_client.generate_latest(self.registry)

    async def route(self, plan: Plan) -> None:
        self._deletions.follow(plan)
        await self.routing.adopt(plan)

    async def close(self) -> None:
        await self.kafka_receivers.close()
        await self.routing.close()
        await self.http_ingest.close()
        await self.learner.close()
        self.worker.close()

    async def _adopt(self, config: Config) -> None:
        """All that can fail comes first, so that a config is adopted whole or not at all."""
        plan = self.routing.plan(config, await asyncio.to_thread(self.routing.plan_names, config))
        try:
            switches = [self.http_ingest.prepare(config), self.kafka_receivers.prepare(config)]
            if self.tls and config.server.tls:
                switches.append(self.tls.prepare(config.server.tls))
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error
        await self.buffer.configure(config)
        self.config = config
        self._appender.configure(config)
        for switch in switches:
            switch()
        await self.route(plan)

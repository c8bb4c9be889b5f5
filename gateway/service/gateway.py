"""The parts of a running gateway, joined up."""

from pathlib import Path

import prometheus_client
from prometheus_client import CollectorRegistry, ProcessCollector

from gateway.buffer.archive import Archive, BufferStatus
from gateway.buffer.protocol import Buffer, Unavailable
from gateway.config.loading import ConfigError, Loaded
from gateway.config.root import Config
from gateway.delivery.health import Health
from gateway.delivery.pipeline import Pipeline
from gateway.delivery.turnstile import Turnstile
from gateway.ingest.refusal import RefusalNote
from gateway.ingest.routes import Receiver
from gateway.ingest.tls import ListenerTls
from gateway.service.gauges import Gauges
from gateway.service.reloading import Reloader
from gateway.service.routing import Routing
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
        turnstile = Turnstile(lambda: self.worker.is_busy or self.receiver.has_large_bodies)
        self.routing = Routing(buffer, self.worker, turnstile, self.registry)
        self.reloader = Reloader(path, loaded, self._adopt, self.registry)
        try:
            self.receiver = Receiver(config, buffer, self.registry, turnstile)
            self.tls = ListenerTls(config.server.tls) if config.server.tls else None
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error

    @property
    def archive(self) -> Archive:
        return self.buffer.archive

    @property
    def config_problem(self) -> str | None:
        return self.reloader.problem

    def why_not_ready(self) -> str | None:
        return "the gateway is shutting down" if self.stopping else self.buffer.problem

    def health(self) -> dict[str, Health]:
        return {name: loop.health for name, loop in self.routing.loops.items()}

    def refusals(self) -> list[RefusalNote]:
        return self.receiver.refusals()

    def pipeline(self, target: str) -> Pipeline:
        return self.routing.loops[target].courier.pipeline

    async def buffer_status(self) -> BufferStatus:
        try:
            return await self.archive.status()
        except Unavailable as error:
            return BufferStatus(type=self.config.buffer.type, targets={}, problem=str(error))

    async def render_metrics(self) -> bytes:
        status = await self.buffer_status()
        writable = self.buffer.problem is None
        self._gauges.read(status, writable, self.health(), self.routing.filesets.discoveries)
        return prometheus_client.generate_latest(self.registry)

    async def close(self) -> None:
        await self.routing.close()
        await self.receiver.close()
        self.worker.close()

    async def _adopt(self, config: Config) -> None:
        """All that can fail comes first, so that a config is adopted whole or not at all."""
        plan = self.routing.plan(config)
        try:
            switches = [self.receiver.prepare(config)]
            if self.tls and config.server.tls:
                switches.append(self.tls.prepare(config.server.tls))
        except (OSError, ValueError) as error:
            raise ConfigError(str(error)) from error
        await self.buffer.configure(config)
        self.config = config
        for switch in switches:
            switch()
        await self.routing.adopt(plan)

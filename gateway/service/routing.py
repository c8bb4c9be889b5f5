"""Keeps a delivery loop running for each target in the config."""

import asyncio

from msgspec import Struct
from prometheus_client import CollectorRegistry

from gateway.buffer.protocol import Buffer
from gateway.config.loading import ConfigError
from gateway.config.root import Config
from gateway.config.targets import FileTarget
from gateway.delivery.courier import Courier
from gateway.delivery.loop import TargetLoop
from gateway.delivery.metrics import DeliveryMetrics
from gateway.delivery.pipeline import Pipeline
from gateway.delivery.report import Report
from gateway.delivery.turnstile import Turnstile
from gateway.service.filesets import Discoveries, Filesets, locations_for
from gateway.targets.protocol import Sender
from gateway.targets.sending import open_sender
from gateway.workers import Worker


class Plan(Struct):
    """All that can go wrong in adopting a config has gone right; nothing is running yet."""

    config: Config
    discoveries: Discoveries
    couriers: dict[str, Courier]
    """For the targets that are new or changed."""


class Routing:
    def __init__(
        self, buffer: Buffer, worker: Worker, turnstile: Turnstile, registry: CollectorRegistry
    ) -> None:
        self.loops: dict[str, TargetLoop] = {}
        self.filesets = Filesets(self._use_new_locations)
        self._buffer = buffer
        self._worker = worker
        self._turnstile = turnstile
        self._metrics = DeliveryMetrics()
        registry.register(self._metrics)
        self._config = Config()
        self._retiring: set[asyncio.Task[None]] = set()

    def plan(self, config: Config) -> Plan:
        try:
            plan = Plan(config, self.filesets.plan(config), {})
        except (OSError, ValueError) as error:
            raise ConfigError(f"rewrite.discover: {error}") from error
        for name, target in config.targets.items():
            if self._is_unchanged(name, config):
                continue
            try:
                pipeline = _pipeline(name, config, plan.discoveries)
                sender = open_sender(target, pipeline.adapter)
            except (OSError, ValueError) as error:
                raise ConfigError(f"targets.{name}: {error}") from error
            plan.couriers[name] = Courier(pipeline, sender, self._worker, self._turnstile)
        return plan

    async def adopt(self, plan: Plan) -> None:
        """The buffer must have been configured with the plan's config."""
        self._config = plan.config
        self.filesets.adopt(plan.discoveries)
        gone = [self.loops.pop(name) for name in self.loops.keys() - plan.config.targets.keys()]
        for name, courier in plan.couriers.items():
            settings = plan.config.targets[name]
            if loop := self.loops.get(name):
                self._retire(loop.courier.sender, loop.attempts_under_way())
                loop.courier = courier
                loop.retune(settings)
            else:
                report = Report(name, self._metrics.of(name))
                self.loops[name] = TargetLoop(self._buffer.queue(name), courier, settings, report)
        await _stop(gone)

    async def drain(self) -> None:
        while not all(loop.drained for loop in self.loops.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def close(self) -> None:
        await _stop(list(self.loops.values()))
        await asyncio.gather(*self._retiring, self.filesets.close())

    def _is_unchanged(self, name: str, config: Config) -> bool:
        target = config.targets[name]
        return (
            self._config.targets.get(name) == target
            and self._config.rewrite_for(name) == config.rewrite_for(name)
            # With TLS, the same settings may name new certificates.
            and (isinstance(target, FileTarget) or target.tls is None)
        )

    def _use_new_locations(self) -> None:
        for name, loop in self.loops.items():
            loop.courier.pipeline = _pipeline(name, self._config, self.filesets.discoveries)

    def _retire(self, sender: Sender, attempts: list[asyncio.Task[None]]) -> None:
        async def close_when_idle() -> None:
            if attempts:
                await asyncio.wait(attempts)
            await sender.close()

        task = asyncio.create_task(close_when_idle())
        self._retiring.add(task)
        task.add_done_callback(self._retiring.discard)


def _pipeline(name: str, config: Config, discoveries: Discoveries) -> Pipeline:
    rewrite = config.rewrite_for(name)
    return Pipeline(config.targets[name], rewrite, locations_for(rewrite, discoveries))


async def _stop(loops: list[TargetLoop]) -> None:
    await asyncio.gather(*(loop.stop() for loop in loops))
    await asyncio.gather(*(loop.courier.sender.close() for loop in loops))

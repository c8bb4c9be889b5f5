"""Keeps a reader running for each receiver in the config."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from gateway.buffer.protocol import EventSink
from gateway.config.root import Config
from gateway.config.sections.kafka import KafkaReceiver
from gateway.ingest.http.routes import HttpIngest
from gateway.ingest.kafka.intake import TopicIntake
from gateway.ingest.kafka.report import ReceiverMetrics, ReceiverReport
from gateway.ingest.kafka.status import ReceiverStatus
from gateway.ingest.records import Principal

if TYPE_CHECKING:
    from gateway.ingest.kafka.reader import TopicReader

# Time to store and commit what was polled. Cut short, it is read again and found to be duplicate.
_FINISH_SECONDS = 2


class _Running:
    def __init__(
        self, settings: KafkaReceiver, reader: "TopicReader", report: ReceiverReport
    ) -> None:
        self.settings = settings
        self.reader = reader
        self.report = report
        self.stopping = asyncio.Event()

    async def run(self, earlier: set[asyncio.Task[None]]) -> None:
        """Start once the readers that this one may replace have gone, and end in bounded time."""
        if earlier:
            await asyncio.wait(earlier)
        reading = asyncio.create_task(self.reader.run(self.stopping))
        try:
            await self.stopping.wait()
            await asyncio.wait([reading], timeout=_FINISH_SECONDS)
        finally:
            reading.cancel()
            await asyncio.wait([reading])


class KafkaReceivers:
    def __init__(self, ingest: HttpIngest, buffer: EventSink, registry: CollectorRegistry) -> None:
        self._ingest = ingest
        self._buffer = buffer
        self._running: dict[str, _Running] = {}
        self._tasks: dict[asyncio.Task[None], _Running] = {}
        registry.register(ReceiverMetrics(self.statuses))

    def statuses(self) -> dict[str, ReceiverStatus]:
        return {name: each.report.status for name, each in self._running.items()}

    def prepare(self, config: Config) -> Callable[[], None]:
        """Build what the config needs, and return the call that switches over to it."""
        wanted = {name: self._build(name, each) for name, each in config.receivers.items()}

        def switch() -> None:
            for name, old in self._running.items():
                new = wanted.get(name)
                # Certificates may be new in the same files; the next connection will use them.
                if new and new.settings == old.settings:
                    old.reader.brokers.use_credentials(new.reader.brokers.security)
                    wanted[name] = old
                else:
                    old.stopping.set()
            leaving = {task for task, each in self._tasks.items() if each.stopping.is_set()}
            for name, new in wanted.items():
                if new is not self._running.get(name):
                    task = asyncio.create_task(new.run(leaving))
                    self._tasks[task] = new
                    task.add_done_callback(self._tasks.pop)
            self._running = wanted

        return switch

    async def finish(self) -> None:
        """Store and commit what has been polled, and leave the groups."""
        for each in self._running.values():
            each.stopping.set()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.finish()

    def _build(self, name: str, settings: KafkaReceiver) -> _Running:
        from gateway.ingest.kafka.reader import TopicReader

        group = settings.group_for(name)
        status = ReceiverStatus(type=settings.type, url=settings.url, group=group)
        report = ReceiverReport(name, status)
        principal = Principal(name, settings.job_namespaces)
        intake = TopicIntake(principal, self._ingest, self._buffer, report)
        try:
            return _Running(settings, TopicReader(settings, group, intake, report), report)
        except ValueError as error:
            raise ValueError(f"receivers.{name}: {error}") from error

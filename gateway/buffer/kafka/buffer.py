"""Opens the Kafka buffer, and keeps it connected."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

import structlog

from gateway.buffer.admin import BufferAdmin, Inspector
from gateway.buffer.kafka import topics
from gateway.buffer.kafka.access import KafkaAccess
from gateway.buffer.kafka.admin import KafkaAdmin
from gateway.buffer.kafka.claims import KafkaClaims
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.inspector import KafkaInspector
from gateway.buffer.kafka.producer import Producer
from gateway.buffer.kafka.queue import KafkaQueue
from gateway.buffer.kafka.records import NewerFormat
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.kafka.target_membership import TargetMembership
from gateway.buffer.kafka.writer import Writer
from gateway.buffer.protocol import Buffer, CannotOpen, Queue, Receipt, Record, Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS, is_misconfiguration, is_unreachable
from gateway.config.root import Config
from gateway.config.sections.kafka import KafkaSettings, order_warning

log = structlog.get_logger()

_ROUND_SECONDS = 0.5
_OPENING_SECONDS = 20
_DESCRIBE_SECONDS = 30
_LEAVING_SECONDS = 5
_FAILURES = (*CLIENT_ERRORS, Unavailable, CannotOpen, NewerFormat)


async def open_kafka(config: Config) -> Buffer:
    """Raises `CannotOpen` for wrong settings. While the brokers are away, it opens unready."""
    buffer = KafkaBuffer(_settings(config))
    try:
        await buffer.open(config)
    except BaseException:
        await buffer.close()
        raise
    return buffer


async def open_kafka_inspector(config: Config) -> Inspector:
    access = KafkaAccess(_settings(config))
    cluster = Cluster(access)
    state = StateTopic(cluster, Producer(access), changed=lambda: None)
    inspector = KafkaInspector(cluster, state, dict.fromkeys(config.targets))
    try:
        await cluster.refresh()
        if access.state in cluster.topics:
            await state.sync()
        if not state.partitions:
            raise CannotOpen(f"no gateway has used the Kafka topic {access.events} yet")
        inspector.retention_seconds = (await topics.describe(cluster)).retention_seconds
    except _FAILURES as error:
        cluster.close()
        raise CannotOpen(_explain(access, error)) from error
    return inspector


class KafkaBuffer:
    def __init__(self, settings: KafkaSettings) -> None:
        self._access = KafkaAccess(settings)
        self._cluster = Cluster(self._access)
        # Apart, so that trouble with the state or the dead letters refuses no event.
        self._event_producer = Producer(self._access)
        self._state_producer = Producer(self._access)
        self._writer = Writer(self._access, self._event_producer)
        self._state = StateTopic(self._cluster, self._state_producer, self._state_changed)
        self.shared_claims = KafkaClaims(self._cluster, self._state_producer)
        self._targets = TargetMembership(self._cluster, self._state)
        self._queues: dict[str, KafkaQueue] = {}
        self._leaving: dict[str, asyncio.Task[None]] = {}
        self._admin = KafkaAdmin(
            self._cluster, self._state, self._state_producer, self._queues, self._leaving, self
        )
        self._topics: topics.Topics | None = None
        self._size_limit = (0, "")
        self._described_at = 0.0
        self._unwarned: list[str] = []
        """Targets that want related events in order, until the partitions are known."""
        self.outage: str | None = "not yet connected to Kafka"
        self._unwritable: str | None = None
        self._unregistered: str | None = "the targets are not yet recorded in Kafka"
        self._last_logged: dict[str, str | None] = {}
        self._registering = asyncio.Lock()
        self._periodic_tasks: list[asyncio.Task[None]] = []

    @property
    def admin(self) -> BufferAdmin:
        return self._admin

    @property
    def problem(self) -> str | None:
        return self.outage or self._unwritable or self._event_producer.failure or self._unregistered

    async def open(self, config: Config) -> None:
        self._adopt(config)
        deadline = time.monotonic() + _OPENING_SECONDS
        while True:
            try:
                await self._connect()
                await self._follow()
                break
            except _FAILURES as error:
                if isinstance(error, CannotOpen | NewerFormat) or is_misconfiguration(error):
                    raise CannotOpen(_explain(self._access, error)) from error
                # Brokers that answer may need a moment to elect the leaders of new topics.
                if is_unreachable(error) or time.monotonic() > deadline:
                    self._report("buffer", _explain(self._access, error))
                    break
                await asyncio.sleep(0.1)
        session = self._access.settings.session_timeout_seconds
        rounds = [
            ("buffer", self._connect, _ROUND_SECONDS),
            ("state", self._follow, _ROUND_SECONDS),
            ("removed targets", lambda: self._targets.remove_unused(self._queues), session / 4),
            ("checkpoints", self._targets.tidy, session * 4),
        ]
        self._periodic_tasks = [asyncio.create_task(self._repeat(*each)) for each in rounds]

    async def configure(self, config: Config) -> None:
        self._access.renew_credentials(_settings(config))
        if returning := [task for name, task in self._leaving.items() if name in config.targets]:
            await asyncio.wait(returning)
        # Events are still accepted meanwhile: the new targets have been promised nothing yet.
        try:
            async with self._registering:
                # A target counts as removed once its group is empty, so this replica leaves first.
                if leaving := self._adopt(config):
                    await asyncio.wait(leaving, timeout=_LEAVING_SECONDS)
                await self._register()
        except _FAILURES as error:
            if not self._targets.agrees_with(self._queues):
                self._unregistered = _explain(self._access, error)

    async def append(self, records: Sequence[Record]) -> list[Receipt]:
        if problem := self.problem:
            raise Unavailable(problem)
        return await self._writer.append(records, self._state.partitions, self._size_limit)

    def queue(self, target: str) -> Queue:
        return self._queues[target]

    async def close(self) -> None:
        for task in (*self._periodic_tasks, *self._leaving.values()):
            task.cancel()
        closing = [queue.close(graceful=False) for queue in self._queues.values()]
        await asyncio.gather(*self._periodic_tasks, *self._leaving.values(), return_exceptions=True)
        await asyncio.gather(*closing)
        await asyncio.gather(self._event_producer.close(), self._state_producer.close())
        self._cluster.close()

    def _adopt(self, config: Config) -> list[asyncio.Task[None]]:
        """Return the tasks that close the queues of the targets that are gone."""
        self._writer.deduplicate_seconds = config.ingest.deduplicate_seconds
        self._unwarned = config.targets_in_related_order()
        gone = self._queues.keys() - config.targets.keys()
        for name in gone:
            self._leaving[name] = asyncio.create_task(self._queues.pop(name).close(graceful=True))
        for name in config.targets:
            if name not in self._queues:
                self._queues[name] = KafkaQueue(
                    name,
                    self._cluster,
                    self._state,
                    self._state_producer,
                    self._writer.ends,
                    self._most_state_bytes,
                )
        return [self._leaving[name] for name in gone]

    async def _connect(self) -> None:
        try:
            described = await self._look_at_topics()
        except _FAILURES as error:
            self.outage = _explain(self._access, error)
            raise
        self.outage = None
        self._unwritable = topics.why_unwritable(self._cluster, described)
        if self._unwritable:
            raise Unavailable(self._unwritable)
        await self._event_producer.ensure(self._size_limit[0])

    async def _look_at_topics(self) -> topics.Topics:
        if self._topics is None:
            await topics.create_missing(self._cluster)
        await self._cluster.refresh()
        for name in self._access.topics:
            if name not in self._cluster.topics:
                raise Unavailable(f"the Kafka topic {name} does not exist")
        due = time.monotonic() - self._described_at > _DESCRIBE_SECONDS
        # A failed write may mean that a topic's settings have changed.
        if self._topics is None or due or self._event_producer.failure:
            described = await topics.describe(self._cluster)
            topics.refuse_unsafe(described)
            if described != self._topics:
                for concern in topics.concerns(self._cluster, described):
                    log.warning("check the Kafka topic", concern=concern)
            self._topics, self._described_at = described, time.monotonic()
            self._size_limit = described.size_limit
            self._admin.retention_seconds = described.retention_seconds
        return self._topics

    async def _follow(self) -> None:
        await self._state_producer.ensure(self._size_limit[0])
        await self._state.sync()
        await self.shared_claims.read()
        async with self._registering:
            await self._register()

    async def _register(self) -> None:
        if self.outage:
            raise Unavailable(self.outage)
        await self._targets.adopt(set(self._queues))
        self._unregistered = None
        ordered, self._unwarned = self._unwarned, []
        if ordered and (count := self._state.partitions) > 1:
            concern = f"{self._access.events} has {count} partitions: {order_warning(ordered)}"
            log.warning("check the Kafka topic", concern=concern)
        for queue in self._queues.values():
            queue.start()

    async def _repeat(self, part: str, work: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            if self.outage and part != "buffer":
                continue
            try:
                await work()
            except _FAILURES as error:
                self._report(part, _explain(self._access, error))
            except Exception:
                log.exception("unexpected failure in the Kafka buffer", part=part)
            else:
                self._report(part, None)

    def _report(self, part: str, problem: str | None) -> None:
        if problem and part == "state" and self._unregistered:
            self._unregistered = problem
        if problem and problem != self._last_logged.get(part):
            log.error("Kafka is not usable", part=part, reason=problem)
        elif not problem and self._last_logged.get(part):
            log.info("Kafka is usable again", part=part)
        self._last_logged[part] = problem

    def _most_state_bytes(self) -> int:
        return self._topics.max_bytes(self._access.letters) if self._topics else 0

    def _state_changed(self) -> None:
        for queue in self._queues.values():
            queue.state_changed()


def _settings(config: Config) -> KafkaSettings:
    if not isinstance(config.buffer, KafkaSettings):
        raise CannotOpen("a change of buffer.type needs a restart")
    return config.buffer


def _explain(access: KafkaAccess, error: Exception) -> str:
    return access.explain(error) if isinstance(error, CLIENT_ERRORS) else str(error)

"""Reads one receiver's topic for as long as it is configured, with a new consumer after a fault."""

import asyncio
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import structlog
from aiokafka import TopicPartition

from gateway.clients.failures import NoAnswer
from gateway.clients.kafka.brokers import CLIENT_ERRORS, Brokers, check_reading, partitions_of
from gateway.clients.kafka.internals import stop_consumer
from gateway.config.sections.kafka import KafkaReceiver
from gateway.ingest.kafka.intake import TopicIntake
from gateway.ingest.kafka.membership import ANSWER_SECONDS, ReceiverMembership
from gateway.ingest.kafka.report import ReceiverReport

log = structlog.get_logger()

_RETRY_SECONDS = 2
_LEAVE_SECONDS = 1
_FETCH_BYTES = 4 * 1024**2


async def probe(name: str, settings: KafkaReceiver) -> int:
    """Count the topic's partitions, without joining the group. Raises `NoAnswer`."""
    return len(await _check(Brokers(settings), settings.topic, settings.group_for(name)))


async def _check(brokers: Brokers, topic: str, group: str) -> list[int]:
    partitions = await partitions_of(brokers, topic)
    await check_reading(brokers, topic, group)
    return partitions


class TopicReader:
    def __init__(
        self, settings: KafkaReceiver, group: str, intake: TopicIntake, report: ReceiverReport
    ) -> None:
        self.brokers = Brokers(settings)
        self._settings = settings
        self._group = group
        self._intake = intake
        self._report = report

    async def run(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                partitions = await _check(self.brokers, self._settings.topic, self._group)
                self._report.found(len(partitions))
                if self._settings.start == "latest":
                    await self._start_new_group_at_the_end(partitions)
                await self._read(stopping)
            except NoAnswer as failure:
                self._report.failed(failure.detail)
            except CLIENT_ERRORS as error:
                self._report.failed(self.brokers.explain(error))
            except Exception as error:
                # An exception's text may quote a record, so only its type and place are logged.
                stack = "".join(traceback.format_tb(error.__traceback__))
                log.error("failed on a topic", error=type(error).__name__, stack=stack)
                self._report.failed("the gateway failed on this topic; see its log")
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await stopping.wait()

    async def _start_new_group_at_the_end(self, numbers: list[int]) -> None:
        """Commit it, so that neither a restart nor a partition that is added later skips any."""
        partitions = [TopicPartition(self._settings.topic, number) for number in numbers]
        async with self._consumer() as consumer, asyncio.timeout(ANSWER_SECONDS):
            consumer.assign(partitions)
            consumer.pause(*partitions)
            commits = await asyncio.gather(*map(consumer.committed, partitions))
            if all(commit is None for commit in commits):
                await consumer.commit(await consumer.end_offsets(partitions))

    async def _read(self, stopping: asyncio.Event) -> None:
        topic = self._settings.topic
        # A member that died is waited for as long as a session lasts.
        joining_seconds = 2 * self._settings.session_timeout_seconds + ANSWER_SECONDS
        async with self._consumer() as consumer:
            membership = ReceiverMembership(consumer, topic, self._intake, self._report)
            consumer.subscribe([topic], listener=membership)
            work = membership.read(stopping), membership.watch(joining_seconds)
            tasks = [asyncio.create_task(each) for each in work]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except CLIENT_ERRORS as error:
                self._report.failed(self.brokers.explain(error))  # before the time to leave
                raise
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    @asynccontextmanager
    async def _consumer(self) -> AsyncIterator[Any]:
        consumer = self.brokers.new_group_consumer(
            self._group,
            self._settings.session_timeout_seconds,
            isolation_level="read_committed",
            metadata_max_age_ms=30_000,
            fetch_max_bytes=_FETCH_BYTES,
        )
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await consumer.start()
            yield consumer
        finally:
            # Half stopped, it would go on holding its partitions.
            leaving = asyncio.create_task(stop_consumer(consumer, _LEAVE_SECONDS))
            try:
                await asyncio.shield(leaving)
            finally:
                await asyncio.wait([leaving])

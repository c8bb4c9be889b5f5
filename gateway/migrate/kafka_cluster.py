"""Reads from Kafka with single requests, which join no group and create no topic."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import errors
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_exponential

from gateway.clients.kafka import internals
from gateway.clients.kafka.brokers import CLIENT_ERRORS, Brokers, is_misconfiguration
from gateway.migrate.kafka_format import KafkaMessage
from gateway.migrate.old_config import KafkaSettings
from gateway.migrate.source import CannotMigrate

_EARLIEST, _LATEST = -2, -1
_REQUEST_MILLISECONDS = 10_000
_RETRY_SECONDS = 10
_FETCH_BYTES = 512 * 1024
_MOST_IN_BATCH = 10_000

_Address = tuple[str, int]
_Place = tuple[str, int] | str
"""A topic's partition, or a group."""


class KafkaCluster:
    """One call at a time. Each raises `CannotMigrate` once trying again has not helped."""

    def __init__(self, settings: KafkaSettings) -> None:
        try:
            self._brokers = Brokers(settings, "buffer.")
        except ValueError as error:
            raise CannotMigrate(f"buffer.{error}") from error
        self._topics = list(settings.topics)
        hosts = internals.collect_hosts(list(settings.bootstrap_servers))
        self._seeds = [(host, port) for host, port, _ in hosts]
        self._connections: dict[_Address, Any] = {}
        self._owners: dict[_Place, _Address] = {}

    def close(self) -> None:
        self._owners.clear()
        while self._connections:
            self._connections.popitem()[1].close()

    async def partitions(self) -> dict[str, int]:
        """Count the partitions of those of the buffer's topics that exist."""
        response = await self._ask(None, self._metadata_request())
        return {name: len(each) for code, name, _, each in response.topics if not code}

    async def span(self, topic: str, partition: int) -> range:
        ends = []
        for when in (_EARLIEST, _LATEST):
            request = internals.OffsetRequest(-1, 0, [(topic, [(partition, when)])])
            [(_, [answer])] = (await self._ask((topic, partition), request)).topics
            ends.append(answer[3])
        return range(*ends)

    async def read(
        self, topic: str, partition: int, span: range, fetch_bytes: int = _FETCH_BYTES
    ) -> AsyncIterator[KafkaMessage]:
        offset = span.start
        while offset < span.stop:
            wanted = [(topic, [(partition, offset, fetch_bytes)])]
            request = internals.FetchRequest(0, 0, fetch_bytes, 0, wanted)
            response = await self._ask((topic, partition), request)
            await asyncio.sleep(response.throttle_time_ms / 1000)
            if not response.topics:
                continue  # the answer to a client that is over its quota
            [(_, [(_, code, end, *_, data)])] = response.topics
            if code or end < span.stop:
                raise CannotMigrate(
                    f"records of {topic} went away while they were being read, by retention or a "
                    "change of leader; run the command again, which goes on from here"
                )
            if not data:
                return
            batches, unread = internals.MemoryRecords(data), range(offset, span.stop)
            while batches.has_next():
                batch = batches.next_batch()
                for message in () if batch.is_control_batch else _messages(batch):
                    if message.offset in unread:
                        yield message
                offset = batch.next_offset

    async def message_at(self, topic: str, offset: int) -> KafkaMessage | None:
        if offset not in await self.span(topic, 0):
            return None
        found = [each async for each in self.read(topic, 0, range(offset, offset + 1), 1)]
        return found[0] if found else None

    async def commits(self, group: str, partitions: int) -> dict[int, tuple[int, str]]:
        wanted = [(self._topics[0], list(range(partitions)))]
        response = await self._ask(group, internals.OffsetFetchRequest(group, wanted))
        answers = (answer for _, each in response.topics for answer in each)
        return {n: (offset, metadata or "") for n, offset, metadata, _ in answers if offset >= 0}

    async def has_members(self, group: str) -> bool:
        response = await self._ask(group, internals.DescribeGroupsRequest([group]))
        return bool(response.groups[0][5])

    async def _ask(self, place: _Place | None, request: Any) -> Any:
        retrying = AsyncRetrying(
            retry=retry_if_exception(
                lambda error: isinstance(error, CLIENT_ERRORS) and not is_misconfiguration(error)
            ),
            wait=wait_exponential(multiplier=0.05, max=1),
            stop=stop_after_delay(_RETRY_SECONDS),
            after=lambda _: self.close(),
            reraise=True,
        )
        try:
            return await retrying(self._ask_once, place, request)
        except CLIENT_ERRORS as error:
            raise CannotMigrate(self._brokers.explain(error)) from error

    async def _ask_once(self, place: _Place | None, request: Any) -> Any:
        *others, last = [await self._owner_of(place)] if place else self._seeds
        for address in others:
            with suppress(*CLIENT_ERRORS):
                return await self._send(address, request)
        return await self._send(last, request)

    async def _send(self, address: _Address, request: Any) -> Any:
        if address not in self._connections:
            self._connections[address] = await internals.create_conn(
                *address, request_timeout_ms=_REQUEST_MILLISECONDS, **self._brokers.security
            )
        response = await self._connections[address].send(request)
        if code := next(filter(None, _error_codes(request, response)), 0):
            raise errors.for_code(code)(", ".join(self._topics))
        return response

    async def _owner_of(self, place: _Place) -> _Address:
        if place not in self._owners and isinstance(place, str):
            found = await self._ask_once(None, internals.FindCoordinatorRequest(place, 0))
            self._owners[place] = found.host, found.port
        elif place not in self._owners:
            found = await self._ask_once(None, self._metadata_request())
            nodes = {node: (host, port) for node, host, port, *_ in found.brokers}
            for _, topic, _, partitions in found.topics:
                self._owners |= {(topic, p[1]): nodes[p[2]] for p in partitions if p[2] in nodes}
        if place not in self._owners:
            raise errors.LeaderNotAvailableError(str(place))
        return self._owners[place]

    def _metadata_request(self) -> Any:
        return internals.MetadataRequest(self._topics, allow_auto_topic_creation=False)


def _error_codes(request: Any, response: Any) -> Sequence[int]:
    """A topic that is missing, and an offset that is gone, are left to the caller."""
    if isinstance(request, internals.MetadataRequest):
        return [t[0] for t in response.topics if t[0] != errors.UnknownTopicOrPartitionError.errno]
    if isinstance(request, internals.DescribeGroupsRequest):
        return [group[0] for group in response.groups]
    column = 3 if isinstance(request, internals.OffsetFetchRequest) else 1
    codes = [each[column] for _, answers in getattr(response, "topics", ()) for each in answers]
    codes.append(getattr(response, "error_code", 0))
    return [code for code in codes if code != errors.OffsetOutOfRangeError.errno]


def _messages(batch: Any) -> list[KafkaMessage]:
    """A damaged batch gives a message for each of its offsets, with what can be read of it."""
    if batch.validate_crc():
        return [KafkaMessage(m.offset, m.timestamp, m.key or b"", m.value, True) for m in batch]
    offsets = range(batch.base_offset, min(batch.next_offset, batch.base_offset + _MOST_IN_BATCH))
    found = [KafkaMessage(offset, batch.max_timestamp, b"", None, False) for offset in offsets]
    with suppress(errors.KafkaError, ValueError):
        for index, message in zip(range(len(found)), batch, strict=False):
            found[index] = found[index]._replace(key=message.key or b"", value=message.value)
    return found

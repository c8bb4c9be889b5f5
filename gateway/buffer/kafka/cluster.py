"""Single requests to the brokers, which fail within seconds and say why."""

import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import errors
from tenacity import retry, retry_if_exception, stop_after_delay, wait_exponential

from gateway.buffer.kafka.access import KafkaAccess
from gateway.buffer.kafka.checkpoint import Commit
from gateway.buffer.kafka.records import Message, UnverifiedMessage
from gateway.clients.kafka import internals
from gateway.clients.kafka.brokers import CLIENT_ERRORS

EARLIEST, LATEST = -2, -1
_REQUEST_MILLISECONDS = 5000
_FETCH_BYTES = 256 * 1024
_MOST_IN_BATCH = 10_000

Address = tuple[str, int]


class Replicas(NamedTuple):
    leader: Address | None
    in_sync: int
    total: int


def _is_retriable(error: BaseException) -> bool:
    return isinstance(error, ConnectionError) or bool(getattr(error, "retriable", False))


_retry_briefly = retry(
    retry=retry_if_exception(_is_retriable),
    wait=wait_exponential(multiplier=0.05, max=0.5),
    stop=stop_after_delay(2),
    reraise=True,
)


def check(code: int, about: str) -> None:
    if code:
        raise errors.for_code(code)(about)


def _unverified(batch: Any) -> list[UnverifiedMessage]:
    """Return a record for each offset of a damaged batch, with as much as can be read of it."""
    offsets = range(batch.base_offset, min(batch.next_offset, batch.base_offset + _MOST_IN_BATCH))
    found = [UnverifiedMessage(offset, batch.max_timestamp, None, None) for offset in offsets]
    with contextlib.suppress(errors.KafkaError, ValueError):
        for blank, message in zip(found, batch, strict=False):
            blank.key, blank.value = message.key, message.value
    return found


class Cluster:
    def __init__(self, access: KafkaAccess) -> None:
        self.access = access
        self.brokers: list[Address] = []
        self.controller: Address | None = None
        self.topics: dict[str, dict[int, Replicas]] = {}
        """Those of the gateway's topics that exist."""
        seeds = internals.collect_hosts(list(access.settings.bootstrap_servers))
        self._seeds = [(host, port) for host, port, _ in seeds]
        self._connections: dict[Address, Any] = {}
        self._connecting: dict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._coordinators: dict[str, Address] = {}
        self._answering: Address | None = None
        self._stale = True

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    async def send(self, address: Address, request: Any) -> Any:
        async with self._connecting[address]:
            connection = self._connections.get(address)
            if connection is None or not connection.connected():
                connection = self._connections[address] = await internals.create_conn(
                    *address, request_timeout_ms=_REQUEST_MILLISECONDS, **self.access.security
                )
        try:
            return await connection.send(request)
        except CLIENT_ERRORS as error:
            connection.close(exc=error)
            raise

    async def ask_any(self, request: Any) -> Any:
        """Ask the broker that answered last, and then the others."""
        others = random.sample(self.brokers, len(self.brokers)) + self._seeds
        *first, last = dict.fromkeys([self._answering or others[0], *others])
        self._answering = None
        for address in first:
            try:
                response = await self.send(address, request)
            except CLIENT_ERRORS:
                continue
            self._answering = address
            return response
        return await self.send(last, request)

    async def refresh(self) -> None:
        request = internals.MetadataRequest(self.access.topics, allow_auto_topic_creation=False)
        response = await self.ask_any(request)
        nodes = {node: (host, port) for node, host, port, *_ in response.brokers}
        if not nodes:
            raise errors.LeaderNotAvailableError("no broker of the cluster is ready")
        topics = {}
        for code, name, _, partitions in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                check(code, name)
                topics[name] = {
                    number: Replicas(nodes.get(leader), len(in_sync), len(replicas))
                    for _, number, leader, replicas, in_sync, *_ in partitions
                }
        self.brokers, self.topics, self._stale = list(nodes.values()), topics, False
        self.controller = nodes.get(response.controller_id)

    @_retry_briefly
    async def offsets(self, topic: str, partitions: int, when: int) -> list[int]:
        """Return each partition's first offset from `when` (in milliseconds) on, or -1."""
        asked = defaultdict(list)
        for number in range(partitions):
            asked[await self._leader(topic, number)].append((number, when))
        found = [-1] * partitions
        for leader, times in asked.items():
            for number, _, _, offset, *_ in await self._ask_leader(
                leader, internals.OffsetRequest(-1, 0, [(topic, times)])
            ):
                found[number] = offset
        return found

    @_retry_briefly
    async def fetch(
        self, topic: str, partition: int, offset: int, max_bytes: int = _FETCH_BYTES
    ) -> tuple[list[Message], int, int]:
        """Return some records from `offset` on, where to go on from, and the partition's end."""
        wanted = [(topic, [(partition, offset, max_bytes)])]
        request = internals.FetchRequest(0, 0, max_bytes, 0, wanted)
        [(_, _, end, *_, data)] = await self._ask_leader(
            await self._leader(topic, partition), request
        )
        messages: list[Message] = []
        batches, following = internals.MemoryRecords(data), offset
        while batches.has_next():
            batch = batches.next_batch()
            if not batch.is_control_batch:
                found = batch if batch.validate_crc() else _unverified(batch)
                messages.extend(message for message in found if message.offset >= offset)
            following = batch.next_offset
        return messages, following if data else max(offset, end), end

    async def read(
        self, topic: str, partition: int, start: int, stop: int
    ) -> AsyncIterator[Message]:
        """Yield the records from `start` to before `stop` that retention has left."""
        while start < stop:
            try:
                messages, following, end = await self.fetch(topic, partition, start)
            except errors.OffsetOutOfRangeError:
                first = (await self.offsets(topic, partition + 1, EARLIEST))[partition]
                start = first if first > start else stop
                continue
            for message in messages:
                if message.offset < stop:
                    yield message
            start, stop = following, min(stop, end)

    async def message_at(self, topic: str, partition: int, offset: int) -> Message | None:
        try:
            messages, _, _ = await self.fetch(topic, partition, offset, max_bytes=1)
        except errors.OffsetOutOfRangeError:
            return None
        return messages[0] if messages and messages[0].offset == offset else None

    @_retry_briefly
    async def commits(self, group: str, partitions: Iterable[int]) -> dict[int, Commit]:
        request = internals.OffsetFetchRequest(group, [(self.access.events, list(partitions))])
        coordinator = await self._coordinator(group)
        response = await self.send(coordinator, request)
        check(response.error_code, group)
        found = {}
        for _, answers in response.topics:
            for number, offset, metadata, code in answers:
                check(code, group)
                if offset >= 0:
                    found[number] = (offset, metadata or "")
        self._coordinators[group] = coordinator
        return found

    @_retry_briefly
    async def has_members(self, group: str) -> bool:
        request = internals.DescribeGroupsRequest([group])
        response = await self.send(await self._coordinator(group), request)
        [(code, _, _, _, _, members, *_)] = response.groups
        check(code, group)
        return bool(members)

    @_retry_briefly
    async def delete_group(self, group: str) -> None:
        request = internals.DeleteGroupsRequest([group])
        response = await self.send(await self._coordinator(group), request)
        [(_, code)] = response.results
        if code != errors.GroupIdNotFound.errno:
            check(code, group)

    async def _coordinator(self, group: str) -> Address:
        """Take the coordinator out of the cache; a caller that it serves well may put it back."""
        if known := self._coordinators.pop(group, None):
            return known
        response = await self.ask_any(internals.FindCoordinatorRequest(group, 0))
        check(response.error_code, group)
        return response.host, response.port

    async def _leader(self, topic: str, partition: int) -> Address:
        if self._stale:
            await self.refresh()
        partitions: Mapping[int, Replicas] = self.topics.get(topic, {})
        if partition in partitions and (leader := partitions[partition].leader):
            return leader
        self._stale = True
        raise errors.LeaderNotAvailableError(f"partition {partition} of {topic}")

    async def _ask_leader(self, leader: Address, request: Any) -> Any:
        """Return the answers for one topic's partitions."""
        try:
            [(topic, answers)] = (await self.send(leader, request)).topics
            for _, code, *_ in answers:
                check(code, topic)
        except CLIENT_ERRORS:
            self._stale = True
            raise
        return answers

"""LearnedLocations on paths in the state topic. To readers of its facts, of any release, they are foreign."""

import asyncio
from collections.abc import Callable, Mapping

from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.offset_ranges import NO_END
from gateway.buffer.kafka.producer import Outgoing, Producer
from gateway.buffer.kafka.state import WRITE_SECONDS
from gateway.buffer.protocol import Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS

# The format's number is in the key, so that replicas pass over the claims of a newer one.
_KEY = b"claim-1/"
_WRITES_AT_ONCE = 1000


class KafkaClaims:
    """Is a `ClaimStore`."""

    is_shared = True

    def __init__(self, cluster: Cluster, producer: Producer) -> None:
        self._cluster = cluster
        self._producer = producer
        self._position = 0
        self._reading = asyncio.Lock()
        self._unwatched: dict[str, bytes | None] = {}
        self._put: Callable[[str, bytes | None], None] = self._unwatched.__setitem__

    def watch(self, put: Callable[[str, bytes | None], None]) -> None:
        self._put = put
        for key, value in self._unwatched.items():
            put(key, value)
        self._unwatched.clear()

    async def save(self, claims: Mapping[str, bytes | None]) -> None:
        topic = self._cluster.access.state
        messages: list[Outgoing] = [
            (topic, 0, _KEY + key.encode(), value) for key, value in claims.items()
        ]
        for start in range(0, len(messages), _WRITES_AT_ONCE):
            await self._producer.write(messages[start : start + _WRITES_AT_ONCE], WRITE_SECONDS)

    async def catch_up(self) -> None:
        """Raises `Unavailable`."""
        try:
            await self.read()
        except CLIENT_ERRORS as error:
            raise Unavailable(self._cluster.access.explain(error)) from error

    async def read(self) -> None:
        async with self._reading:
            topic = self._cluster.access.state
            async for message in self._cluster.read(topic, 0, self._position, NO_END):
                if message.key and message.key.startswith(_KEY):
                    self._put(message.key[len(_KEY) :].decode(errors="replace"), message.value)
                self._position = message.offset + 1

"""An idempotent producer that gives up in time, and is replaced after any failure.

The library's retries for ever, and after a batch that fails for good its sequence numbers have a
gap that makes the broker refuse all later ones.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from gateway.clients.kafka.brokers import CLIENT_ERRORS, Brokers
from gateway.clients.kafka.internals import stop_producer

BATCH_BYTES = 256 * 1024
_START_SECONDS = 10


class NoProducer(Exception):
    """It has not been started, or not since its last failure."""


class IdempotentProducer:
    def __init__(self, brokers: Brokers, topics: Sequence[str], stop_seconds: float) -> None:
        """`stop_seconds` is how long a replaced client may go on with its other writes."""
        self.failure: str | None = "not yet connected to Kafka"
        """Why there is no producer; None while there is one."""
        self._brokers = brokers
        self._topics = topics
        self._stop_seconds = stop_seconds
        self._client: Any = None
        self._retiring: set[asyncio.Task[None]] = set()

    async def ensure(self, batch_bytes: int) -> None:
        if self._client is not None:
            return
        client = self._brokers.new_client(
            AIOKafkaProducer,
            acks="all",
            enable_idempotence=True,
            linger_ms=1,
            max_batch_size=batch_bytes,
            max_request_size=2**30,
            request_timeout_ms=_START_SECONDS * 1000,
        )
        try:
            async with asyncio.timeout(_START_SECONDS):
                await client.start()
                for topic in self._topics:
                    await client.partitions_for(topic)
        except BaseException:
            self._retire(client)
            raise
        self._client, self.failure = client, None

    async def send(
        self,
        messages: Iterable[tuple[str, int | None, bytes | None, bytes | None]],
        seconds: float,
        headers: list[tuple[str, bytes]] | None = None,
    ) -> None:
        """Take each message's topic, partition, key and value, and wait until Kafka has them all.

        Raises `NoProducer` or one of `CLIENT_ERRORS`.
        """
        client = self._client
        if client is None:
            raise NoProducer(self.failure)
        sent = []
        try:
            async with asyncio.timeout(seconds):
                for topic, partition, key, value in messages:
                    sent.append(await client.send(topic, value, key, partition, headers=headers))
                acknowledgements = [await each for each in sent]
            if any(each.offset < 0 for each in acknowledgements):
                raise errors.KafkaError("it took a record but did not say where")
        except CLIENT_ERRORS as error:
            if client is self._client:
                self._client, self.failure = None, self._brokers.explain(error)
                self._retire(client)
            raise
        finally:
            for each in sent:
                if not each.cancel() and not each.cancelled():
                    each.exception()

    async def close(self) -> None:
        client, self._client, self.failure = self._client, None, "the producer is closed"
        self._retire(client)
        await asyncio.gather(*self._retiring)

    def _retire(self, client: Any) -> None:
        if client is not None:
            task = asyncio.create_task(stop_producer(client, self._stop_seconds))
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)

"""The producer of the buffer's three topics."""

from collections.abc import Iterable
from typing import Any

from gateway.buffer.kafka.access import KafkaAccess
from gateway.buffer.protocol import Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS
from gateway.clients.kafka.producer import IdempotentProducer, NoProducer

Outgoing = tuple[str, int, bytes, bytes | None]
"""Topic, partition, key and value."""


class Producer(IdempotentProducer):
    def __init__(self, access: KafkaAccess) -> None:
        super().__init__(access, access.topics, access.settings.write_timeout_seconds)

    async def write(self, messages: Iterable[Outgoing], seconds: float) -> list[Any]:
        """Return the brokers' acknowledgements, in order. Raises `Unavailable`."""
        try:
            return await self.send(messages, seconds)
        except NoProducer as error:
            raise Unavailable(str(error)) from None
        except CLIENT_ERRORS as error:
            raise Unavailable(self._brokers.explain(error)) from error

    async def close(self) -> None:
        await super().close()
        self.failure = "the buffer is closed"

"""A Kafka topic of plain events. aiokafka is an extra, so it is imported only on use."""

from typing import Literal

from pydantic import PositiveFloat

from gateway.config.sections.kafka import KafkaTopic
from gateway.config.sections.target import BaseTarget
from gateway.targets.base import Adapter, Finding, Sender, TargetType
from gateway.targets.plain import PlainAdapter


class KafkaTarget(KafkaTopic, BaseTarget):
    type: Literal["kafka"]
    """A Kafka topic, written as OpenLineage's Kafka transport writes it."""
    timeout_seconds: PositiveFloat = 10
    """How long the brokers may take to acknowledge a record."""

    def auth_type(self) -> str | None:
        return self.sasl.mechanism if self.sasl else None


def _open_sender(target: KafkaTarget, adapter: Adapter) -> Sender:
    from gateway.targets.kafka.sender import KafkaSender

    return KafkaSender(target)


async def _probe(target: KafkaTarget, adapter: Adapter) -> Finding:
    from gateway.targets.kafka.sender import probe

    return await probe(target)


TYPE = TargetType(
    KafkaTarget,
    adapter=lambda target, _: PlainAdapter(target, target.url),
    sender=_open_sender,
    probe=_probe,
)

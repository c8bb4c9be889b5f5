"""A Kafka topic of plain events. aiokafka is an extra, so it is imported only on use."""

from gateway.targets.base import Adapter, Finding, Sender, TargetType
from gateway.targets.kafka.config import KafkaTarget
from gateway.targets.plain import PlainAdapter


def _open_sender(target: KafkaTarget, adapter: Adapter) -> Sender:
    from gateway.targets.kafka.sender import KafkaSender

    return KafkaSender(target)


async def _probe(target: KafkaTarget, adapter: Adapter) -> Finding:
    from gateway.targets.kafka.probe import probe

    return await probe(target)


TYPE = TargetType(
    KafkaTarget,
    adapter=lambda target, _: PlainAdapter(target, target.url),
    sender=_open_sender,
    probe=_probe,
)

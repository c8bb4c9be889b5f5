from gateway.clients.failures import NoAnswer
from gateway.clients.kafka.brokers import Brokers, check_writing, partitions_of
from gateway.targets.base import Finding
from gateway.targets.kafka.config import KafkaTarget


async def probe(target: KafkaTarget) -> Finding:
    brokers = Brokers(target)
    try:
        partitions = await partitions_of(brokers, target.topic)
        await check_writing(brokers, target.topic)
    except NoAnswer as failure:
        return Finding.failed(failure.stage, failure.detail)
    return Finding.passed(f"the topic may be written; partitions: {len(partitions)}")

"""Topics and consumer groups as each released format left them. These dumps are never made again.

A dump has each topic's records, by partition and in the order of their offsets, as timestamp, key
and value; and each target's commits, by partition, as offset and metadata.
"""

import gzip

import msgspec
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.buffer import released


async def restore(name, broker, admin, topic):
    dump = msgspec.msgpack.decode(gzip.decompress((released.DATA / name).read_bytes()))
    # Records keep their timestamps, whatever today's date is: an event's deadline refers to it.
    timeless = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**62)}
    topics = [
        NewTopic(
            topic + suffix,
            len(partitions),
            1,
            topic_configs=timeless | {"cleanup.policy": "compact" if suffix else "delete"},
        )
        for suffix, partitions in dump["topics"].items()
    ]
    await admin.create_topics(topics)
    async with AIOKafkaProducer(bootstrap_servers=broker.address, enable_idempotence=True) as out:
        for suffix, partitions in dump["topics"].items():
            for number, records in enumerate(partitions):
                for offset, (at, key, value) in enumerate(records):
                    written = await out.send_and_wait(topic + suffix, value, key, number, at)
                    assert written.offset == offset
    stamped = timeless | {"message.timestamp.type": "LogAppendTime"}
    await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, stamped)])
    for target, commits in dump["commits"].items():
        offsets = {TopicPartition(topic, number): tuple(each) for number, each in commits.items()}
        async with AIOKafkaConsumer(
            bootstrap_servers=broker.address, group_id=f"{topic}.{target}", enable_auto_commit=False
        ) as consumer:
            consumer.assign(list(offsets))
            await consumer.commit(offsets)


@pytest.mark.parametrize("partitions", [1, 2])
async def test_a_crashed_gateways_buffer_of_format_1_drains(
    gateway, backend, broker, admin, partitions
):
    """The replay had got past the first events. The log ends with an event that got 503."""
    buffer = broker.buffer(write_timeout_seconds=30)
    await restore(f"buffer-1-kafka-{partitions}.msgpack.gz", broker, admin, buffer["topic"])
    # This format does not store the state of runs, so there are no datasets to carry.
    backlog = [*released.EMPTY, *released.COMPLETES]
    replayed = released.EVENTS[len(released.STARTS) :]
    await released.check_drains(gateway, backend, buffer, backlog=backlog, replayed=replayed)

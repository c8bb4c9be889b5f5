"""Loads a recorded Kafka buffer into a real broker.

A recording has each topic's records, by partition and in the order of their offsets, as timestamp,
key and value; and each target's commits, by partition, as offset and metadata.
"""

import gzip
import time
import uuid

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic

from tests.buffer.released import DATA


def recording(name):
    stored = gzip.decompress((DATA / f"buffer-{name}.msgpack.gz").read_bytes())
    dump = msgspec.msgpack.decode(stored)
    # The state of a run expires, and the recording grows older.
    for record in dump["topics"][".dead-letters"][0]:
        if record[1].startswith(b"run-1/") and record[2]:
            state, partition, _, *rest = msgspec.msgpack.decode(record[2])
            record[2] = msgspec.msgpack.encode([state, partition, time.time(), *rest])
    return dump


async def restore(dump, broker, admin):
    """Return the `buffer` section of a config that names it."""
    topic = f"lineage-{uuid.uuid4().hex[:8]}"
    # Records keep their timestamps, whatever today's date is: an event's deadline refers to it.
    timeless = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**62)}
    await admin.create_topics(
        [
            NewTopic(
                topic + suffix,
                len(partitions),
                1,
                topic_configs=timeless | {"cleanup.policy": "compact" if suffix else "delete"},
            )
            for suffix, partitions in dump["topics"].items()
        ]
    )
    async with AIOKafkaProducer(bootstrap_servers=broker.address, enable_idempotence=True) as out:
        for suffix, partitions in dump["topics"].items():
            for number, records in enumerate(partitions):
                for offset, (at, key, value) in enumerate(records):
                    written = await out.send_and_wait(topic + suffix, value, key, number, at)
                    assert written.offset == offset
    for target, commits in dump["commits"].items():
        offsets = {TopicPartition(topic, number): tuple(each) for number, each in commits.items()}
        async with AIOKafkaConsumer(
            bootstrap_servers=broker.address, group_id=f"{topic}.{target}", enable_auto_commit=False
        ) as consumer:
            consumer.assign(list(offsets))
            await consumer.commit(offsets)
    return {"type": "kafka", "bootstrap_servers": [broker.address], "topic": topic}

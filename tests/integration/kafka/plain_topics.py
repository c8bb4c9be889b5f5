"""A topic of plain events, as producers write it and consumers read it."""

import json
import uuid
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.waiting import until


class Topic:
    def __init__(self, broker):
        self.address = broker.address
        self.name = f"openlineage-{uuid.uuid4().hex[:8]}"
        self.partitions = []

    def settings(self, **more):
        """As a receiver or as a target."""
        return {"type": "kafka", "bootstrap_servers": self.address, "topic": self.name, **more}

    def receiver(self, **more):
        return self.settings(**{"group": self.name, "session_timeout_seconds": 6, **more})

    async def create(self, partitions=3, limit=4 * 1024**2, replicas=1):
        self.partitions = [TopicPartition(self.name, number) for number in range(partitions)]
        configs = {"max.message.bytes": str(limit), "min.insync.replicas": str(min(replicas, 2))}
        topic = NewTopic(self.name, partitions, replicas, topic_configs=configs)
        async with self.admin() as admin:
            await admin.create_topics([topic])
            await until(self.exists)
        return self

    async def exists(self):
        async with self.admin() as admin:
            return self.name in await admin.list_topics()

    @asynccontextmanager
    async def admin(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
        await admin.start()
        try:
            yield admin
        finally:
            await admin.close()

    async def write(self, *values, partition=None, **options):
        """Events go by their job's name; bytes and None go as they are."""
        options |= {"enable_idempotence": True, "max_request_size": 2**23}
        async with AIOKafkaProducer(bootstrap_servers=self.address, **options) as producer:
            sent = []
            for value in values:
                is_event = isinstance(value, dict)
                key = value["job"]["name"].encode() if is_event else b"other"
                body = json.dumps(value).encode() if is_event else value
                sent.append(await producer.send(self.name, body, key, partition))
            for each in sent:
                await each

    async def records(self):
        found = []
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
        async with AIOKafkaConsumer(bootstrap_servers=self.address, **options) as consumer:
            consumer.assign(self.partitions)
            count = sum((await consumer.end_offsets(self.partitions)).values())
            while len(found) < count:
                found.append(await consumer.getone())
        return found

    async def committed(self):
        """How many records the group of `receiver` has committed."""
        async with self.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(self.name)
        return sum(each.offset for each in offsets.values())

import asyncio
import json
from contextlib import asynccontextmanager

from tests.integration.kafka.plain_topics import Topic
from tests.targets.rigs import Rig

LIMIT = 64 * 1024


class KafkaRig(Rig):
    """The real broker."""

    run_by = "tests/integration/kafka/test_target.py"

    def __init__(self, broker):
        self.broker = broker

    async def __aenter__(self):
        self.topic = await Topic(self.broker).create(limit=LIMIT)
        return self

    async def __aexit__(self, *_):
        pass

    def settings(self):
        return self.topic.settings(timeout_seconds=5)

    async def received(self):
        return [json.loads(record.value) for record in await self.topic.records()]

    @asynccontextmanager
    async def outage(self):
        self.broker.freeze()
        yield
        self.broker.thaw()

    @asynccontextmanager
    async def hanging(self):
        async with self.outage():
            yield lambda: asyncio.sleep(0)

    def spoil(self, body):
        return body + b" " * LIMIT


RIG = KafkaRig

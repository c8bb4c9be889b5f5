"""Helpers for driving several Kafka buffers."""

import asyncio
import itertools
from collections import defaultdict

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import GroupCoordinatorNotAvailableError
from gateway.buffer.kafka.writer import partition_of

from tests.buffer.support import DELIVERED, number
from tests.support.waiting import until


def jobs_in(partition, count=1, partitions=3):
    names = (f"job-{n}" for n in itertools.count())
    there = (job for job in names if partition_of(job, partitions) == partition)
    return list(itertools.islice(there, count))


async def deliver(queues, enough, outcome=lambda job, number: DELIVERED):
    """Finish entries from all the queues until `enough(numbers by job)`, and return those."""
    seen = defaultdict(list)

    async def step():
        for queue in queues:
            while entry := queue.take():
                seen[entry.job].append(await number(queue, entry))
                queue.finish(entry, outcome(entry.job, seen[entry.job][-1]))
        return enough(seen)

    await until(step, what="enough deliveries")
    return dict(seen)


def total(count):
    return lambda seen: sum(map(len, seen.values())) >= count


async def committed(admin, settings, target="a"):
    offsets = await admin.list_consumer_group_offsets(f"{settings['topic']}.{target}")
    return {source.partition: commit.offset for source, commit in offsets.items()}


async def group_has(admin, settings, count, target="a"):
    async def settled():
        try:
            [response] = await admin.describe_consumer_groups([f"{settings['topic']}.{target}"])
        except GroupCoordinatorNotAvailableError:
            return False
        [(_, _, state, _, _, members, *_)] = response.groups
        return len(members) == count and state == ("Stable" if count else "Empty")

    await until(settled, what=f"a group of {count}")


async def topic_settings(admin, topic):
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    return {key: value for key, value, *_ in response.resources[0][4]}


async def expire(admin, settings, partition, before):
    """Do what retention would."""
    source = TopicPartition(settings["topic"], partition)
    await admin.delete_records({source: RecordsToDelete(before)})


class Cable:
    """Stands between one replica and the broker, and can hold its traffic back.

    Brokers tell clients where to connect, so this rewrites the broker's port in what they say.
    """

    def __init__(self, address):
        self._port = int(address.rpartition(":")[2])
        self._open = asyncio.Event()
        self._open.set()
        self._pumps = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self._own_port = self._server.sockets[0].getsockname()[1]
        self.address = f"127.0.0.1:{self._own_port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for pump in self._pumps:
            pump.cancel()
        await asyncio.gather(*self._pumps, return_exceptions=True)

    def hold(self):
        self._open.clear()

    def release(self):
        """Let through what was held, even from a client that has hung up since."""
        self._open.set()

    async def _connect(self, client_reader, client_writer):
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self._port)
        for reader, writer in ((client_reader, broker_writer), (broker_reader, client_writer)):
            self._pumps.add(asyncio.create_task(self._pump(reader, writer)))

    async def _pump(self, reader, writer):
        real, own = (b"127.0.0.1" + port.to_bytes(4) for port in (self._port, self._own_port))
        try:
            while True:
                length = await reader.readexactly(4)
                frame = await reader.readexactly(int.from_bytes(length))
                await self._open.wait()
                writer.write(length + frame.replace(real, own))
        except (OSError, EOFError):
            pass
        finally:
            writer.close()

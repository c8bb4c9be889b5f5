"""A cluster with replication, which one broker cannot stand for."""

import asyncio
import contextlib

import pytest

from gateway.buffer.protocol import Unavailable
from tests.buffer.support import DEAD, DELIVERED, record
from tests.buffer.support import number as number_in
from tests.integration.kafka_broker import KafkaBroker
from tests.support.waiting import until

JOBS = [f"job-{n}" for n in range(12)]


@pytest.fixture
def brokers(tmp_path):
    quick = {
        "offsets.topic.replication.factor": 3,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 5000,
    }
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(KafkaBroker(tmp_path / "1", settings=quick))
        others = [KafkaBroker(tmp_path / name, settings=quick, joins=first) for name in "23"]
        yield [first, *map(stack.enter_context, others)]


@pytest.fixture
def settings(brokers):
    servers = [each.address for each in reversed(brokers)]
    return brokers[0].buffer(bootstrap_servers=servers, partitions=6, session_timeout_seconds=15)


@pytest.mark.timeout(400)
async def test_one_broker_may_die_but_with_two_gone_nothing_is_accepted(brokers, replica):
    buffer = await replica()
    newest = {}

    async def accept(number):
        async def accepted():
            with contextlib.suppress(Unavailable):
                return await buffer.append([record(job, number) for job in JOBS])

        await until(accepted, 120)
        await until(lambda: settled(number), 120)

    async def settled(number):
        """An append that failed in part leaves copies, so this goes on until nothing is pending."""
        queue = buffer.queue("a")
        while entry := queue.take():
            event = (entry.job, await number_in(queue, entry))
            newest[entry.job] = event[1]
            queue.finish(entry, DEAD if event == (JOBS[0], 1) else DELIVERED)
        backlog = (await buffer.admin.status()).targets["a"]
        return (
            newest == dict.fromkeys(JOBS, number)
            and not backlog.pending
            and bool(backlog.dead_letters) == bool(number)
        )

    await accept(0)
    brokers[2].kill()
    await accept(1)
    await asyncio.to_thread(brokers[1].stop)
    await until(lambda: "fewer than min.insync.replicas" in (buffer.problem or ""))
    with pytest.raises(Unavailable):
        await buffer.append([record()])
    await asyncio.to_thread(brokers[1].start)
    await accept(2)

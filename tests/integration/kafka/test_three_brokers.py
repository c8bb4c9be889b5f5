"""A cluster with replication, which one broker cannot stand for."""

import asyncio
import contextlib
import json
from collections import defaultdict

import pytest

from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka.support import becomes, status_of
from tests.integration.kafka_broker import KafkaBroker
from tests.support.events import number_of, run_event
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


@pytest.mark.timeout(400)
async def test_one_broker_may_die_but_with_two_gone_nothing_counts_as_delivered(brokers, gateway):
    source, out = [await Topic(brokers[0]).create(6, replicas=3) for _ in range(2)]
    servers = {"bootstrap_servers": [each.address for each in reversed(brokers)]}
    running = await gateway(
        receivers={"spark": source.receiver(**servers, session_timeout_seconds=15)},
        targets={"out": out.settings(**servers, timeout_seconds=5, retry={"max_seconds": 1})},
    )

    def events(number):
        return [run_event(job, number, inputs=[], outputs=[]) for job in JOBS]

    async def copied(count):
        async def all_are_accepted():
            return await running.metric("events_accepted_total") == count * len(JOBS)

        await until(all_are_accepted, 120)
        await running.drained(seconds=120)

    await source.write(*events(0))
    await copied(1)
    brokers[2].kill()
    await source.write(*events(1))
    await copied(2)
    await asyncio.to_thread(brokers[1].stop)
    await running.accept(*events(2))

    async def the_target_is_held():
        return (await status_of(running))["targets"]["out"]["state"] == "retrying"

    await until(the_target_is_held)
    assert await running.metric("backlog_events") == len(JOBS)
    await asyncio.to_thread(brokers[1].start)
    await source.write(*events(3))
    await copied(4)

    await becomes(running, state="ok", lag=0, refused=0, lost=0)
    assert await running.metric("dead_letters") == 0
    first_seen = defaultdict(dict)
    for record in await out.records():
        event = json.loads(record.value)
        first_seen[event["job"]["name"]][number_of(event)] = None
    assert {job: list(seen) for job, seen in first_seen.items()} == {
        job: [0, 1, 2, 3] for job in JOBS
    }

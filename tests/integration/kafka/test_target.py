"""The target `kafka` on the real broker."""

import asyncio
import json
from collections import defaultdict

import pytest
from aiokafka import AIOKafkaProducer

from gateway.targets.base import Verdict
from gateway.targets.registry import probe
from tests.integration.kafka.plain_topics import Topic
from tests.support.events import facet, number_of, run_event
from tests.support.waiting import until
from tests.targets.contract import Opened, TargetContract
from tests.targets.rigs.kafka import KafkaRig


class TestKafkaTarget(TargetContract):
    @pytest.fixture
    async def rig(self, broker):
        async with KafkaRig(broker) as rig:
            yield rig


def padded(job, size):
    event = run_event(job)
    event["job"]["facets"] = {"padding": facet(text="pear " * (size // 5))}
    return event


@pytest.mark.parametrize(("limit", "large"), [(10_000, 11_000), (400_000, 500_000)])
async def test_only_the_record_that_is_too_large_is_refused(broker, limit, large):
    """Together the small ones are past the lower limit too, and none is written twice."""
    topic = await Topic(broker).create(partitions=1, limit=limit)
    target = Opened(topic)
    events = [padded(f"job{n}", large if n == 3 else 4000) for n in range(12)]
    try:
        assert (await target.send("first")).verdict is Verdict.DELIVERED
        bodies = [json.dumps(event).encode() for event in events]
        answers = await asyncio.gather(*(target.sender.send(body, "", None) for body in bodies))
    finally:
        await target.sender.close()
    refused = answers.pop(3)
    assert refused.verdict is Verdict.BAD_EVENT
    assert "max.message.bytes" in refused.detail
    assert {answer.verdict for answer in answers} == {Verdict.DELIVERED}
    del bodies[3]
    assert sorted(record.value for record in (await topic.records())[1:]) == sorted(bodies)


async def test_it_writes_idempotently_and_waits_for_all_replicas(broker, monkeypatch):
    asked = []

    def noting(**options):
        asked.append((options["acks"], options["enable_idempotence"]))
        return AIOKafkaProducer(**options)

    monkeypatch.setattr("gateway.clients.kafka.producer.AIOKafkaProducer", noting)
    target = Opened(await Topic(broker).create())
    try:
        assert (await target.send("first")).verdict is Verdict.DELIVERED
    finally:
        await target.sender.close()
    assert set(asked) == {("all", True)}


async def test_a_missing_topic_holds_the_target_and_is_not_created(broker):
    topic = Topic(broker)
    target = Opened(topic)
    try:
        answer = await target.send("early")
        assert (answer.verdict, "has no topic" in answer.detail) == (Verdict.UNAVAILABLE, True)
        assert (await probe(target.config, target.adapter)).stage == "path"
        assert not await topic.exists()
        await topic.create()
        assert (await target.send("early")).verdict is Verdict.DELIVERED
    finally:
        await target.sender.close()


async def test_nothing_is_lost_through_an_outage_and_a_sigkill(broker, gateway):
    topic = await Topic(broker).create(limit=100_000)
    out = topic.settings(timeout_seconds=2, retry={"max_seconds": 0.5})
    running = await gateway(targets={"out": out})
    events = [run_event(f"job{n % 4}", n // 4) for n in range(200)]
    await running.accept(padded("huge", 200_000), *events[:100])
    await until(lambda: running.metric("dead_letters"))
    broker.freeze()
    await running.accept(*events[100:])
    await until(lambda: running.metric("target_state", state="retrying"))
    await running.kill()
    broker.thaw()
    await running.start()
    await running.drained()

    assert await running.metric("dead_letters") == 1
    first_seen = defaultdict(dict)
    for record in await topic.records():
        assert record.headers == ()
        first_seen[record.key, record.partition][number_of(json.loads(record.value))] = None
    assert sorted(key for key, _ in first_seen) == [b"run:orchard/job%d" % n for n in range(4)]
    assert [list(numbers) for numbers in first_seen.values()] == [list(range(50))] * 4


async def test_a_replay_is_no_duplicate_to_a_gateway_downstream(broker, gateway, backend):
    topic, sink = await Topic(broker).create(), await backend()
    upstream, _ = await asyncio.gather(
        gateway(targets={"out": topic.settings()}),
        gateway(receivers={"in": topic.receiver()}, targets={"sink": sink.target()}),
    )
    await upstream.accept(run_event())
    await until(lambda: sink.events)
    done = await upstream.run("replay", "--target", "out", "--since", "1h")
    assert done.returncode == 0, done.stderr
    await until(lambda: sink.events == [run_event()] * 2)

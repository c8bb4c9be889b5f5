"""Real gateway processes on the real broker."""

import asyncio
import base64
import json
import random
import time

import pytest

from tests.integration.kafka.support import group_has
from tests.support.events import number_of, run_event
from tests.support.load import Load, assert_in_order
from tests.support.waiting import until


async def status_of(gateway, path):
    async with gateway.session.get(gateway.url + path) as response:
        return response.status


async def becomes_ready(gateway, status=200):
    async def matches():
        return await status_of(gateway, "/readyz") == status

    await until(matches, what=f"/readyz to give {status}")


class Balancer:
    """Sends each request to any replica, as a Service does, and obeys Retry-After."""

    def __init__(self, replicas):
        self.replicas = replicas
        self._chance = random.Random(1)

    async def post(self, event, key):
        response = await self._chance.choice(self.replicas).post(event, key)
        if response.status == 503:
            await asyncio.sleep(int(response.headers["Retry-After"]))
        return response


@pytest.mark.timeout(600)
async def test_no_loss_or_disorder_as_replicas_and_the_broker_come_and_go(
    gateway, backend, broker, admin
):
    steady, flaky = await backend(), await backend()
    chance = random.Random(8)
    flaky.fault = lambda _: 503 if chance.random() < 0.02 else None
    buffer = broker.buffer(session_timeout_seconds=9)
    targets = {"steady": steady.target(order="job"), "flaky": flaky.target(order="job")}
    config = {"buffer": buffer, "targets": targets}
    replicas = list(await asyncio.gather(*(gateway(**config) for _ in range(3))))
    await group_has(admin, buffer, 3, "steady")
    async with Load(Balancer(replicas), jobs=24) as load:

        async def every_job_moves_on():
            goal = dict(load.accepted)

            def arrived():
                numbers = steady.numbers()
                return all(number in numbers.get(job, ()) for job, number in goal.items())

            await until(arrived, 120)
            await load.more(200)

        await every_job_moves_on()
        await replicas.pop(0).kill()
        await every_job_moves_on()
        replicas.append(await gateway(**config))
        await group_has(admin, buffer, 3, "steady")
        await every_job_moves_on()
        await asyncio.to_thread(broker.restart)
        await every_job_moves_on()
        assert await replicas.pop(0).stop() == 0
        await every_job_moves_on()
    await replicas[0].drained(seconds=180)
    for replica in replicas:
        assert await replica.stop() == 0
        assert not [line for line in replica.logs() if line.get("logger") or "exception" in line]

    assert {status for status in load.failures if isinstance(status, int)} == {503}
    assert_in_order(steady.numbers(), load.accepted)
    assert_in_order(flaky.numbers(), load.accepted)


async def test_commands_work_from_any_replica_and_from_none(gateway, backend, broker, admin):
    target = await backend()
    target.fault = lambda event: 422 if number_of(event) == 1 else None
    buffer = broker.buffer(partitions=1, write_timeout_seconds=30)
    config = {"buffer": buffer, "targets": {"hub": target.target()}}
    one, other = await asyncio.gather(gateway(**config), gateway(**config))
    await group_has(admin, buffer, 2, "hub")
    events = [run_event("job", n) for n in range(4)]
    await one.accept(*events[:3])

    async def output(replica, *arguments):
        done = await replica.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def status(replica):
        return json.loads(await output(replica, "status", "--json"))["targets"]["hub"]

    for replica in (one, other):
        await replica.drained()
        figures = await status(replica)
        assert (figures["delivered"], figures["dead_letters"]) == (2, 1)
        letter = json.loads(await output(replica, "dead-letters", "list", "--json"))
        assert (letter["target"], letter["status"]) == ("hub", 422)
    trace = await output(other, "trace", events[0]["run"]["runId"])
    assert "dead" in trace
    assert "done" in trace

    target.fault = None
    await output(one, "dead-letters", "replay", "--target", "hub")
    await until(lambda: target.numbers() == {"job": [0, 2, 1, 2]})
    await output(other, "replay", "--target", "hub", "--since", "1h")
    await until(lambda: target.numbers() == {"job": [0, 2, 1, 2, 0, 1, 2]})
    assert "Lineage-Gateway-Replay" in target.requests[-1]

    await output(other, "pause", "hub")
    assert (await status(one))["state"] == "paused"
    await other.accept(events[3])
    assert await asyncio.gather(one.stop(), other.stop()) == [0, 0]
    assert (await status(one))["pending"] == 1
    assert json.loads(await output(one, "export")) == events[3]


async def test_an_event_too_large_for_the_topic_gets_413(gateway, backend, broker):
    buffer = broker.buffer(max_message_bytes=100_000)
    running = await gateway(buffer=buffer, targets={"hub": (await backend()).target()})
    noise = base64.b64encode(random.Random(1).randbytes(150_000)).decode()
    response = await running.post(run_event(noise=noise))
    assert response.status == 413
    assert "max.message.bytes" in (await response.json())["error"]


async def test_an_outage_gives_503_in_time_and_ends_by_itself(gateway, backend, broker):
    target = await backend()
    await asyncio.to_thread(broker.stop)
    running = await gateway(buffer=broker.buffer(), targets={"hub": target.target()})
    assert (await status_of(running, "/healthz"), await status_of(running, "/readyz")) == (200, 503)
    assert broker.address in (await (await running.post(run_event())).json())["error"]
    await asyncio.to_thread(broker.start)
    await becomes_ready(running)
    await running.accept(run_event("job", 0))
    await until(lambda: target.events)

    broker.freeze()
    began = time.monotonic()
    refused = await running.post(run_event("job", 1))
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert time.monotonic() - began < 5
    await becomes_ready(running, 503)
    assert await running.metric("buffer_writable") == 0
    assert await running.metric("backlog_events", target="hub") in (0, 1)
    broker.thaw()
    await becomes_ready(running)
    await running.accept(run_event("job", 2))
    await until(lambda: 2 in target.numbers()["job"])
    assert target.numbers() == {"job": [0, 2]}

    broker.freeze()
    await becomes_ready(running, 503)
    assert await running.stop() == 0
    assert not [line for line in running.logs() if "exception" in line]

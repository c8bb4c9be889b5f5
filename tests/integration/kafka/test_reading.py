"""Reading ahead, committing, retention, and records that are not as expected."""

import base64
import json
import random

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from gateway.buffer.admin import DeadLetterQuery, EventQuery, NeedsForce
from gateway.buffer.kafka.records import MAGIC, Pause, encode
from gateway.buffer.protocol import CannotOpen, Unavailable
from tests.buffer.contract import letters
from tests.buffer.support import DEAD, DELIVERED, backlog_becomes, consume, record, take
from tests.integration.kafka.support import committed, expire, group_has, jobs_in, topic_settings
from tests.support.events import number_of
from tests.support.waiting import until

[STUCK, NEIGHBOUR], [ELSEWHERE] = jobs_in(0, 2), jobs_in(1)


def newer(value):
    stored = bytearray(encode(value))
    stored[4] += 1
    return bytes(stored)


async def offsets_become(admin, settings, expected):
    async def matches():
        return expected.items() <= (await committed(admin, settings)).items()

    await until(matches, what=f"offsets {expected}")


async def test_records_are_keyed_by_job(replica, broker, settings):
    await (await replica()).append([record("jöb")])
    options = {"bootstrap_servers": broker.address, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(settings["topic"], **options) as consumer:
        assert (await consumer.getone()).key == "jöb".encode()


async def test_the_offset_waits_for_a_stuck_job_while_others_pass(replica, admin, settings):
    buffer = await replica(read_ahead_bytes=300_000)
    await buffer.append([record(NEIGHBOUR, 0), record(STUCK)])
    await consume(buffer.queue("a"), 1)
    stuck = await take(buffer.queue("a"))
    await buffer.append([record(NEIGHBOUR, n) for n in range(1, 500)])
    assert await consume(buffer.queue("a"), 499) == {NEIGHBOUR: list(range(1, 500))}
    await backlog_becomes(buffer, pending=1, delivered=500)
    buffer.queue("a").release(stuck)
    await buffer.close()
    assert (await committed(admin, settings))[0] == 1

    buffer = await replica()
    await buffer.append([record(NEIGHBOUR, 500)])
    assert await consume(buffer.queue("a"), 2) == {STUCK: [0], NEIGHBOUR: [500]}
    await offsets_become(admin, settings, {0: 502})


async def test_a_full_partition_stays_in_its_budget_and_starves_no_other(replica):
    buffer = await replica(read_ahead_bytes=90_000)
    queue = buffer.queue("a")
    await buffer.append([record(STUCK, n) for n in range(120)])
    stuck = await take(queue)
    await buffer.append([record(ELSEWHERE, n) for n in range(60)])
    assert await consume(queue, 60) == {ELSEWHERE: list(range(60))}
    assert 0 < queue._leased.partitions[0].bodies.bytes < 30_000 + 2000  # and one event
    await backlog_becomes(buffer, pending=120)
    backlog = (await buffer.admin.status()).targets["a"]
    assert backlog.oldest_pending_seconds > 0
    assert backlog.pending_bytes == pytest.approx(120 * len(stuck.packed), rel=0.2)
    queue.release(stuck)
    assert await consume(queue, 120) == {STUCK: list(range(120))}


async def test_events_larger_than_a_fetch_and_the_budget_get_through(replica):
    buffer = await replica(read_ahead_bytes=100_000)
    noise = base64.b64encode(random.Random(1).randbytes(1_500_000)).decode()
    await buffer.append([record(j, n, noise=noise) for n in range(2) for j in (STUCK, ELSEWHERE)])
    seen = await consume(buffer.queue("a"), 4, lambda _, n: DEAD if n else DELIVERED)
    assert seen == {STUCK: [0, 1], ELSEWHERE: [0, 1]}
    await letters(buffer, 2)
    bodies = [json.loads(body) async for body in buffer.admin.export("a", True)]
    assert [body["noise"] == noise for body in bodies] == [True, True]


async def test_events_lost_to_retention_are_counted_once(replica, admin, settings):
    buffer = await replica(read_ahead_bytes=1024)
    await buffer.append([record(STUCK, n) for n in range(5)])
    await buffer.close()
    await expire(admin, settings, 0, before=3)
    for _ in range(2):
        buffer = await replica()
        await backlog_becomes(buffer, dropped=3, pending=2)
        assert (await take(buffer.queue("a"))).position == 3
        await backlog_becomes(buffer, dropped=3, pending=2)
        await buffer.close()


async def test_retention_that_overtakes_a_running_consumer_is_counted(replica, admin, settings):
    buffer = await replica(read_ahead_bytes=1024)
    await buffer.append([record(STUCK, n) for n in range(10)])
    held = await take(buffer.queue("a"))
    await expire(admin, settings, 0, before=8)
    await backlog_becomes(buffer, dropped=7, pending=3)
    buffer.queue("a").release(held)
    assert await consume(buffer.queue("a"), 3) == {STUCK: [0, 8, 9]}
    await backlog_becomes(buffer, dropped=7, pending=0)


async def test_a_dead_letter_outlasts_retention_and_needs_force(replica, admin, settings):
    buffer = await replica()
    await buffer.append([record(STUCK, n) for n in range(5)])
    await consume(buffer.queue("a"), 5, lambda _, n: DEAD if n < 2 else DELIVERED)
    _, letter = await letters(buffer, 2)
    await expire(admin, settings, 0, before=3)
    assert number_of(json.loads((await buffer.admin.event(letter.event_id))[1])) == 0
    chosen = DeadLetterQuery(ids=(letter.id,))
    with pytest.raises(NeedsForce, match="--force"):
        await buffer.admin.replay_dead_letters(chosen, False)
    assert (await buffer.admin.replay_dead_letters(chosen, True)).queued == 4
    assert await consume(buffer.queue("a"), 1) == {STUCK: [0]}
    await buffer.close()

    buffer = await replica()
    assert [number_of(json.loads(b)) async for b in buffer.admin.export("a", False)] == [1, 3, 4]
    assert await consume(buffer.queue("a"), 3) == {STUCK: [1, 3, 4]}
    await backlog_becomes(buffer, pending=0, dead_letters=0, dropped=0)


async def test_a_replay_of_many_jobs_is_carried_out_and_then_deleted(replica):
    buffer = await replica()
    jobs = [f"job-{n}" for n in range(900)]
    await buffer.append([record(job, n) for n in range(2) for job in jobs])
    await consume(buffer.queue("a"), 1800)
    replayed = await buffer.admin.replay("a", EventQuery(since=0), False)
    assert (replayed.chosen, replayed.queued, replayed.jobs) == (1800, 1800, 900)
    await backlog_becomes(buffer, pending=1800)
    assert await consume(buffer.queue("a"), 1800) == {job: [0, 1] for job in jobs}

    async def tidied():
        await buffer._targets.tidy()
        return not buffer._state.targets["a"].rewinds

    await until(tidied)
    await backlog_becomes(buffer, pending=0)


async def test_progress_outlasts_the_expiry_of_a_group(replica, admin, settings):
    buffer = await replica()
    await buffer.append([record(STUCK, n) for n in range(5)])
    await consume(buffer.queue("a"), 3)
    await buffer.close()
    await group_has(admin, settings, 0)
    without = await replica([])
    await without._targets.tidy()
    await without._cluster.delete_group(f"{settings['topic']}.a")
    assert await committed(admin, settings) == {}
    await backlog_becomes(without, removed=True, pending=2)
    assert await consume((await replica()).queue("a"), 2) == {STUCK: [3, 4]}


async def test_an_offset_set_with_other_tools_is_obeyed(replica, broker, settings):
    buffer = await replica()
    await buffer.append([record(STUCK, n) for n in range(5)])
    await consume(buffer.queue("a"), 5, lambda _, n: DEAD if n == 3 else DELIVERED)
    await letters(buffer, 1)
    await buffer.close()
    source, group = TopicPartition(settings["topic"], 0), f"{settings['topic']}.a"
    options = {"group_id": group, "enable_auto_commit": False}
    async with AIOKafkaConsumer(bootstrap_servers=broker.address, **options) as tool:
        tool.assign([source])
        await tool.commit({source: 3})
    buffer = await replica()
    assert await consume(buffer.queue("a"), 2) == {STUCK: [3, 4]}
    await letters(buffer, 0)


async def test_the_offset_passes_a_dead_event_only_with_its_letter(replica, admin, settings):
    async def limit_letters(size):
        topic, changes = f"{settings['topic']}.dead-letters", {"cleanup.policy": "compact"}
        changes["max.message.bytes"] = str(size)
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, changes)])

        async def in_force():
            return (await topic_settings(admin, topic))["max.message.bytes"] == str(size)

        await until(in_force)

    buffer = await replica()
    await buffer.append([record(STUCK, 0), record(STUCK, 1), record(ELSEWHERE)])
    await limit_letters(100)
    await consume(buffer.queue("a"), 3, lambda *event: DEAD if event == (STUCK, 0) else DELIVERED)
    await offsets_become(admin, settings, {1: 1})
    assert (await committed(admin, settings))[0] == 0
    await limit_letters(10**6)
    await offsets_become(admin, settings, {0: 2})
    await letters(buffer, 1)


async def test_foreign_records_are_passed_over(replica, stranger, settings):
    buffer = await replica()
    for topic in (settings["topic"], f"{settings['topic']}.state"):
        for value in (b"", None, b'{"eventType": "START"}'):
            await stranger.send_and_wait(topic, value, key=b"theirs", partition=0)
    await buffer.append([record(STUCK)])
    assert await consume(buffer.queue("a"), 1) == {STUCK: [0]}
    await backlog_becomes(buffer, pending=0)
    assert len(await buffer.admin.search(EventQuery(), 10)) == 1


async def test_a_newer_event_stops_its_partition_alone(replica, stranger, admin, settings):
    buffer = await replica()
    await buffer.append([record(STUCK, 0)])
    await stranger.send_and_wait(settings["topic"], MAGIC + b"\x03 of later days", partition=0)
    await buffer.append([record(STUCK, 1), record(ELSEWHERE)])
    assert await consume(buffer.queue("a"), 2) == {STUCK: [0], ELSEWHERE: [0]}

    async def problem():
        return (await buffer.admin.status()).problem

    assert "0-1: an event has format 3" in await until(problem)
    assert buffer.problem is buffer.queue("a").take() is None
    with pytest.raises(Unavailable, match="upgrade"):
        await buffer.admin.search(EventQuery(), 10)
    await buffer.close()
    assert (await committed(admin, settings))[0] == 1


async def test_a_newer_state_stops_delivery_and_start_up(replica, stranger, settings):
    buffer = await replica()
    await buffer.append([record()])
    buffer.queue("a").release(await take(buffer.queue("a")))
    await stranger.send_and_wait(f"{settings['topic']}.state", newer(Pause(target="a")), key=b"new")
    assert "format 2" in (await buffer.admin.status()).problem
    assert buffer.queue("a").take() is None
    with pytest.raises(CannotOpen, match=r"format 2.*upgrade"):
        await replica()

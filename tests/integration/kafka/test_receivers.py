"""Receivers in real gateway processes, on the real broker."""

import asyncio
import base64
import json
import random
import time
from collections import defaultdict

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import RecordsToDelete

from tests.ingest.faults import BREAKS, KILLS, faulty_environment
from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka.support import (
    GROUP,
    READ,
    TOPIC,
    WRITE,
    allow,
    becomes,
    login,
    status_of,
)
from tests.support.events import facet, number_of, run_event
from tests.support.postgres import Postgres
from tests.support.replicas import Replicas
from tests.support.waiting import until


@pytest.fixture
def reading(gateway, topic, sink):
    """Starts a gateway whose receiver `spark` reads the topic."""

    def start(receiver=None, **config):
        receivers = {"spark": topic.receiver(**receiver or {})}
        return gateway(**{"receivers": receivers, "targets": {"sink": sink.target()}, **config})

    return start


def noisy(job, number, size):
    event = run_event(job, number)
    noise = base64.b32encode(random.Random(number).randbytes(size)).decode()
    event["job"]["facets"] = {"noise": facet(text=" ".join(noise[n::50] for n in range(50)))}
    return event


def first_arrivals(events):
    numbers = defaultdict(dict)
    for event in events:
        numbers[event["job"]["name"]][number_of(event)] = None
    return {job: list(seen) for job, seen in numbers.items()}


async def test_records_take_the_steps_of_a_request_and_bad_ones_block_nothing(
    reading, topic, sink, backend
):
    secret, large = run_event("secret"), noisy("large", 0, 300_000)
    secret["job"]["facets"] = {"source": facet(url="jdbc:postgresql://db/x?password=hunter22")}
    large["job"]["facets"] |= secret["job"]["facets"]
    foreign = run_event(job="foreign") | {"job": {"namespace": "elsewhere", "name": "foreign"}}
    marked = b"\xef\xbb\xbf" + json.dumps(run_event("marked")).encode() + b"\r\n"
    bad = [b"pears", None, b"[]", b"\0\0\0\0\1{}", foreign, noisy("huge", 0, 800_000)]
    await topic.write(secret, secret, *bad, large, marked, run_event("last"), partition=1)
    others = await backend()
    targets = {
        "sink": sink.target(filter={"include": {"key_names": ["spark"]}}),
        "others": others.target(filter={"exclude": {"key_names": ["spark"]}}),
    }
    running = await reading(
        {"job_namespaces": ["orch*"]}, targets=targets, server={"max_body_bytes": 1_000_000}
    )
    await becomes(running, state="ok", lag=0, refused=6, partitions=[0, 1, 2])
    await running.drained()

    assert [event["job"]["name"] for event in sink.events] == ["secret", "large", "marked", "last"]
    assert "hunter22" not in json.dumps(sink.events)
    assert others.events == []
    assert await topic.committed() == 11
    assert await running.metric("events_accepted_total", key="spark") == 4
    assert await running.metric("events_duplicate_total") == 1
    assert await running.metric("receiver_records_refused_total", receiver="spark") == 6
    refusals = json.loads((await running.run("status", "--json")).stdout)["refusals"][::-1]
    assert [(each["key_name"], each["sender"]) for each in refusals] == [
        ("spark", f"{topic.name} partition 1 offset {offset}") for offset in range(2, 8)
    ]
    assert [each["reason"] for each in refusals[-2:]] == ["forbidden", "too_large"]
    assert "Receiver" in (await running.run("status")).stdout
    assert not [line for line in running.logs() if "no key name" in str(line)]


async def test_records_that_the_gateway_always_fails_on_are_passed_over_and_named(
    reading, topic, sink, tmp_path
):
    killing = noisy(KILLS, 0, 300_000)
    events = [run_event("before"), killing, run_event(BREAKS), noisy("after", 0, 300_000)]
    await topic.write(*events, partition=1)
    running = await reading(env=faulty_environment(tmp_path))
    blocked = await becomes(running, state="blocked")
    assert f"{topic.name} partition 1 offset 1" in blocked["problem"]

    async def the_first_is_done():
        return sink.events == events[:1] and await topic.committed() == 1

    await until(the_first_is_done)
    await becomes(running, state="ok", lag=0, refused=2)
    await running.drained()
    assert sink.events == [events[0], events[3]]
    assert await topic.committed() == 4
    assert await running.metric("events_refused_total", reason="internal_error") == 2
    places = [f"{topic.name} partition 1 offset {offset}" for offset in (1, 2)]
    logged = [line["record"] for line in running.logs() if "passed over a record" in line.values()]
    assert logged == places
    shown = (await running.run("status")).stdout
    assert [place for place in places if place in shown] == places


async def test_a_backlog_is_taken_in_the_order_of_its_timestamps(reading, topic, sink):
    # Partition 2 is idle, and each of the others has more than one poll and one fetch hold.
    partitions = random.Random(1).choices([0, 1], [3, 1], k=1000)
    began = round(time.time() * 1000) - len(partitions)
    async with AIOKafkaProducer(bootstrap_servers=topic.address) as producer:
        for number, partition in enumerate(partitions):
            body = json.dumps(run_event(number=number)).encode().ljust(5000)
            await producer.send(topic.name, body, None, partition, began + number)
    running = await reading()
    await becomes(running, state="ok", lag=0)
    await running.drained()
    assert [*map(number_of, sink.events)] == [*range(len(partitions))]
    assert await topic.committed() == len(partitions)


async def test_a_partition_keeps_its_order_against_its_timestamps(reading, topic, sink):
    now = round(time.time() * 1000)
    async with AIOKafkaProducer(bootstrap_servers=topic.address) as producer:
        for number, (partition, age) in enumerate([(1, 50), (0, 40), (0, 90), (1, 30)]):
            body = json.dumps(run_event(number=number)).encode()
            await producer.send(topic.name, body, None, partition, now - age)
    await reading()
    await until(lambda: len(sink.events) == 4)
    assert [*map(number_of, sink.events)] == [0, 1, 2, 3]


@pytest.mark.parametrize("partitions", [1, 3])
async def test_several_partitions_are_warned_about(gateway, broker, partitions):
    topic = await Topic(broker).create(partitions)
    running = await gateway(receivers={"spark": topic.receiver()})
    await becomes(running, state="ok")
    checked = await running.run("check", "--probe", "--json")
    warnings = [*json.loads(checked.stdout)["warnings"], *map(str, running.logs())]
    assert sum("has 3 partitions" in each for each in warnings) == (2 if partitions > 1 else 0)
    assert checked.returncode == 0


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_compressed_batches_are_read(reading, topic, sink, codec):
    events = [run_event(number=number) for number in range(20)]
    await topic.write(*events, compression_type=codec)
    await reading()
    await until(lambda: sink.events == events)


async def test_a_sigkill_loses_nothing_and_keeps_the_order(reading, topic, sink):
    await topic.write(
        *(run_event(f"job{n % 6}", n // 6, inputs=[], outputs=[]) for n in range(3000))
    )
    running = await reading()
    await until(lambda: running.metric("events_accepted_total", key="spark"))
    await running.kill()
    assert await topic.committed() < 3000
    await running.start()
    await becomes(running, state="ok", lag=0)
    expected = {f"job{n}": list(range(500)) for n in range(6)}
    await until(lambda: len(sink.events) >= 3000 and first_arrivals(sink.events) == expected)


async def test_a_full_buffer_pauses_the_reading_and_keeps_the_membership(reading, topic, sink):
    sink.fault = lambda _: 503
    await topic.write(*(noisy("press", number, 100_000) for number in range(60)))
    running = await reading(
        {"session_timeout_seconds": 2},
        buffer={"max_bytes": 2 * 1024**2},
        targets={"sink": sink.target(retry={"max_seconds": 0.2})},
    )
    await becomes(running, state="blocked")

    async def members():
        async with topic.admin() as admin:
            [response] = await admin.describe_consumer_groups([topic.name])
        return [member[0] for member in response.groups[0][5]]

    [member], sessions_later = await members(), time.monotonic() + 5
    await until(lambda: time.monotonic() > sessions_later)
    assert await members() == [member]
    stored = await running.metric("events_accepted_total", key="spark")
    assert 0 < stored == await topic.committed() < 60
    await becomes(running, state="blocked", lag=60 - stored, refused=0)
    assert await running.metric("receiver_lag_records", receiver="spark") == 60 - stored

    sink.fault = None
    await becomes(running, state="ok", lag=0)
    await running.drained()
    assert list(map(number_of, sink.events)) == list(range(60))


async def test_an_aborted_transaction_is_not_read_and_leaves_no_lag(reading, topic, sink):
    options = {"bootstrap_servers": topic.address, "transactional_id": topic.name}
    async with AIOKafkaProducer(**options) as producer:
        for job, end in (
            ("aborted", producer.abort_transaction),
            ("committed", producer.commit_transaction),
        ):
            await producer.begin_transaction()
            await producer.send_and_wait(topic.name, json.dumps(run_event(job)).encode(), b"key")
            await end()
    running = await reading()
    await until(lambda: sink.events)
    await becomes(running, state="ok", lag=0)
    assert sink.events == [run_event("committed")]


async def test_a_topic_is_copied_over_tls_and_through_the_brokers_death(
    gateway, broker, topic, authority, tmp_path
):
    out = await Topic(broker).create()
    for where, kind, operation in ((topic, TOPIC, READ), (topic, GROUP, READ), (out, TOPIC, WRITE)):
        await allow(where, kind, operation)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secured = {
        "bootstrap_servers": broker.addresses["SASL_SSL"],
        "tls": {"ca_file": str(tmp_path / "ca.pem")},
        "sasl": login("PLAIN"),
    }
    running = await gateway(
        receivers={"spark": topic.receiver(**secured)},
        targets={"out": out.settings(**secured, retry={"max_seconds": 1})},
    )
    await topic.write(run_event(number=0))
    await until(out.records)
    await running.drained()
    broker.kill()
    await running.accept(run_event(number=1))
    await becomes(running, state="retrying", lag=None)
    await asyncio.to_thread(broker.start)
    await topic.write(run_event(number=2))
    await becomes(running, state="ok", lag=0)
    await running.drained()
    assert [number_of(json.loads(each.value)) for each in await out.records()] == [0, 1, 2]


async def test_latest_skips_only_what_came_before_the_first_start(reading, topic, sink):
    await topic.write(run_event("old"))
    running = await reading({"start": "latest"})
    await becomes(running, state="ok", lag=0)
    assert await running.stop() == 0
    await topic.write(run_event("meanwhile"))
    await running.start()
    await until(lambda: sink.events)
    await becomes(running, state="ok", lag=0)
    assert sink.events == [run_event("meanwhile")]


async def test_records_that_kafka_deleted_unread_are_counted(reading, topic, sink):
    await topic.write(run_event(number=0), partition=0)
    running = await reading()
    await until(lambda: sink.events)
    await running.stop()
    await topic.write(*(run_event(number=number) for number in range(1, 6)), partition=0)
    async with topic.admin() as admin:
        await admin.delete_records({topic.partitions[0]: RecordsToDelete(before_offset=4)})
    await running.start()
    await becomes(running, state="ok", lag=0, lost=3)
    await until(lambda: list(map(number_of, sink.events)) == [0, 4, 5])


async def test_replicas_share_the_partitions_and_hand_them_over(reading, topic, sink):
    first, second = await asyncio.gather(reading(), reading())

    async def both_read():
        shares = [(await becomes(each, state="ok"))["partitions"] for each in (first, second)]
        return all(shares) and sorted(shares[0] + shares[1]) == [0, 1, 2]

    await until(both_read)
    events = [run_event(f"job{n % 9}", n // 9) for n in range(180)]
    await topic.write(*events[:90])
    # Each has a buffer of its own, so nothing orders the deliveries of one behind the other's.
    await until(lambda: len(sink.events) == 90)
    assert await first.stop() == 0
    await topic.write(*events[90:])
    await becomes(second, state="ok", lag=0, partitions=[0, 1, 2])
    await until(lambda: len(sink.events) == 180)
    assert first_arrivals(sink.events) == {f"job{n}": list(range(20)) for n in range(9)}


async def test_on_postgresql_the_leader_reads_and_its_successor_goes_on(gateway, topic, sink):
    events = [run_event(f"job{n % 9}", n // 9, inputs=[], outputs=[]) for n in range(180)]
    with Postgres() as postgres:
        config = {"receivers": {"spark": topic.receiver()}, "targets": {"sink": sink.target()}}
        replicas = await Replicas.start(gateway, 2, buffer=postgres.buffer(), **config)
        leader, follower = await replicas.leader(), await replicas.follower()
        await topic.write(*events[:90])
        await becomes(follower, state="ok", partitions=[0, 1, 2])
        await until(lambda: sink.events)
        assert await leader.stop() == 0
        await topic.write(*events[90:])
        await until(lambda: len(sink.events) == 180)
    assert sink.numbers() == {f"job{n}": list(range(20)) for n in range(9)}


async def test_brokers_that_fall_silent_are_not_ok_and_delay_no_shutdown(
    reading, topic, sink, broker
):
    running = await reading()
    await becomes(running, state="ok")
    broker.freeze()
    assert "does not answer" in (await becomes(running, state="retrying", lag=None))["problem"]
    await running.accept(run_event("by_http"))
    broker.thaw()
    await topic.write(run_event("afterwards"))
    await until(lambda: len(sink.events) == 2)
    await becomes(running, state="ok", lag=0)
    broker.freeze()
    assert await asyncio.wait_for(running.stop(), 15) == 0
    assert not [line for line in running.logs() if line["level"] == "error"]


async def test_reloads_add_change_and_remove_a_receiver(gateway, broker, sink, tmp_path):
    topic, targets = Topic(broker), {"sink": sink.target()}
    running = await gateway(targets=targets)
    running.write_config(targets=targets, receivers={"spark": topic.receiver()})
    assert "has no topic" in (await becomes(running, state="retrying"))["problem"]
    assert not await topic.exists()
    await (await topic.create()).write(run_event("first"))
    await becomes(running, state="ok", lag=0)

    password = tmp_path / "password"
    password.write_text("outdated")
    sasl = login("SCRAM-SHA-256")
    current = sasl.pop("password")
    secured = topic.receiver(
        bootstrap_servers=broker.addresses["SASL_PLAINTEXT"],
        sasl=sasl | {"password_file": str(password)},
    )
    running.write_config(targets=targets, receivers={"spark": secured})
    assert "refused the login" in (await becomes(running, state="retrying"))["problem"]
    await allow(topic, TOPIC, READ)
    await allow(topic, GROUP, READ)
    await topic.write(run_event("second"))
    password.write_text(current)
    await until(lambda: sink.events == [run_event("first"), run_event("second")])

    running.write_config(targets=targets)

    async def has_left():
        async with topic.admin() as admin:
            [response] = await admin.describe_consumer_groups([topic.name])
        return not response.groups[0][5]

    await until(has_left)
    assert (await status_of(running))["receivers"] == {}


async def test_probes_find_each_missing_permission(gateway, broker):
    source, out = await Topic(broker).create(), await Topic(broker).create()
    secured = {"bootstrap_servers": broker.addresses["SASL_PLAINTEXT"]}
    secured["sasl"] = login("SCRAM-SHA-512")
    running = await gateway()
    await running.stop()
    running.write_config(
        receivers={"spark": source.receiver(**secured)}, targets={"out": out.settings(**secured)}
    )

    async def stages():
        done = await running.run("check", "--probe", "--json")
        report = json.loads(done.stdout)
        probes = report["receivers"]["spark"]["probe"], report["targets"]["out"]["probe"]
        return done.returncode, *(each["stage"] for each in probes)

    await allow(source, TOPIC, WRITE)
    await allow(out, TOPIC, READ)
    assert await stages() == (1, "credentials", "credentials")
    await allow(source, TOPIC, READ)
    await allow(out, TOPIC, WRITE)
    assert await stages() == (1, "credentials", "ok")
    await allow(source, GROUP, READ)
    assert await stages() == (0, "ok", "ok")
    assert await out.records() == []

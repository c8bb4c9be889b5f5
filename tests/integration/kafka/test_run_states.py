"""How run states are stored in Kafka, bounded, and kept from going stale."""

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest
from msgspec.structs import replace
from structlog.testing import capture_logs

from gateway.buffer.kafka import run_state_store, run_states
from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.offset_ranges import NO_END
from gateway.buffer.protocol import Outcome
from tests.buffer.support import DEAD, backlog_becomes, consume, record, run_of, take
from tests.integration.kafka.support import committed, jobs_in
from tests.integration.kafka.test_security import (
    ALLOW,
    AS_DOCUMENTED,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    login,
)
from tests.integration.kafka_broker import USER
from tests.support.waiting import until

JOBS = [job for partition in range(3) for job in jobs_in(partition)]
LITERAL, DENY = 3, 2


def run(job):
    return run_of(record(job))


async def keep(buffer, state, jobs=("job",), number=0, **others):
    await buffer.append([record(job, number) for job in jobs])
    outcome = Outcome("skipped", run_state=state, other_states=tuple(others.items()))
    await consume(buffer.queue("a"), len(jobs), lambda *_: outcome)


async def holding(buffer, count=3):
    await until(lambda: len(buffer.queue("a").checkpoints()) == count)
    return buffer.queue("a")


async def records(buffer):
    topic = buffer._access.letters
    return [each async for each in buffer._cluster.read(topic, 0, 0, NO_END)]


async def compacted(buffer):
    """What compaction leaves of the dead-letter topic, by the run's key."""
    last = {each.key.decode().rpartition("/")[2]: each.value for each in await records(buffer)}
    return {key: value for key, value in last.items() if value}


async def stored_keys_become(buffer, keys):
    async def matches():
        return (await compacted(buffer)).keys() == set(keys)

    await until(matches, what=f"the topic to hold {keys}")


def said(logs, words):
    return [line for line in logs if words in line["event"]]


async def test_states_follow_their_partitions_there_and_back(replica):
    first = await replica()
    await keep(first, b"held", JOBS)
    second = await replica()
    await until(lambda: second.queue("a").checkpoints() and first.queue("a").checkpoints())
    moved = [JOBS[partition] for partition in second.queue("a").checkpoints()]
    for job in JOBS:
        owner, other = (second, first) if job in moved else (first, second)
        assert await owner.queue("a").run_state(run(job)) == b"held"
        assert await other.queue("a").run_state(run(job)) is None
    await keep(second, b"open", moved, number=1)
    await second.close()
    queue = await holding(first)
    states = {job: await queue.run_state(run(job)) for job in JOBS}
    assert states == {job: b"open" if job in moved else b"held" for job in JOBS}


async def test_a_state_that_several_partitions_set_stays_known_as_they_move(replica):
    first = await replica()
    for number, job in enumerate(JOBS):
        await keep(first, None, [job], children=bytes([number]))
    second = await replica()
    await until(lambda: second.queue("a").checkpoints() and first.queue("a").checkpoints())
    for each in (first, second):
        assert await each.queue("a").run_state("children") == b"\2"


async def test_a_target_without_state_writes_none_and_reads_none(replica, admin, settings):
    buffer = await replica()
    await keep(buffer, None, JOBS)
    await backlog_becomes(buffer, pending=0)
    assert await records(buffer) == []
    await buffer.close()
    commits = await admin.list_consumer_group_offsets(f"{settings['topic']}.a")
    assert [Checkpoint.read(each).states for each in commits.values()] == [None] * 3


async def test_nothing_is_committed_until_its_state_is_stored(replica, admin, settings):
    async def limit(size):
        topic = settings["topic"] + ".dead-letters"
        changed = {"cleanup.policy": "compact", "max.message.bytes": str(size)}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, changed)])

    buffer = await replica(partitions=1)
    await holding(buffer, 1)
    await limit(1000)
    with capture_logs() as logs:
        await keep(buffer, bytes(5000))
        await until(lambda: len(said(logs, "cannot store the state of runs yet")) > 2)
    assert await committed(admin, settings) == {0: 0}
    await limit(1_000_000)

    async def has_moved_on():
        return await committed(admin, settings) == {0: 1}

    await until(has_moved_on)
    assert (await compacted(buffer)).keys() == {run("job")}


async def test_a_state_too_large_for_the_topic_stays_in_memory_and_stops_nothing(replica):
    buffer = await replica(max_message_bytes=100_000)
    await keep(buffer, b"small", ["job", "other"])
    await stored_keys_become(buffer, [run("job"), run("other")])
    with capture_logs() as logs:
        await keep(buffer, bytes(100_000), number=1, **{"x" * 100_000: b"long key"})
        await stored_keys_become(buffer, [run("other")])
    assert said(logs, "raise the topic's max.message.bytes")
    assert await buffer.queue("a").run_state(run("job")) == bytes(100_000)
    await buffer.close()
    await backlog_becomes(await replica(), pending=0)


async def test_old_states_and_those_beyond_the_bound_are_deleted(replica, monkeypatch):
    monkeypatch.setattr(run_states, "MOST_BYTES", 25_000)
    buffer = await replica()
    for job, kept in (("x", "x"), ("y", "xy"), ("z", "yz")):
        await keep(buffer, bytes(10_000), [job])
        await stored_keys_become(buffer, [run(each) for each in kept])
    await buffer.close()
    monkeypatch.setattr(run_state_store, "KEPT_SECONDS", 0)
    buffer = await replica()
    await stored_keys_become(buffer, [])
    assert await buffer.queue("a").run_state(run("z")) is None


async def test_a_write_that_lands_late_does_not_bring_an_older_state_back(replica, stranger):
    buffer = await replica()
    await keep(buffer, b"held")
    await stored_keys_become(buffer, [run("job")])
    [late] = await records(buffer)
    await buffer.close()
    buffer = await replica()
    await keep(buffer, b"open", number=1)
    await buffer.close()
    await stranger.send_and_wait(buffer._access.letters, late.value, late.key)
    buffer = await replica()
    assert await (await holding(buffer)).run_state(run("job")) == b"open"
    assert b"open" in (await compacted(buffer))[run("job")]


async def test_states_from_before_a_commit_of_the_first_release_are_dropped(
    replica, broker, admin, settings
):
    buffer = await replica(partitions=1)
    await keep(buffer, b"stale")
    await buffer.close()
    group, source = f"{settings['topic']}.a", TopicPartition(settings["topic"], 0)
    commit = (await admin.list_consumer_group_offsets(group))[source]
    async with AIOKafkaConsumer(
        bootstrap_servers=broker.address, group_id=group, enable_auto_commit=False
    ) as consumer:
        consumer.assign([source])
        await consumer.commit({source: replace(Checkpoint.read(commit), states=None).commit()})
    for job in ("new", "newer"):
        buffer = await replica(partitions=1)
        await keep(buffer, b"fresh", [job])
        assert await buffer.queue("a").run_state(run("job")) is None
        await buffer.close()
    await stored_keys_become(await replica([], partitions=1), [run("new"), run("newer")])


async def test_dead_letters_and_damaged_records_lie_among_the_states(replica, stranger):
    buffer = await replica()
    await keep(buffer, b"held", ["job", "damaged"])
    await buffer.append([record("bad")])
    await consume(buffer.queue("a"), 1, lambda *_: DEAD)
    await buffer.close()
    for key in (f"run-1/a/{run('damaged')}".encode(), b"run-1/a/\xff"):
        await stranger.send_and_wait(buffer._access.letters, b"\xc1", key)
    await stranger.send_and_wait(buffer._access.letters, b"?", f"run-2/a/{run('job')}".encode())
    queue = await holding(await replica())
    assert [await queue.run_state(run(job)) for job in ("job", "damaged")] == [b"held", None]


async def test_forgetting_a_target_deletes_its_states(replica):
    buffer = await replica(["a", "ab"])
    await keep(buffer, b"held")
    await consume(buffer.queue("ab"), 1, lambda *_: Outcome("skipped", other_states=(("k", b"v"),)))
    await buffer.close()
    buffer = await replica(["ab"])
    await buffer.admin.forget_target("a")
    await stored_keys_become(buffer, ["k"])


@pytest.mark.parametrize("operation", [READ, WRITE])
async def test_without_permission_delivery_goes_on_with_a_warning(
    replica, broker, admin, settings, monkeypatch, operation
):
    monkeypatch.setattr(run_state_store, "RETRY_DENIED_SECONDS", 1)
    topic, who = settings["topic"], (f"User:{USER}", "*")
    denial = (TOPIC, f"{topic}.dead-letters", LITERAL, *who, operation, DENY)
    allowed = [(k, topic, PREFIXED, *who, x, ALLOW) for k, xs in AS_DOCUMENTED.items() for x in xs]

    async def is_denied():
        return (await admin._send_request(DescribeAclsRequest(*denial))).resources

    buffer = await replica()
    await keep(buffer, b"stale")
    await buffer.close()
    for acl in (*allowed, denial):
        await admin._send_request(CreateAclsRequest(*acl))
    await until(is_denied)
    secured = {"bootstrap_servers": [broker.addresses["SASL_PLAINTEXT"]], "sasl": login("PLAIN")}
    with capture_logs() as logs:
        buffer = await replica(**secured)
        await keep(buffer, b"newer", number=1)
        await until(lambda: said(logs, "does not outlast a restart"))
    assert await buffer.queue("a").run_state(run("job")) == b"newer"
    await buffer.close()

    buffer = await replica(**secured)
    await buffer.append([record(number=2)])
    entry = await take(buffer.queue("a"))
    assert (entry.position, await buffer.queue("a").run_state(entry.run)) == (2, None)
    with capture_logs() as logs:
        buffer.queue("a").finish(entry, Outcome("skipped", run_state=b"newest"))
        await until(lambda: operation == READ or said(logs, "does not outlast a restart"))
    await admin._send_request(DeleteAclsRequest(*denial))
    watcher = await replica([])

    async def is_stored():
        return b"newest" in (await compacted(watcher))[run("job")] and not await is_denied()

    await until(is_stored)
    await buffer.close()
    assert await (await holding(await replica(**secured))).run_state(run("job")) == b"newest"

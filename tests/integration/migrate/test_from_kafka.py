"""Kafka buffers as each release left them, in a real broker."""

import asyncio
import itertools
import json
import zlib

import pytest
import trustme
import yaml
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from click.testing import CliRunner

from gateway.buffer.protocol import Full
from gateway.cli.root import commands
from gateway.migrate import migration, writing
from tests.buffer import released, released_2
from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka.support import GROUP, READ, TOPIC, allow, login
from tests.integration.kafka_broker import KafkaBroker
from tests.integration.migrate.recordings import recording, restore
from tests.migrate.contract import lines, numbers
from tests.migrate.support import migrate
from tests.support.events import number_of
from tests.support.waiting import until

DESCRIBE = 8  # Kafka's code for that operation
TARGETS = ("catalog", "mirror", "paused")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    acls = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    directory = tmp_path_factory.mktemp("kafka")
    with KafkaBroker(directory, authority=trustme.CA(), settings=acls) as broker:
        yield broker


@pytest.fixture
async def admin(broker):
    client = AIOKafkaAdminClient(bootstrap_servers=broker.address)
    await client.start()
    yield client
    await client.close()


@pytest.fixture
def old(broker, admin, tmp_path):
    """`await old(dump)` restores a recording; it returns its topic and `migrate`'s arguments."""

    async def make(dump, targets=TARGETS, **changes):
        buffer = await restore(dump, broker, admin)
        config = {"buffer": buffer | changes, "targets": {name: {} for name in targets}}
        (file := tmp_path / "old.yaml").write_text(yaml.safe_dump(config))
        return buffer["topic"], ("--from", file)

    return make


@pytest.fixture
async def new(gateway, backend, buffer):
    """A stopped gateway with the targets of release a6b05aa's recordings."""
    targets = released_2.targets_at(*[target := await backend()] * 3)
    made = await gateway(start=False, buffer=buffer, rewrite={"metalake": "lake"}, targets=targets)
    made.target = target
    return made


async def all_in(broker, admin):
    """Every partition's ends and every group's commits."""
    described = await admin.describe_topics([t for t in await admin.list_topics() if t[0] != "_"])
    partitions = [
        TopicPartition(each["topic"], number)
        for each in described
        for number in range(len(each["partitions"]))
    ]
    async with AIOKafkaConsumer(bootstrap_servers=broker.address) as consumer:
        ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    groups = [group for group, *_ in await admin.list_consumer_groups()]
    return ends, {group: await admin.list_consumer_group_offsets(group) for group in groups}


async def pending(new, target):
    return list(map(number_of, await lines(new, "export", "--target", target)))


@pytest.mark.parametrize("buffer", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("partitions", [1, 2])
async def test_a_buffer_of_release_c87caba_drains(gateway, backend, old, buffer, partitions):
    """The replay had got past the first events. The log ends with an event that got 503."""
    _, arguments = await old(recording(f"1-kafka-{partitions}"))
    targets = dict.fromkeys(TARGETS, (await backend()).target())
    await migrate(await gateway(start=False, buffer=buffer, targets=targets), *arguments)
    # That release did not store the state of runs, so there are no datasets to carry.
    backlog = [*released.EMPTY, *released.COMPLETES]
    replayed = released.EVENTS[len(released.STARTS) :]
    await released.check_drains(gateway, backend, buffer, backlog=backlog, replayed=replayed)


@pytest.mark.parametrize("buffer", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("partitions", [1, 12])
async def test_a_buffer_of_release_a6b05aa_drains_and_is_unchanged(
    gateway, backend, broker, admin, old, new, buffer, partitions
):
    _, arguments = await old(recording(f"2-kafka-{partitions}"), [*TARGETS, "never_ran"])
    before = await all_in(broker, admin)
    done = await migrate(new, *arguments)
    assert "Migrated 150 events." in done.stdout
    assert "gone: not in the config" in done.stdout
    assert await all_in(broker, admin) == before

    [event] = await lines(new, "trace", "--job", "teacher")
    assert event["targets"]["catalog"]["state"] == "done"
    assert await pending(new, "paused") == list(map(number_of, released_2.EVENTS))
    await released_2.check_drains(gateway, backend, buffer)
    assert "migrated already" in (await migrate(new, *arguments)).stdout


@pytest.mark.parametrize("buffer", ["sqlite"], indirect=True)
class TestReading:
    async def test_a_buffer_in_use_is_refused(self, broker, old, new):
        topic, arguments = await old(recording("2-kafka-1"), targets=())
        async with AIOKafkaConsumer(
            topic,
            bootstrap_servers=broker.address,
            group_id=f"{topic}.mirror",
            enable_auto_commit=False,
        ) as replica:
            await until(replica.assignment)
            done = await migrate(new, *arguments, exits=1)
        assert f"still using the Kafka topic {topic}, for the target mirror" in done.stderr
        await migrate(new, *arguments)

    async def test_a_missing_topic_is_named_and_not_created(self, admin, old, new):
        _, arguments = await old(recording("1-kafka-1"), topic="misspelt")
        assert "no topic misspelt" in (await migrate(new, *arguments, exits=1)).stderr
        assert not [each for each in await admin.list_topics() if "misspelt" in each]

    async def test_a_dead_letter_outlives_its_topics_retention(self, admin, old, new):
        topic, arguments = await old(recording("2-kafka-1"))
        kept = released_2.EVENTS.index(released_2.TEACHING)
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(kept)})
        done = await migrate(new, *arguments)
        assert f"paused: Kafka's retention had deleted at least {kept - 1} of" in done.stdout
        assert await pending(new, "paused") == list(map(number_of, released_2.EVENTS[kept:]))
        assert await lines(new, "export", "--dead-letters") == [released_2.REFUSED]
        await new.start()
        [letter] = await lines(new, "dead-letters", "list")
        assert "--force" in (await new.run("dead-letters", "replay", letter["id"])).stderr

    async def test_progress_that_the_broker_forgot_loses_nothing(self, old, new):
        """Brokers delete an unused group's offsets within days."""
        dump = recording("2-kafka-12") | {"commits": {}}
        await migrate(new, *(await old(dump))[1])
        assert set(await pending(new, "catalog")) >= set(map(number_of, released_2.BACKLOG))
        assert await pending(new, "gone") == list(map(number_of, released_2.STARTS))

    async def test_a_lost_list_of_jobs_repeats_events_and_loses_none(self, old, new):
        dump = recording("2-kafka-1")
        for record in dump["topics"][".dead-letters"][0]:
            record[2] = None if record[1].startswith(b"owed/") else record[2]
        await migrate(new, *(await old(dump))[1])
        due = [*released_2.BACKLOG, *released_2.OVERTAKING]
        assert await pending(new, "catalog") == sorted(map(number_of, due))

    async def test_a_checkpoint_also_owes_the_events_related_to_those_it_lists(self, old, new):
        dump, first = recording("2-kafka-1"), released_2.EVENTS.index(released_2.CROWD[-2])
        owed = {zlib.crc32(released_2.CROWD[-2]["job"]["name"].encode()): first}
        checkpoint = {"lineage_gateway": 1, "frontier": len(released_2.EVENTS), "owed": owed}
        dump["commits"]["catalog"] = {0: [first, json.dumps(checkpoint)]}
        await migrate(new, *(await old(dump))[1])
        assert await pending(new, "catalog") == list(map(number_of, released_2.CROWD[-2:]))

    async def test_a_damaged_event_is_a_dead_letter_and_a_foreign_record_is_left(
        self, broker, old, new
    ):
        dump = recording("2-kafka-1")
        last = dump["topics"][""][0][-1]
        last[2] = last[2].replace(b"anonymous", b"anonymouS")
        topic, arguments = await old(dump)
        async with AIOKafkaProducer(bootstrap_servers=broker.address) as stranger:
            await stranger.send_and_wait(topic, b"{}")
        assert "Migrated 150 events." in (await migrate(new, *arguments)).stdout
        await new.start()
        await until(lambda: new.target.events)
        await new.drained("catalog")
        letters = await lines(new, "dead-letters", "list", "--target", "catalog")
        assert {each["job"] for each in letters} == {"äpfel", "report"}
        assert number_of(released_2.COMPLETES[-1]) not in numbers(new.target)

    async def test_events_that_had_no_target_go_to_the_first(self, old, new):
        dump = recording("2-kafka-12") | {"commits": {}}
        [facts] = dump["topics"][".state"]
        facts[:] = [each for each in facts if each[1] == b"layout"]
        await migrate(new, *(await old(dump, targets=()))[1])
        assert await pending(new, "paused") == list(map(number_of, released_2.EVENTS))

    async def test_reading_topics_and_describing_groups_is_all_it_needs(self, broker, old, new):
        secured = {"bootstrap_servers": [broker.addresses["SASL_PLAINTEXT"]]}
        dump = recording("1-kafka-1")
        _, arguments = await old(dump, **secured, sasl=login("PLAIN", "FAKE-and-wrong"))
        done = await migrate(new, *arguments, exits=1)
        assert "refused the login" in done.stderr
        assert "FAKE-and-wrong" not in done.stderr

        topic = Topic(broker)
        topic.name, arguments = await old(dump, **secured, sasl=login("PLAIN"))
        for kind, operation in ((TOPIC, READ), (GROUP, DESCRIBE)):
            assert "denied access" in (await migrate(new, *arguments, exits=1)).stderr
            await allow(topic, kind, operation)
        await migrate(new, *arguments)

    async def test_a_migration_that_keeps_failing_goes_on_in_every_partition(
        self, gateway, backend, old, new, buffer, monkeypatch
    ):
        store_batch, calls = writing.store_batch, itertools.count()

        def fill_the_disk_every_other_time(*arguments):
            if next(calls) % 2:
                raise Full("the buffer's disk is full")
            store_batch(*arguments)

        monkeypatch.setattr(migration, "_BATCH_ITEMS", 7)
        monkeypatch.setattr(writing, "store_batch", fill_the_disk_every_other_time)
        _, arguments = await old(recording("2-kafka-12"))
        command = ["migrate", *map(str, arguments), "--config", str(new.config_file)]
        for _ in range(len(released_2.EVENTS) // 7):
            failed = await asyncio.to_thread(CliRunner().invoke, commands, command)
            assert "disk is full; run the command again" in failed.stderr
        assert "Resuming after 147 events." in (await migrate(new, *arguments)).stderr
        await released_2.check_drains(gateway, backend, buffer)

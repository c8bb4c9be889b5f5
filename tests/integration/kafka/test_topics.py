"""Creating and checking the topics."""

import base64
import random

import pytest
from aiokafka.admin import NewTopic
from structlog.testing import capture_logs

from gateway.buffer.opening import open_inspector
from gateway.buffer.protocol import CannotOpen, TooLarge
from tests.buffer.support import DEAD, backlog_becomes, config_for, consume, record
from tests.integration.kafka.support import topic_settings


def noisy(size):
    return record(noise=base64.b64encode(random.Random(1).randbytes(size)).decode())


async def test_topics_are_created_as_configured(replica, admin, settings):
    buffer = await replica(retention_hours=48, max_message_bytes=2_000_000)
    actual = await topic_settings(admin, settings["topic"])
    assert actual["retention.ms"] == "172800000"
    assert actual["max.message.bytes"] == "2000000"
    [described] = await admin.describe_topics([settings["topic"]])
    assert len(described["partitions"]) == 3
    assert (await buffer.admin.status()).retention_seconds == 172_800


async def test_an_event_fits_or_is_refused_with_the_setting_named(replica):
    buffer = await replica(max_message_bytes=100_000)
    with pytest.raises(TooLarge, match=r"max\.message\.bytes .* is 100000"):
        await buffer.append([record("small"), noisy(100_000)])
    for size in range(99_500, 90_000, -25):
        try:
            await buffer.append([noisy(size)])
            break
        except TooLarge:
            continue
    assert await consume(buffer.queue("a"), 1, lambda *_: DEAD) == {"job": [0]}
    await backlog_becomes(buffer, pending=0, dead_letters=1)


async def test_an_existing_topic_is_used_and_its_weaknesses_are_named(replica, admin, settings):
    weak = {"retention.ms": "3600000", "retention.bytes": "1000000", "max.message.bytes": "70000"}
    await admin.create_topics([NewTopic(settings["topic"], 2, 1, topic_configs=weak)])
    with capture_logs() as logs:
        buffer = await replica()
    said = " ".join(line.get("concern", "") for line in logs)
    for concern in ("retention.ms", "retention.bytes", "min.insync.replicas", "LogAppendTime"):
        assert concern in said
    assert "buffer.partitions has no effect" in said
    with pytest.raises(TooLarge, match="is 70000"):
        await buffer.append([noisy(80_000)])
    await buffer.append([record()])
    assert await consume(buffer.queue("a"), 1) == {"job": [0]}


@pytest.mark.parametrize(
    ("suffix", "policy"), [("", "compact"), (".state", "delete"), (".dead-letters", "delete")]
)
async def test_a_policy_that_loses_data_is_refused(replica, admin, settings, suffix, policy):
    topic = NewTopic(settings["topic"] + suffix, 1, 1, topic_configs={"cleanup.policy": policy})
    await admin.create_topics([topic])
    with pytest.raises(CannotOpen, match=f"{topic.name} has cleanup.policy={policy}"):
        await replica()


async def test_a_topic_that_cannot_be_created_says_why(replica):
    with pytest.raises(CannotOpen, match=r"would not create.*replication factor"):
        await replica(replication_factor=3)


async def test_an_inspector_creates_nothing(admin, settings):
    with pytest.raises(CannotOpen, match="no gateway has used"):
        await open_inspector(config_for(settings))
    assert not [topic for topic in await admin.list_topics() if settings["topic"] in topic]

"""Deadlines and duplicates, with a stand-in for the producer whose clock the test sets."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from gateway.buffer.kafka import writer as writing
from gateway.buffer.kafka.access import KafkaAccess
from gateway.buffer.kafka.event_record import accepted_event
from gateway.buffer.protocol import Unavailable
from gateway.config.sections.kafka import KafkaSettings
from tests.buffer.support import record


class StandInProducer:
    def __init__(self):
        self.lead = 0
        self.log = []
        self.answering = asyncio.Event()
        self.answering.set()

    async def write(self, messages, seconds):
        await self.answering.wait()
        for _, partition, _, value in messages:
            stamp = int((time.time() + self.lead) * 1000)
            where = {"partition": partition, "offset": len(self.log), "timestamp_type": 1}
            self.log.append(SimpleNamespace(value=value, timestamp=stamp, **where))
        return self.log[-len(messages) :]


@pytest.fixture
def producer():
    return StandInProducer()


@pytest.fixture
def append(producer):
    settings = KafkaSettings(type="kafka", bootstrap_servers=["kafka:9092"])
    writer = writing.Writer(KafkaAccess(settings), producer)
    writer.deduplicate_seconds = 600
    return lambda *records: writer.append(records, 4, (10**6, "topic"))


async def test_a_broker_whose_clock_is_ahead_costs_one_refusal_and_no_event(append, producer):
    producer.lead = 3600
    with pytest.raises(Unavailable, match="clock"):
        await append(record())
    assert not (await append(record()))[0].duplicate
    await append(*(record(f"job-{n}") for n in range(8)))
    assert [bool(accepted_event(each)) for each in producer.log] == [False] + [True] * 9


async def test_deadlines_follow_a_clock_that_is_behind(append, producer):
    producer.lead = -3600
    await append(record(number=0))
    producer.lead += 60
    with pytest.raises(Unavailable):
        await append(record(number=1))


async def test_a_copy_is_answered_only_when_the_first_is_stored(append, producer):
    producer.answering.clear()
    first, copy = (asyncio.create_task(append(record())) for _ in range(2))
    done, _ = await asyncio.wait([first, copy], timeout=0.05)
    assert not done
    producer.answering.set()
    assert [(await each)[0].duplicate for each in (first, copy)] == [False, True]


async def test_a_copy_is_refused_if_the_first_is_given_up(append, producer):
    producer.answering.clear()
    first, copy = (asyncio.create_task(append(record())) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    with pytest.raises(Unavailable):
        await copy
    producer.answering.set()
    assert not (await append(record()))[0].duplicate


async def test_only_so_many_digests_are_remembered(append, monkeypatch):
    monkeypatch.setattr(writing, "_MOST_DIGESTS", 3)
    await append(*(record(number=n) for n in range(5)))
    receipts = await append(record(number=0), record(number=4))
    assert [receipt.duplicate for receipt in receipts] == [False, True]


def test_jobs_keep_their_partitions():
    assert [writing.partition_of(job, 12) for job in ("a", "press_pears", "jöb")] == [4, 5, 10]

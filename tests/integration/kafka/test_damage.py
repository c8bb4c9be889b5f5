"""Records that are damaged on their way to the broker, or on its disk."""

import json

import pytest

from gateway.buffer.kafka.event_record import EventRecord, encode_event
from tests.buffer.support import record
from tests.order.contract import ask, lines, numbers
from tests.support.events import number_of, run_event
from tests.support.waiting import until


def flipped(value, index):
    return value[:index] + bytes([value[index] ^ 4]) + value[index + 1 :]


@pytest.fixture
def settings(broker):
    return broker.buffer(partitions=1, write_timeout_seconds=30)


async def check_only_the_damaged_are_lost(running, target, whole, damaged):
    exported = await running.run("export")
    assert [number_of(json.loads(line)) for line in exported.stdout.splitlines()] == whole
    assert "damaged" in exported.stderr
    await ask(running, "targets/t/resume")
    await until(lambda: numbers(target) == whole)
    await running.drained()
    found = await lines(running, "dead-letters", "list")
    assert [letter["reason"] for letter in found] == ["damaged"] * damaged


async def test_a_damaged_record_becomes_a_dead_letter(gateway, backend, stranger, settings):
    target = await backend()
    running = await gateway(buffer=settings, targets={"t": target.target()})
    await ask(running, "targets/t/pause")
    await running.accept(run_event("job", 0))
    value = encode_event(EventRecord.of(record(), 0, 2**60))
    for each in (value[:-20], flipped(value, 7), flipped(value, len(value) // 2)):
        await stranger.send_and_wait(settings["topic"], each, key=b"job", partition=0)
    await running.accept(run_event("job", 1))
    await check_only_the_damaged_are_lost(running, target, [0, 1], 3)


async def test_a_bit_that_flips_on_the_brokers_disk_costs_one_event(
    gateway, backend, broker, settings
):
    target = await backend()
    running = await gateway(buffer=settings, targets={"t": target.target()})
    await ask(running, "targets/t/pause")
    batch = json.dumps([run_event("job", n) for n in range(3)]).encode()
    assert (await running.post(batch, path="/api/v1/lineage/batch")).status == 200
    await running.stop()
    [segment] = (broker.directory / "data" / f"{settings['topic']}-0").glob("*.log")
    stored = segment.read_bytes()
    with segment.open("r+b") as file:
        file.write(flipped(stored, len(stored) // 2))
    await running.start()
    await running.accept(run_event("job", 3))
    await check_only_the_damaged_are_lost(running, target, [0, 2, 3], 1)

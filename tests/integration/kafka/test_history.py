import asyncio

import pytest
from aiokafka.admin import RecordsToDelete
from aiokafka.structs import TopicPartition

from gateway.buffer.kafka.writer import partition_of
from tests.imports.conftest import cli, events_file
from tests.imports.contract import HistoryContract, order_at, touching
from tests.support.events import run_event

__all__ = ["cli", "events_file"]


class TestKafka(HistoryContract):
    @pytest.fixture
    def buffer(self, broker):
        return broker.buffer(partitions=1, write_timeout_seconds=30)


async def test_a_copy_does_not_pass_the_history_in_another_partition(
    gateway, backend, settings, cli, events_file
):
    jobs = {partition_of(job, 3): job for job in "abcdefgh"}
    hub = await backend()
    hub.fault = lambda _: asyncio.sleep(0.02)
    running = await gateway(buffer=settings, targets={"hub": hub.target()})
    await running.accept(touching(jobs[0], 99, "pears"))
    await running.drained()

    history = events_file(*(touching(jobs[1], n, "pears") for n in range(60)))
    await cli(running, "send", history, "--target", "hub")
    await running.drained()

    assert order_at(hub) == [99, *range(60), 99]


async def test_live_events_that_left_the_topic_need_force_except_at_a_new_target(
    gateway, backend, settings, admin, cli, events_file
):
    hub, new = await backend(), await backend()
    running = await gateway(buffer=settings, targets={"hub": hub.target()})
    await running.accept(run_event(number=9))
    await running.drained()
    await running.stop()
    partition = TopicPartition(settings["topic"], partition_of("press_pears", 3))
    await admin.delete_records({partition: RecordsToDelete(before_offset=1)})
    targets = {"hub": hub.target(), "new": new.target()}
    running.write_config(**running.config | {"targets": targets})
    await running.start()
    send = ("send", events_file(run_event(number=1)), "--target")

    assert "--force" in (await cli(running, *send, "hub", exits=1)).stderr
    await cli(running, *send, "new")
    await cli(running, *send, "hub", "--force")
    await running.drained()

    assert (order_at(hub), order_at(new)) == ([9, 1], [1])

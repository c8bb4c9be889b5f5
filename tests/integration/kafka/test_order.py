"""The order of related events through real gateways, on a topic of one partition."""

import asyncio
import random

import pytest

from tests.integration.kafka.support import group_has
from tests.order.contract import OrderContract, Trouble, accept_all, numbers, ready
from tests.order.random_pipelines import (
    REWRITE,
    first_arrivals,
    last_arrivals,
    out_of_order,
    random_events,
)
from tests.standins.marquez import Marquez
from tests.support.interruptions import crash_after, recorded_graph, sequence
from tests.support.waiting import until


@pytest.fixture
def settings(broker):
    """A short session, since a gateway that was killed holds the partition until it ends."""
    return broker.buffer(partitions=1, write_timeout_seconds=30, session_timeout_seconds=4)


class TestKafka(OrderContract):
    pass


async def test_a_crash_does_not_tie_a_read_to_a_later_write(backend, gateway, settings):
    marquez, events = await backend(Marquez), sequence("chain")
    first_read, second_read = 4, 10
    running = await gateway(buffer=settings, targets={"marquez": marquez.target()})
    await running.accept(*events[:first_read])
    await running.drained()

    await crash_after(second_read, running, marquez, events[first_read:])

    assert marquez.graph() == recorded_graph("chain", "serial")


async def test_two_replicas_keep_the_order_as_each_is_killed_while_it_delivers(
    gateway, backend, settings, admin
):
    target, events = await backend(), list(random_events(random.Random(5), 240))
    trouble = Trouble(random.Random(5), set())
    config = {"buffer": settings, "rewrite": REWRITE}
    replicas = await asyncio.gather(
        *(gateway(**config, targets={"t": target.target(headers={"Replica": n})}) for n in "01")
    )
    killed = []

    async def kill_the_sender(each):
        if len(set(numbers(target))) >= 120 * len(killed) + 40:
            killed.append(replicas[int(target.requests[-1]["Replica"])])
            killed[-1].process.kill()
        return await trouble.answer(each)

    for half, some in enumerate((events[:120], events[120:]), 1):
        await group_has(admin, settings, 2, "t")
        target.fault = lambda _: 503
        for start in range(0, len(some), 20):
            await accept_all(replicas[start // 20 % 2], some[start : start + 20])
        target.fault = kill_the_sender
        await until(lambda half=half: len(set(numbers(target))) == 120 * half)
        assert len(killed) == half
        await ready(await killed[-1].start())
    await replicas[0].drained()

    assert trouble.overlaps == []
    assert trouble.most_at_once > 1
    assert out_of_order(first_arrivals(target.events)) == []
    assert out_of_order(last_arrivals(target.events)) == []

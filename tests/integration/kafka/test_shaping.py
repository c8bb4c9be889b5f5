"""Shaping that needs state, through real processes that stop, die and take over from each other."""

import asyncio
from collections import defaultdict

import pytest
from aiokafka import AIOKafkaConsumer

from tests.integration.kafka.support import committed, group_has
from tests.support.waiting import until
from tests.transform.shape.runs import CIDER, JUICE, PEARS, Run, outline

SETTINGS = {
    "skip": {"skip_runs": "without_outputs"},
    "names": {"job_names_from_output": ["*"]},
    "throttle": {"throttle": {"runs_seconds": 60}},
    "parent": {"carry_parent": True},
    "datasets": {"carry_datasets": True},
}


def halves(number):
    """Return events for before and after an interruption; the second need the first's state."""
    late, empty, child = (Run(f"{job}-{number}") for job in ("late", "empty", "child"))
    sent, thinned, differing, later = (Run(f"stream-{number}", second) for second in range(4))
    with_parent = Run(f"child-{number}", parent=Run(f"dag-{number}"))
    before = [
        late.event("START", [PEARS]),
        empty.event("START"),
        with_parent.event("START", [PEARS], [CIDER]),
        *sent.whole(),
        thinned.event("START", [PEARS]),
        differing.event("START", [PEARS]),
    ]
    after = [
        late.event("COMPLETE", [], [JUICE], after=1),
        empty.event("COMPLETE", after=1),
        child.event("COMPLETE", after=1),
        thinned.event("COMPLETE", [PEARS], [JUICE], after=1),
        *later.whole(),
        differing.event("COMPLETE", [PEARS], [CIDER], after=1),
    ]
    return before, after


def by_run(events):
    runs = defaultdict(list)
    for each in events:
        runs[each["run"]["runId"]].append(each)
    return runs


def without_repeats(runs):
    """An event that is under way in a hand-over is sent again, with those held for it."""

    def firsts_and_last(events):
        firsts = {}
        for each in events:
            firsts.setdefault((each["eventType"], each["eventTime"]), each)
        return list(firsts.values()), events[-1]

    return {
        (name, run): firsts_and_last(events)
        for name, own in runs.items()
        for run, events in own.items()
    }


class Targets:
    """A backend for each setting."""

    def __init__(self, backends):
        self.backends = backends
        self.config = {name: each.target(**SETTINGS[name]) for name, each in backends.items()}

    def runs(self):
        return {name: by_run(each.events) for name, each in self.backends.items()}


@pytest.fixture
def targets(backend):
    async def make():
        return Targets({name: await backend() for name in SETTINGS})

    return make


@pytest.fixture
def uninterrupted(gateway, targets):
    async def runs_of(events):
        reference = await targets()
        running = await gateway(targets=reference.config)
        await running.accept(*events)
        await running.drained()
        for name, each in reference.backends.items():
            assert each.events != events, f"{name} had nothing to do"
        return reference.runs()

    return runs_of


async def all_committed(admin, buffer, count):
    async def reached():
        offsets = [await committed(admin, buffer, name) for name in SETTINGS]
        return all(sum(each.values()) == count for each in offsets)

    await until(reached, what=f"commits of {count} events")


@pytest.mark.timeout(400)
@pytest.mark.parametrize("partitions", [1, 3])
async def test_a_restart_a_crash_and_a_hand_over_change_nothing(
    gateway, broker, admin, targets, uninterrupted, partitions
):
    shaped, events = await targets(), []
    buffer = broker.buffer(
        partitions=partitions, session_timeout_seconds=6, write_timeout_seconds=30
    )
    one = await gateway(buffer=buffer, targets=shaped.config)
    other = await gateway(buffer=buffer, targets=shaped.config, start=False)

    async def members(count):
        for name in SETTINGS:
            await group_has(admin, buffer, count, name)

    async def restart():
        assert await one.stop() == 0
        return await one.start()

    async def crash():
        await one.kill()
        return await one.start()

    async def hand_over():
        await other.start()
        await members(2)
        assert await one.stop() == 0
        return other

    async def share():
        await one.start()
        await members(2)
        return one

    async def take_over():
        await other.kill()
        return one

    running = one
    steps = {1: [restart, crash, hand_over], 3: [hand_over, share, take_over]}[partitions]
    for number, interrupt in enumerate(steps):
        before, after = halves(number)
        await running.accept(*before)
        await all_committed(admin, buffer, len(events) + len(before))
        running = await interrupt()
        await running.accept(*after)
        events += before + after
    await all_committed(admin, buffer, len(events))
    assert without_repeats(shaped.runs()) == without_repeats(await uninterrupted(events))


async def test_events_that_come_again_meet_a_state_that_is_newer_than_the_commit(
    gateway, broker, admin, targets, uninterrupted
):
    """As after a crash between the write of the states and the commit."""
    shaped, (before, after) = await targets(), halves(0)
    buffer = broker.buffer(partitions=1, write_timeout_seconds=30)
    running = await gateway(buffer=buffer, targets=shaped.config)
    await running.accept(*before)
    await all_committed(admin, buffer, len(before))
    groups = [f"{buffer['topic']}.{name}" for name in SETTINGS]
    earlier = {group: await admin.list_consumer_group_offsets(group) for group in groups}
    await running.accept(*after)
    await all_committed(admin, buffer, len(before + after))
    assert await running.stop() == 0

    for group, offsets in earlier.items():
        async with AIOKafkaConsumer(
            bootstrap_servers=broker.address, group_id=group, enable_auto_commit=False
        ) as consumer:
            consumer.assign(list(offsets))
            await consumer.commit(offsets)
    first = {name: len(each.events) for name, each in shaped.backends.items()}
    expected, _ = await asyncio.gather(uninterrupted(before + after), running.start())
    await all_committed(admin, buffer, len(before + after))
    for name, each in shaped.backends.items():
        assert by_run(each.events[: first[name]]) == expected[name]
        again = by_run(each.events[first[name] :])
        assert again
        for run, events in again.items():
            tail = expected[name][run][-len(events) :]
            assert (outline(events), events[-1]) == (outline(tail), tail[-1]), name
            # As in a replay, a repeated event is filled with its run's latest datasets.
            assert events == tail or name == "datasets"

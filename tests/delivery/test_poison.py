"""Answers that may be the event's fault or the target's."""

import asyncio
import itertools
import random
import time
from contextlib import asynccontextmanager

import pytest

from gateway.buffer.admin import DeadLetterQuery
from gateway.delivery import loop
from tests.delivery.rig import jobs
from tests.support.events import number_of
from tests.support.load import assert_in_order
from tests.support.waiting import until

# Far readier to blame an event than the defaults are.
HASTY = {"initial_seconds": 0.005, "max_seconds": 0.02, "poison_attempts": 3, "poison_seconds": 0}


def is_bad(event):
    return event["job"]["name"].startswith("bad")


@asynccontextmanager
async def other_traffic(delivery):
    async def trickle():
        for number in range(20_000):
            await delivery.send(["traffic"], [number])
            await asyncio.sleep(0.005)

    task = asyncio.create_task(trickle())
    yield
    task.cancel()


async def letters_reach(delivery, count):
    async def enough():
        return len(await delivery.letters()) >= count

    await until(enough)
    return await delivery.letters()


async def test_an_outage_that_answers_500_makes_no_dead_letter(rig, backend):
    target = await backend()
    delivery = await rig(a=target.target(retry={**HASTY, "poison_attempts": 2}))
    for turn in range(3):
        await delivery.send(jobs(12), [2 * turn])
        await delivery.drained()
        target.fault = lambda _: 500
        target.requests.clear()
        await delivery.send(jobs(12), [2 * turn + 1])
        await until(lambda: len(target.requests) > 50)
        target.fault = None
        await delivery.drained()
    assert await delivery.letters() == []
    assert_in_order(target.numbers(), dict.fromkeys(jobs(12), 6))


@pytest.mark.parametrize("job_count", [1, 3, 40])
async def test_a_target_that_fails_half_its_requests_makes_no_dead_letter(rig, backend, job_count):
    target, chance = await backend(), random.Random(job_count)
    target.fault = lambda _: 500 if chance.random() < 0.5 else None
    retry = {**HASTY, "poison_attempts": 5, "poison_seconds": 0.05}
    delivery = await rig(a=target.target(retry=retry))
    events = 100 if job_count < 10 else 15
    await delivery.send(jobs(job_count), range(events))
    await delivery.drained()
    assert await delivery.letters() == []
    assert_in_order(target.numbers(), dict.fromkeys(jobs(job_count), events))


async def test_good_events_do_not_wait_for_a_hundred_bad_jobs(rig, backend):
    target = await backend()
    target.fault = lambda event: 500 if is_bad(event) else None
    delivery = await rig(a=target.target(retry={"poison_seconds": 3600}))
    await delivery.send(jobs(100, "bad"))
    await delivery.send(jobs(10, "good"), range(5))
    await until(lambda: len(target.events) == 50)
    assert await delivery.letters() == []


@pytest.mark.parametrize(("status", "watched"), [(500, 512), (403, 10)])
async def test_a_hundred_bad_jobs_become_dead_letters_and_go_on(
    rig, backend, monkeypatch, status, watched
):
    monkeypatch.setattr(loop, "MOST_SUSPECTS", watched)
    target = await backend()
    target.fault = lambda event: status if is_bad(event) and number_of(event) == 0 else None
    delivery = await rig(a=target.target(retry=HASTY))
    await delivery.send(jobs(100, "bad"), range(2))
    async with other_traffic(delivery):
        letters = await letters_reach(delivery, 100)
    await delivery.drained()
    assert {(x.summary.job, x.reason, x.status) for x in letters} == {
        (job, "poison", status) for job in jobs(100, "bad")
    }
    assert all(set(target.numbers()[job]) == {1} for job in jobs(100, "bad"))


async def test_a_dead_letter_takes_both_the_attempts_and_the_time(rig, backend):
    target, failures = await backend(), []
    target.fault = lambda e: failures.append(time.monotonic()) or 500 if is_bad(e) else None
    delivery = await rig(a=target.target(retry={**HASTY, "poison_seconds": 0.5}))
    async with other_traffic(delivery):
        await delivery.send(["bad"])
        await letters_reach(delivery, 1)
    assert len(failures) >= 3
    assert failures[-1] - failures[0] >= 0.45


async def test_a_bad_event_is_found_out_even_on_a_flaky_target(rig, backend):
    target, chance = await backend(), random.Random(0)
    target.fault = lambda event: 500 if is_bad(event) or chance.random() < 0.2 else None
    delivery = await rig(a=target.target(retry=HASTY))
    async with other_traffic(delivery):
        await until(lambda: len(target.events) > 30)
        await delivery.send(["bad"])
        letters = await letters_reach(delivery, 1)
    assert [letter.summary.job for letter in letters] == ["bad"]


async def test_an_event_that_hangs_the_target_becomes_a_dead_letter(rig, backend):
    target = await backend()
    target.fault = lambda event: asyncio.Event().wait() if is_bad(event) else None
    delivery = await rig(a=target.target(retry=HASTY, timeout_seconds=0.3))
    await delivery.send(["bad"])
    async with other_traffic(delivery):
        [letter] = await letters_reach(delivery, 1)
    assert (letter.summary.job, letter.status) == ("bad", None)
    assert "no answer" in letter.detail


async def test_probes_are_spaced_out_while_nothing_succeeds(rig, backend):
    target, arrivals = await backend(), []
    target.fault = lambda _: arrivals.append(time.monotonic()) or 500
    delivery = await rig(a=target.target(concurrency=4, retry={"initial_seconds": 0.1}))
    await delivery.send(jobs(500))
    await until(lambda: len(arrivals) > 40)
    assert arrivals[40] - arrivals[0] > 0.6


class TestOneJobOnly:
    RETRY = {**HASTY, "suspect_seconds": 0.05}  # noqa: RUF012

    @pytest.mark.parametrize("bad", [{0}, {1, 2, 3}])
    async def test_events_are_stepped_past_when_a_later_one_is_taken(self, rig, backend, bad):
        target = await backend()
        target.fault = lambda event: 500 if number_of(event) in bad else None
        delivery = await rig(a=target.target(retry=self.RETRY))
        await delivery.send(["job"], range(6))
        await delivery.drained()
        assert list(dict.fromkeys(target.numbers()["job"])) == sorted({*range(6)} - bad)
        assert len(await delivery.letters()) == len(bad)

        target.fault = None
        target.events.clear()
        await delivery.buffer.admin.replay_dead_letters(DeadLetterQuery(), False)
        await delivery.drained()
        assert target.numbers()["job"] == list(range(min(bad), 6))

    async def test_an_event_goes_back_in_its_place_when_the_next_fails_too(self, rig, backend):
        target, tried = await backend(), []

        def outage(event):
            # It ends only with an attempt at the first event, as is likeliest.
            if number_of(event) == 0 and 2 in tried:
                target.fault = None
                return None
            tried.append(number_of(event))
            return 500

        target.fault = outage
        delivery = await rig(a=target.target(retry=self.RETRY))
        await delivery.send(["job"], range(3))
        await delivery.drained()
        assert target.numbers() == {"job": [0, 1, 2]}
        assert await delivery.letters() == []

    async def test_a_target_that_recovers_during_a_hang_makes_no_dead_letter(self, rig, backend):
        target, hanging = await backend(), True

        def hang_until_the_step(event):
            nonlocal hanging
            hanging = hanging and number_of(event) == 0
            return asyncio.Event().wait() if hanging else None

        target.fault = hang_until_the_step
        delivery = await rig(a=target.target(retry=self.RETRY, timeout_seconds=0.3))
        await delivery.send(["job"], range(2))
        await delivery.drained()
        assert await delivery.letters() == []
        assert [n for n, _ in itertools.groupby(target.numbers()["job"])] == [1, 0, 1]

    @pytest.mark.parametrize("ends_at", [1, 3])
    async def test_an_outage_that_ends_during_a_step_makes_no_dead_letter(
        self, rig, backend, ends_at
    ):
        target = await backend()
        target.fault = lambda event: None if target.events or number_of(event) == ends_at else 500
        delivery = await rig(a=target.target(retry=self.RETRY))
        await delivery.send(["job"], range(5))
        await delivery.drained()
        assert await delivery.letters() == []
        assert target.numbers() == {"job": [ends_at, 0, 1, 2, 3, 4]}


class TestAllShareOneTable:
    """No other event is sent of its own accord, so the evidence must be asked for."""

    @pytest.mark.parametrize("before", ["delivered", "delivered before a restart", "nothing"])
    @pytest.mark.parametrize("trouble", ["500", "hang"])
    async def test_a_bad_event_holds_its_relatives_only_until_it_is_a_dead_letter(
        self, rig, backend, before, trouble
    ):
        target = await backend()
        fail = (lambda: 500) if trouble == "500" else asyncio.Event().wait
        target.fault = lambda event: fail() if is_bad(event) else None
        settings = target.target(retry=HASTY, timeout_seconds=0.3)
        delivery = await rig(a=settings)
        earlier = [] if before == "nothing" else ["first"]
        await delivery.send(earlier, table="t")
        await delivery.drained()
        if "restart" in before:
            delivery = await rig(a=settings)
        await delivery.send(["bad-1", "bad-2", *jobs(5)], table="t")
        await delivery.drained()
        assert [letter.summary.job for letter in await delivery.letters()] == ["bad-2", "bad-1"]
        arrived = [job for job, _ in itertools.groupby(e["job"]["name"] for e in target.events)]
        assert arrived == [*earlier, *jobs(5)]

    async def test_an_outage_sends_nothing_ahead_however_long_it_lasts(self, rig, backend):
        target, tried = await backend(), []
        delivery = await rig(a=target.target(retry={**HASTY, "suspect_seconds": 0.01}))
        await delivery.send(["first"], table="t")
        await delivery.drained()
        target.fault = lambda event: tried.append(event["job"]["name"]) or 500
        await delivery.send(jobs(5), table="t")
        await until(lambda: len(tried) > 30)
        target.fault = None
        await delivery.drained()
        assert set(tried) == {"first", "job-0"}
        assert await delivery.letters() == []
        assert list(target.numbers()) == ["first", *jobs(5)]

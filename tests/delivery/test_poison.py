"""Answers that may be the event's fault or the target's."""

import asyncio
import random
import time
from contextlib import asynccontextmanager

import pytest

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


@pytest.mark.parametrize("status", [500, 403])
async def test_a_hundred_bad_jobs_become_dead_letters_and_go_on(rig, backend, status):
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
    delivery = await rig(a=target.target(retry=HASTY, timeout_seconds=0.05))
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


@pytest.mark.parametrize("trouble", ["500", "hang"])
@pytest.mark.parametrize("has_worked", [True, False])
async def test_an_event_that_nothing_tells_against_waits_until_it_is_skipped(
    rig, backend, trouble, has_worked
):
    target, tried = await backend(), []
    delivery = await rig(a=target.target(retry=HASTY, timeout_seconds=0.05))
    earlier = ["first"] if has_worked else []
    await delivery.send(earlier, table="t")
    await delivery.drained()
    fail = (lambda: 500) if trouble == "500" else asyncio.Event().wait
    target.fault = lambda event: (
        tried.append(event["job"]["name"]) or (fail() if is_bad(event) else None)
    )
    await delivery.send(["bad", *jobs(5)], table="t")
    await until(lambda: len(tried) > (30 if trouble == "500" else 3))
    assert (set(tried), await delivery.letters()) == ({"bad"}, [])

    loop = delivery.routing.loops["a"]
    [failing] = loop.failing_events()
    assert (failing.job, failing.events_behind, failing.jobs_behind) == ("bad", 5, 5)
    await loop.skip(failing.id)
    await delivery.drained()
    [letter] = await delivery.letters()
    assert (letter.summary.job, letter.reason) == ("bad", "skipped")
    assert [event["job"]["name"] for event in target.events] == earlier + jobs(5)
    assert not delivery.health().retrying


async def test_a_skipped_failure_still_ends_its_run(rig, backend):
    target = await backend()
    target.fault = lambda event: 500 if number_of(event) == 0 else None
    delivery = await rig(a=target.target(drop_after_terminal=True))
    await delivery.send(["job"], [0], event_type="FAIL")
    await delivery.send(["job"], [1], event_type="COMPLETE")
    [failing] = await until(delivery.routing.loops["a"].failing_events)
    await delivery.routing.loops["a"].skip(failing.id)
    await delivery.drained()
    assert [event["eventType"] for event in target.events] == ["FAIL"]


async def test_a_request_that_timed_out_is_awaited_and_holds_only_its_relatives(rig, backend):
    target, lands = await backend(), asyncio.Event()

    async def stall(event):
        if is_bad(event) and number_of(event) == 0:
            await lands.wait()

    target.fault = stall
    delivery = await rig(a=target.target(concurrency=1, timeout_seconds=1))
    await delivery.send(["bad"], range(2))
    await until(lambda: delivery.health().retrying)
    await delivery.send(["other"], range(3))
    await until(lambda: len(target.events) == 3)
    lands.set()
    await delivery.drained()
    assert target.numbers() == {"other": [0, 1, 2], "bad": [0, 1]}
    assert len(target.requests) == 5
    assert not delivery.health().retrying


async def test_a_request_that_is_never_answered_is_made_again_after_ten_timeouts(rig, backend):
    target, arrivals = await backend(), []

    def hang_once(_):
        arrivals.append(time.monotonic())
        return None if arrivals[1:] else asyncio.Event().wait()

    target.fault = hang_once
    delivery = await rig(a=target.target(timeout_seconds=0.2))
    await delivery.send(["job"])
    await delivery.drained()
    assert arrivals[1] - arrivals[0] > 1.5
    assert "within 2 s" in delivery.health().last_error


async def test_an_event_on_which_a_proxy_gives_up_late_does_not_pass_for_an_outage(rig, backend):
    target = await backend()
    delivery = await rig(a=target.target(timeout_seconds=0.5))

    async def give_up_when_overdue(_):
        await until(lambda: "may still land" in (delivery.health().last_error or ""))
        return 504

    target.fault = give_up_when_overdue
    await delivery.send(["job"])
    await until(lambda: delivery.metric("events_retried_total", reason="unclear"))
    assert delivery.metric("events_retried_total", reason="unwell") == 0

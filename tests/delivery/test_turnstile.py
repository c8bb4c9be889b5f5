"""Deliveries leave room in every turn of the event loop, and none is forgotten."""

import asyncio
import time
from collections import Counter

from gateway.delivery.pipeline import Pipeline
from gateway.delivery.turnstile import Turnstile
from tests.delivery.rig import Rig, jobs


async def test_a_burst_is_prepared_a_few_events_in_each_turn(backend, tmp_path, monkeypatch):
    backends = {name: await backend() for name in "abc"}
    loop, prepare = asyncio.get_running_loop(), Pipeline.prepare
    turn, prepared = 0, Counter()

    def tick():
        nonlocal turn, ticker
        turn, ticker = turn + 1, loop.call_soon(tick)

    def counted(*arguments):
        prepared[turn] += 1
        return prepare(*arguments)

    monkeypatch.setattr(Pipeline, "prepare", counted)
    monkeypatch.setattr("gateway.delivery.turnstile._LATE_SECONDS", 3600)
    ticker = loop.call_soon(tick)
    rig = await Rig.start(tmp_path, {name: each.target() for name, each in backends.items()})
    try:
        await rig.send(jobs(40), numbers=range(3))
        for name in backends:
            await rig.drained(name)
    finally:
        ticker.cancel()
        await rig.close()
    assert prepared.total() == 3 * 120
    assert max(prepared.values()) <= 8, "of the 24 that the targets' concurrency allows"


async def test_an_event_larger_than_a_turn_passes_and_a_cancelled_one_holds_up_nobody():
    turnstile = Turnstile(lambda: False)
    assert turnstile.enter(200_000, time.time()) is None
    first, cancelled, last = (turnstile.enter(200_000, time.time()) for _ in range(3))
    cancelled.cancel()
    await first
    assert not last.done()
    await last


async def test_late_events_pass_many_at_a_time_but_not_without_limit():
    def passing(accepted_at):
        turnstile = Turnstile(lambda: False)
        return [turnstile.enter(6000, accepted_at) for _ in range(100)].count(None)

    assert 8 * passing(time.time() + 60) <= passing(time.time() - 60) < 100


async def _some_turns():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_only_beside_large_events_do_new_ones_wait_for_a_gap_between_requests():
    busy = False
    turnstile = Turnstile(lambda: busy)
    with turnstile:
        assert turnstile.enter(6000, time.time() + 60) is None
        busy = True
        with turnstile:
            first, second = (turnstile.enter(6000, time.time() + 60) for _ in range(2))
            await turnstile.enter(6000, time.time() - 60)
        await _some_turns()
        assert not first.done()
    await first
    assert not second.done()
    await second


async def test_without_any_gap_an_event_passes_once_it_is_late_or_the_large_ones_are_done():
    busy = True
    turnstile = Turnstile(lambda: busy)
    with turnstile:
        nearly_late = turnstile.enter(6000, time.time() - 1.8)
        new = turnstile.enter(6000, time.time() + 3600)
        if nearly_late:
            await asyncio.wait_for(nearly_late, 20)
        assert not new.done()
        busy = False
        await asyncio.wait_for(new, 20)

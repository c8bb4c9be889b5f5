"""Thousands of outages and flaky targets, with default settings, on a simulated clock."""

import asyncio
import itertools
import random

import pytest

from tests.delivery.simulation import SimulatedTime, Simulation


@pytest.fixture
def simulate(monkeypatch):
    for module in ("loop", "breaker"):
        monkeypatch.setattr(
            f"gateway.delivery.{module}.monotonic", lambda: asyncio.get_running_loop().time()
        )

    def run(history, seed):
        monkeypatch.setattr("gateway.delivery.backoff.random", random.Random(seed))
        with asyncio.Runner(loop_factory=SimulatedTime) as runner:
            return runner.run(history(random.Random(seed)))

    return run


def in_a_pattern(chance):
    """Every other request fails, or two of three, and so on."""
    pattern = itertools.cycle([500] * chance.randint(1, 3) + [200] * chance.randint(1, 3))
    return lambda _: next(pattern)


def every_other_request(_):
    pattern = itertools.cycle([500, 200])
    return lambda _: next(pattern)


def at_random(chance):
    share = chance.choice([0.1, 0.3, 0.5, 0.7, 0.9])
    failures = chance.choice([[500], [500, 500, 503], [500] * 9 + ["hang"]])
    return lambda _: chance.choice(failures) if chance.random() < share else 200


def restarting(chance):
    period, share_up = chance.uniform(2, 60), chance.uniform(0.05, 0.6)
    return lambda now: 200 if now % period < share_up * period else 500


def out_of_quota(chance):
    """It takes a few requests in each period, and answers 500 to the rest."""
    period, quota, used = chance.uniform(1, 20), chance.choice([1, 4, 8, 20]), {}

    def answer(now):
        used[now // period] = used.get(now // period, 0) + 1
        return 200 if used[now // period] <= quota else 500

    return answer


def well(_):
    return lambda _: 200


TROUBLES = [every_other_request, in_a_pattern, at_random, restarting, out_of_quota, well]


@pytest.mark.parametrize("trouble", TROUBLES)
def test_no_good_event_is_given_up_sent_twice_or_sent_early(simulate, trouble):
    async def history(chance):
        begins = chance.choice([0, 0, chance.uniform(0, 60)])
        ends, status = begins + chance.choice([0, 100, 100, 1000]), chance.choice([500, "hang"])
        otherwise = trouble(chance)
        simulation = Simulation(
            lambda now, _: status if begins <= now < ends else otherwise(now),
            latency=chance.choice([0.005, 0.05, 2]),
        )
        jobs, tables = chance.choice([1, 2, 5, 40]), chance.choice([1, 3, 1000])
        pause, events = chance.choice([0, 0.2, 3, 8, 20]), []
        for _ in range(chance.choice([3, 30, 90])):
            events.append((f"job-{chance.randrange(jobs)}", f"t{chance.randrange(tables)}"))
            simulation.accept(*events[-1])
            await asyncio.sleep(chance.choice([pause, chance.uniform(0, 2 * pause)]))
        await simulation.drained()
        await simulation.loop.stop()
        return simulation, events

    for seed in range(200):
        simulation, events = simulate(history, seed)
        assert simulation.dead_at == {}, seed
        assert sorted(simulation.taken) == list(range(1, len(events) + 1)), seed
        for key in {key for event in events for key in event}:
            related = [each for each in simulation.taken if key in events[each - 1]]
            assert related == sorted(related), seed


def with_a_bad_event(pause, seconds, otherwise=well, status=500):
    async def history(chance):
        answer = otherwise(chance)
        simulation = Simulation(lambda now, job: status if job == "bad" else answer(now))
        simulation.accept("bad", "its own")
        for number in range(int(seconds / pause)):
            await asyncio.sleep(chance.uniform(0, 2 * pause))
            simulation.accept(f"job-{number % 20}", f"t{number % 20}")
        await simulation.loop.stop()
        return simulation

    return history


@pytest.mark.parametrize(("pause", "seconds"), [(0.2, 75), (1, 90), (20, 700)])
def test_a_bad_event_is_found_out_the_sooner_the_more_other_events_there_are(
    simulate, pause, seconds
):
    for seed in range(10):
        dead_at = simulate(with_a_bad_event(pause, 1.5 * seconds), seed).dead_at
        assert list(dead_at) == ["bad"]
        assert 60 <= dead_at["bad"] < seconds


def test_a_bad_event_is_found_out_on_a_target_that_fails_a_third_of_all_requests(simulate):
    def flaky(chance):
        return lambda _: 500 if chance.random() < 1 / 3 else 200

    for seed in range(5):
        assert list(simulate(with_a_bad_event(1, 600, flaky), seed).dead_at) == ["bad"]


def test_an_event_that_hangs_the_target_is_found_out(simulate):
    assert list(simulate(with_a_bad_event(2, 3000, status="hang"), 0).dead_at) == ["bad"]


def test_a_day_of_outage_costs_the_target_few_requests(simulate):
    async def history(_):
        simulation = Simulation(lambda *_: 500)
        for number in range(2000):
            simulation.accept(f"job-{number}", f"t{number}")
        await asyncio.sleep(60)
        in_a_minute = simulation.requests
        await asyncio.sleep(86_400)
        await simulation.loop.stop()
        return in_a_minute, simulation

    in_a_minute, simulation = simulate(history, 0)
    assert 500 < in_a_minute < 60 * 16 + 20
    assert simulation.requests < 2000 + 86_400 / 15
    assert simulation.dead_at == {}

"""Answers that speak for themselves."""

import asyncio
import gc
import random
import time
import tracemalloc

import pytest
from aiohttp import web

from gateway.buffer.admin import EventQuery
from tests.clients.servers import raw_server
from tests.delivery.rig import jobs
from tests.support.events import number_of
from tests.support.waiting import until


@pytest.mark.parametrize("status", [400, 409, 413, 422])
async def test_a_rejected_event_is_a_dead_letter_and_its_job_goes_on(rig, backend, status):
    target = await backend()
    refusal = {"status": status, "text": "no such field"}
    target.fault = lambda event: web.Response(**refusal) if number_of(event) == 1 else None
    delivery = await rig(a=target.target())
    await delivery.send(["job"], range(3))
    await delivery.drained()
    [letter] = await delivery.letters()
    assert (letter.reason, letter.status, letter.detail) == ("rejected", status, "no such field")
    assert target.numbers() == {"job": [0, 2]}
    assert len(target.requests) == 3
    assert delivery.metric("events_dead_total", reason="rejected") == 1


@pytest.mark.parametrize("status", [302, 401, 404, 405, 406, 408, 415, 429, 502, 503, 504])
async def test_an_unwell_target_is_waited_for_without_limit(rig, backend, status):
    target = await backend()
    target.fault = lambda _: status
    eager = {"poison_attempts": 1, "poison_seconds": 0}
    delivery = await rig(a=target.target(retry={**eager, "initial_seconds": 0.001}))
    await delivery.send(jobs(2), range(3))
    await until(lambda: len(target.requests) > 7)
    assert delivery.health().retrying
    assert str(status) in delivery.health().last_error
    target.fault = None
    await delivery.drained()
    assert target.numbers() == {job: [0, 1, 2] for job in jobs(2)}
    assert not delivery.health().retrying


async def test_retry_after_holds_every_job(rig, backend):
    target, arrivals = await backend(), []

    def busy_once(_):
        arrivals.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": "1"}) if not arrivals[1:] else None

    target.fault = busy_once
    delivery = await rig(a=target.target())
    await delivery.send(["first"])
    await until(lambda: delivery.health().retrying)
    await delivery.send(jobs(5))
    await delivery.drained()
    assert arrivals[1] - arrivals[0] >= 1


@pytest.mark.parametrize("trouble", ["down", "hanging"])
async def test_a_sick_target_delays_no_other_and_catches_up_in_order(rig, backend, trouble):
    sick, well, cured = await backend(), await backend(), asyncio.Event()

    async def hang(_):
        await cured.wait()

    if trouble == "down":
        await sick.stop()
    else:
        sick.fault = hang
    delivery = await rig(a=sick.target(), b=well.target())
    await delivery.send(jobs(20), range(15))
    await delivery.drained("b")
    assert not sick.events
    cured.set()
    if trouble == "down":
        await sick.start()
    await delivery.drained()
    assert sick.numbers() == well.numbers() == {job: list(range(15)) for job in jobs(20)}


async def test_jobs_go_in_parallel_up_to_the_concurrency(rig, backend):
    target, go, held = await backend(), asyncio.Event(), []

    async def hold(event):
        held.append(event["job"]["name"])
        await go.wait()

    target.fault = hold
    delivery = await rig(a=target.target(concurrency=5), b=(await backend()).target())
    await delivery.send(jobs(1, "flood"), range(50))
    await delivery.send(jobs(9))
    await until(lambda: len(held) >= 5)
    await delivery.drained("b")
    assert len(held) == len(set(held)) == 5
    go.set()
    await delivery.drained()


async def test_a_skip_is_counted_and_explained(rig, backend):
    target = await backend()
    delivery = await rig(a=target.target(filter={"exclude": {"job_names": ["tmp*"]}}))
    await delivery.send(["tmp-1", "kept"])
    await delivery.drained()
    [event] = await delivery.buffer.admin.search(EventQuery(job="tmp-1"), 1)
    assert event.targets["a"].state == "skipped"
    assert "job_names" in event.targets["a"].detail
    assert delivery.metric("events_skipped_total", reason=event.targets["a"].reason) == 1
    assert list(target.numbers()) == ["kept"]


async def test_a_failing_transform_is_a_dead_letter(rig, backend, monkeypatch):
    delivery = await rig(a=(await backend()).target())
    monkeypatch.setattr("gateway.transform.pipeline.Pipeline.prepare", lambda *_: 1 / 0)
    await delivery.send(["job"])
    await delivery.drained()
    [letter] = await delivery.letters()
    assert letter.reason == "transform_failed"
    assert letter.detail.startswith("ZeroDivisionError")


async def test_a_large_event_keeps_its_place_among_small_ones(rig, backend):
    target, padding = await backend(), random.Random(0).randbytes(3_000_000).hex()
    delivery = await rig(a=target.target(env="PROD"))
    await delivery.send(["job"], [0])
    await delivery.send(["job"], [1], padding=padding)
    await delivery.send(["job"], [2])
    await delivery.drained()
    assert target.numbers() == {"job": [0, 1, 2]}
    assert target.events[1]["padding"] == padding


async def test_retries_of_a_large_event_do_not_pile_up_copies_of_it(rig):
    attempts = []

    async def hang_up(reader, _writer):
        attempts.append(len(await reader.read(100)))

    async with raw_server(hang_up) as url:
        retry = {"initial_seconds": 0.001, "max_seconds": 0.001}
        delivery = await rig(a={"type": "openlineage", "url": url, "retry": retry})
        await delivery.send(["job"], padding="x" * 5_000_000)
        await until(lambda: attempts)
        gc.disable()
        tracemalloc.start()
        try:
            await until(lambda: len(attempts) > 12)
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
    assert held < 30_000_000

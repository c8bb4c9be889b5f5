"""What a real gateway and its commands make of a damaged file."""

import json
import os

from gateway.events.packing import unpack
from tests.buffer.sqlite.damaging import (
    EVENTS,
    JOBS,
    PAGE,
    SETTLED,
    events_on_leaf,
    fill,
    flip_bits,
    numbered,
    pages_of,
    zero,
)
from tests.support.events import number_of, run_event
from tests.support.waiting import until

PENDING = range(SETTLED, EVENTS)


def as_accepted(numbers):
    return [json.loads(unpack(numbered(n).packed)) for n in numbers]


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


async def stopped_on(gateway, settings, target):
    buffer = {"path": str(settings["path"])}
    return await gateway(start=False, buffer=buffer, targets={"a": target.target()})


async def test_flipped_bits_make_dead_letters_and_alter_nothing(gateway, backend, settings):
    flipped = range(100, 200)
    flip_bits(await fill(settings), flipped)
    whole, target = [n for n in PENDING if n not in flipped], await backend()
    process = await stopped_on(gateway, settings, target)
    exported = await process.run("export")
    assert (lines(exported), exported.returncode) == (as_accepted(whole), 1)
    assert "left out 100 damaged events" in exported.stderr

    await process.start()
    await process.drained()
    assert [number_of(event) for event in target.events] == whole
    assert [event["noise"] for event in target.events] == [e["noise"] for e in as_accepted(whole)]
    assert await process.metric("events_dead_total", reason="damaged") == 100
    assert await process.metric("target_state", state="ok") == 1
    exported = await process.run("export", "--dead-letters")
    assert lines(exported) == as_accepted([5])
    assert "left out 100 damaged events" in exported.stderr
    [shown] = lines(await process.run("dead-letters", "show", "2", "--json"))
    assert (shown["reason"], shown["event"]) == ("damaged", None)
    assert "cannot be shown" in (await process.run("dead-letters", "show", "2")).stdout
    for path, status in (("events/101", 200), ("events/101/targets/a", 404)):
        async with process.session.get(f"{process.admin_url}/api/{path}") as response:
            assert (response.status, "damaged" in await response.text()) == (status, True)


async def test_a_zeroed_page_loses_only_its_events(gateway, backend, settings):
    file, target = await fill(settings), await backend()
    page, lost = events_on_leaf(file, 20)
    zero(file, page)
    process = await (await stopped_on(gateway, settings, target)).start()
    await process.accept(*(run_event(job, EVENTS + n) for n, job in enumerate(JOBS)))
    await process.drained()
    # All jobs share their tables, so the order holds across them.
    kept = [n for n in range(SETTLED, EVENTS + 3) if n not in lost]
    assert [number_of(event) for event in target.events] == kept
    assert await process.metric("events_dead_total", reason="damaged") == len(lost)
    assert await process.metric("buffer_lost_events") == len(lost)
    assert await process.metric("buffer_salvaged_timestamp_seconds") > 0
    assert f"{len(lost)} undelivered events lost" in (await process.run("status")).stdout
    traced = await process.run("trace", target.events[0]["run"]["runId"], "--limit", 200)
    assert "damaged" in traced.stdout
    assert (await process.run("datasets")).returncode == 0
    assert await process.stop() == 0
    [status] = lines(await process.run("status", "--json"))
    assert status["buffer"]["lost_events"] == len(lost)


async def test_a_page_that_is_zeroed_under_a_running_gateway(gateway, backend, settings):
    file, target = await fill(settings), await backend()
    target.fault = lambda _: 503
    page, _ = pages_of(file, "events", "overflow")[-2]
    process = await (await stopped_on(gateway, settings, target)).start()
    await until(lambda: target.requests)
    zero(file, page)
    exported = await process.run("export")
    assert lines(exported) == as_accepted(PENDING[:-1])
    assert "left out 1 damaged event " in exported.stderr
    target.fault = None
    await process.accept(run_event("ash", EVENTS))
    await process.drained()
    assert await process.metric("buffer_lost_events") == 1
    assert number_of(target.events[-1]) == EVENTS


async def test_a_file_that_was_cut_short_can_be_exported(gateway, backend, settings):
    file = await fill(settings)
    os.truncate(file, file.stat().st_size - 2 * PAGE)
    before = file.read_bytes()
    process = await stopped_on(gateway, settings, await backend())
    refused = await process.run("serve")
    assert refused.returncode != 0
    said = refused.stdout + refused.stderr
    assert "lost its last 8192 bytes" in said
    assert f"export --buffer {file.parent}" in said
    exported = await process.run("export", "--target", "a")
    kept = [number_of(event) for event in lines(exported)]
    assert lines(exported) == as_accepted(sorted(kept))
    assert 1 <= (missing := len(PENDING) - len(kept)) < 10
    assert f"left out {missing} damaged event" in exported.stderr
    assert file.read_bytes() == before

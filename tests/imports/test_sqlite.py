import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.imports.contract import HistoryContract, incompressible, order_at, touching
from tests.support.events import run_event
from tests.support.waiting import until


class TestSqlite(HistoryContract):
    @pytest.fixture
    def buffer(self):
        return {}


async def test_more_targets_than_python_has_threads_are_filled_at_once(
    gateway, backend, cli, events_file
):
    """Each keeps an answer of the admin API open until the end."""
    hub = await backend()
    targets = {f"t{number}": hub.target() for number in range(33)}
    running = await gateway(targets=targets)
    await cli(running, "send", events_file(run_event()), *(f"--target={e}" for e in targets))
    await running.drained()
    assert len(hub.events) == len(targets)


async def expired(cli, running):
    async def is_empty():
        return not (await cli(running, "export", "--all")).stdout

    await until(is_empty)


async def test_live_events_that_are_gone_need_force(gateway, backend, cli, events_file):
    hub, plums = await backend(), await backend()
    only_plums = plums.target(filter={"include": {"job_names": ["plums"]}})
    running = await gateway(
        buffer={"retention_hours": 0.0001, "keep_latest_days": 0},
        targets={"hub": hub.target(), "plums": only_plums},
    )
    await running.accept(run_event(number=9))
    await running.drained()
    await expired(cli, running)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    newer = run_event(number=20, eventTime=tomorrow)
    history = events_file(newer, run_event(number=1))

    refused = await cli(running, "send", history, "--target", "hub", exits=1)
    assert "--force" in refused.stderr
    assert await running.metric("events_accepted_total") == 1

    await cli(running, "send", history, "--target", "plums")
    await cli(running, "send", events_file(newer), "--target", "hub")
    await cli(running, "send", events_file(run_event(number=1)), "--target", "hub", "--force")
    await running.drained()
    assert order_at(hub) == [9, 20, 1]


async def test_history_leaves_producers_room_and_outlives_no_live_event(
    gateway, backend, cli, events_file
):
    """The history is three times the buffer, and so pushes the live event out of it."""
    hub = await backend()
    running = await gateway(buffer={"max_bytes": 2**20}, targets={"hub": hub.target()})
    await running.accept(run_event(number=999))
    await running.drained()
    await cli(running, "pause", "hub")
    history = events_file(*map(incompressible, range(150)))
    sending = asyncio.create_task(running.run("send", history, "--target", "hub"))

    async def is_half_full():
        return await running.metric("backlog_bytes") > 2**19

    await until(is_half_full)
    await running.accept(touching("plums", 1000, "plums"))
    await cli(running, "resume", "hub")
    sent = await sending
    await running.drained()

    assert sent.returncode == 0, sent.stderr
    assert [n for n in order_at(hub) if n != 1000] == [999, *range(150), 999]


async def test_a_best_effort_target_drops_no_history(gateway, backend, cli, events_file):
    hub = await backend()
    hub.fault = lambda _: asyncio.sleep(0.01)
    running = await gateway(targets={"hub": hub.target(max_backlog_bytes=400_000)})
    sent = await cli(running, "send", events_file(*map(incompressible, range(80))), "-t", "hub")
    await running.drained()
    assert order_at(hub) == [*range(80)]
    assert "Waiting: the backlog of hub" in sent.stderr


async def test_what_a_crash_left_undone_is_done_by_the_next_import(
    gateway, backend, cli, events_file
):
    hub = await backend()
    running = await gateway(targets={"hub": hub.target()})
    await running.accept(run_event(number=9))
    await running.post(run_event(number=1), headers={"Lineage-Gateway-Targets": "hub"})
    await running.drained()
    await running.kill()
    await running.start()

    await cli(running, "send", events_file("[]"), "--target", "hub")
    await running.drained()

    assert order_at(hub) == [9, 1, 9]
    assert "Lineage-Gateway-Replay" in hub.requests[-1]


async def test_a_copy_keeps_its_key_for_the_filters(gateway, backend, cli, events_file):
    hub = await backend()
    keys = [{"name": name, "key": f"{name}-0123456789abcdef"} for name in ("spark", "import")]
    running = await gateway(
        auth={"api_keys": keys}, admin={"token": "t" * 20}, targets={"hub": hub.target()}
    )
    await running.accept(run_event(number=9), key=keys[0]["key"])
    send = ("send", events_file(run_event(number=1)), "--api-key", keys[1]["key"], "-t")
    by_url = ("--url", running.url, "--admin-url", running.admin_url)

    assert "--admin-url" in (await cli(None, *send, "hub", *by_url[:2], exits=2)).stderr
    assert "--token" in (await cli(None, *send, "hub", *by_url, exits=1)).stderr
    assert "no target 'hob'" in (await cli(running, *send, "hob", exits=1)).stderr
    await cli(None, *send, "hub", *by_url, "--token", "t" * 20)

    traced = await cli(running, "trace", run_event()["run"]["runId"], "--json")
    assert [each["key_name"] for each in traced.lines] == ["spark", "import", "spark"]

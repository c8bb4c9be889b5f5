"""Discovery in the real gateway."""

import asyncio
import json

import pytest

from gateway.workers import LARGE_EVENT_BYTES
from tests.discovery.support import writing, written
from tests.support.waiting import until

ORDERS = {"namespace": "file", "name": "/srv/lake/warehouse/sales/orders/data"}
MIXED = {"namespace": "postgres://pg.example:5432", "name": "sales.public.mixedcase"}
NAMES = ["ice.sales.orders", "sales_pg.public.MixedCase"]


@pytest.fixture
async def target(backend):
    return await backend()


@pytest.fixture
def serve(gateway, lake, target):
    def start(start=True, **discover):
        discover = {"url": lake.url, "table_locations": ["*"], **discover}
        targets = {
            "named": target.target(identifiers="gravitino"),
            "plain": {"type": "file", "path": "plain.jsonl", "identifiers": "original"},
        }
        rewrite = {"metalake": "lake", "discover": discover}
        server = {"shutdown_seconds": 3600}
        return gateway(start=start, server=server, rewrite=rewrite, targets=targets)

    return start


async def status_of(running):
    return json.loads((await running.run("status", "--json")).stdout)


async def test_events_wait_for_the_first_refresh_but_a_shutdown_does_not(serve, lake, target):
    answering = asyncio.Event()

    async def slow(path):
        if path.endswith("/orders"):
            await answering.wait()

    lake.fault = slow
    running = await serve(hold_seconds=3600, timeout_seconds=3600)
    await running.accept(writing(ORDERS, MIXED))
    await running.drained("plain")
    status = await status_of(running)
    assert status["discovery"][0]["holding"]
    assert "first reading of Gravitino" in status["targets"]["named"]["waiting"]
    assert await running.stop() == 0
    await running.start()
    assert await running.metric("discovery_holding") == 1
    assert not target.events
    answering.set()
    await running.drained()
    assert written(target.events) == NAMES


async def test_the_hold_ends_in_time_with_what_is_known(serve, lake, target):
    lake.fault = lambda path: asyncio.Event().wait() if path.endswith("/orders") else None
    running = await serve(hold_seconds=2, timeout_seconds=3600)
    await running.accept(writing(ORDERS, MIXED))
    await running.drained()
    assert written(target.events) == [f"file:{ORDERS['name']}", NAMES[1]]
    assert any("has not ended" in line["event"] for line in running.logs())


async def test_a_restart_in_an_outage_names_at_once_also_in_the_worker(serve, lake, target):
    running = await serve(hold_seconds=3600)
    await until(lambda: list(running.directory.rglob("filesets-*.json")))
    await running.kill()
    await lake.stop()
    await running.start()
    await running.accept(writing(ORDERS, MIXED, padding="x" * LARGE_EVENT_BYTES))
    await running.drained()
    assert written(target.events) == NAMES
    (index,) = (await status_of(running))["discovery"]
    assert (index["catalogs"], index["tables"], index["table_locations"]) == (3, 5, 2)
    assert index["age_seconds"] > 0
    assert index["problems"]
    assert await running.metric("discovery_tables", metalake="lake") == 5
    await running.kill()
    shown = (await running.run("status")).stdout
    assert "3 catalogs, 5 tables, 2 table locations, 3 filesets; index" in " ".join(shown.split())


async def test_a_reload_keeps_the_index_and_holds_nothing(serve, lake, target):
    running = await serve(hold_seconds=3600)
    await running.accept(writing(ORDERS))
    await running.drained()
    await lake.stop()
    rewrite = running.config["rewrite"]
    discover = rewrite["discover"] | {"refresh_seconds": 77}
    running.write_config(**running.config | {"rewrite": rewrite | {"discover": discover}})
    await until(lambda: running.metric("discovery_failures_total"))
    await running.accept(writing(MIXED, number=1))
    await running.drained()
    assert written(target.events) == NAMES


async def test_the_probe_lists_but_imports_and_stores_nothing(serve, lake):
    stopped = await serve(start=False)
    passed = await stopped.run("check", "--probe", "--json")
    (index,) = json.loads(passed.stdout)["discovery"]
    assert (index["tables"], index["age_seconds"], index["problems"]) == (5, None, [])
    assert not lake.loaded
    assert not list(stopped.directory.rglob("filesets-*"))
    lake.fault = lambda path: 403 if path.endswith("ice/schemas") else None
    failed = await stopped.run("check", "--probe")
    assert (passed.returncode, failed.returncode) == (0, 1)
    assert "ice/schemas: 403" in failed.stdout

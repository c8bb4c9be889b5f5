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


def rediscover(running, **changes):
    rewrite = running.config["rewrite"]
    discover = rewrite.get("discover", {}) | changes
    running.write_config(**running.config | {"rewrite": rewrite | {"discover": discover}})


async def is_waiting(running):
    return await running.metric("target_state", target="named", state="waiting")


async def test_events_wait_for_the_first_refresh_but_a_shutdown_does_not(serve, lake, target):
    answering = asyncio.Event()

    async def slow(path):
        if path.endswith("/orders"):
            await answering.wait()

    lake.fault = slow
    running = await serve(timeout_seconds=3600)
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


async def test_a_first_reading_that_fails_in_part_holds_events_and_says_why(serve, lake, target):
    lake.fault = lambda path: 500 if "/sales_pg/" in path else None
    running = await serve(refresh_seconds=0.05)
    await running.accept(writing(ORDERS, MIXED))
    await running.drained("plain")
    await until(lambda: running.metric("discovery_failures_total"))
    await running.kill()
    await running.start()
    await until(lambda: running.metric("discovery_failures_total"))
    states = (await status_of(running))["targets"]
    assert (states["named"]["state"], states["plain"]["state"]) == ("waiting", "ok")
    assert await is_waiting(running)
    for command in (["status"], ["trace", "--job", "writer"]):
        said = " ".join((await running.run(*command)).stdout.split())
        assert "sales_pg/schemas: 500" in said
        assert "rewrite.discover.hold_seconds" in said
    for command in (["datasets"], ["diff", running.config_file]):
        assert "may be guesses" in (await running.run(*command)).stderr
    assert not target.events
    lake.fault = None
    await running.drained()
    assert written(target.events) == NAMES
    assert not await is_waiting(running)
    assert "guesses" not in (await running.run("datasets")).stderr


@pytest.mark.parametrize("way_out", ["disable", "hold_seconds"])
async def test_a_catalog_that_stays_unreadable_has_two_ways_out(serve, lake, target, way_out):
    lake.fault = lambda path: 502 if "/sales_pg/" in path else None
    running = await serve(refresh_seconds=0.05)
    await running.accept(writing(ORDERS))
    await until(lambda: running.metric("discovery_failures_total"))
    assert await is_waiting(running)
    if way_out == "disable":
        lake.disabled.add("sales_pg")
    else:
        rediscover(running, hold_seconds=0)
    await running.drained()
    assert written(target.events) == NAMES[:1]


@pytest.mark.parametrize("change", ["discover", "url", "table_locations"])
async def test_a_reload_that_needs_another_index_waits_for_it(serve, lake, target, change):
    running = await serve(start=False, table_locations=[], refresh_seconds=0.05)
    wanted = running.config["rewrite"]["discover"] | {"table_locations": ["*"]}
    before = {
        "discover": {},
        "url": {"discover": wanted | {"url": f"{lake.url}/api"}},
        "table_locations": {"discover": wanted | {"table_locations": []}},
    }
    running.write_config(**running.config | {"rewrite": {"metalake": "lake", **before[change]}})
    await running.start()
    await running.accept(writing(MIXED))
    await running.drained()
    await lake.stop()
    rediscover(running, **wanted)
    await until(lambda: is_waiting(running))
    await running.accept(writing(ORDERS, number=1))
    await running.drained("plain")
    await lake.start()
    await running.drained()
    assert written(target.events)[1:] == NAMES[:1]


async def test_preview_reads_gravitino_when_there_is_no_index(serve, lake):
    stopped = await serve(start=False)
    landing = {"namespace": "file", "name": lake.objects["files.raw.landing"]["unknown"][5:]}

    async def preview(*options):
        event = json.dumps(writing(MIXED, landing)).encode()
        return await stopped.run("preview", "--json", *options, stdin=event)

    shown = await preview("-t", "named", "--fail-on", "unresolved")
    assert written([json.loads(shown.stdout)["body"]]) == [NAMES[1], "files.raw.landing"]
    assert (shown.returncode, lake.loaded) == (0, [])
    assert "loads no table" in shown.stderr
    assert not (stopped.directory / "data").exists()

    lake.fault = lambda path: 500 if "/ice/" in path else None
    shown = await preview("--fail-on", "unresolved")
    assert shown.returncode == 1
    assert "ice/schemas: 500), so these names may be guesses" in " ".join(shown.stderr.split())
    assert (await preview("-t", "plain")).stderr == ""


async def test_commands_keep_their_data_clean_of_a_damaged_index(serve):
    running = await serve()
    (file,) = await until(lambda: list(running.directory.rglob("filesets-*.json")))
    await running.stop()
    file.write_text("noise")
    shown = await running.run(
        "preview", "--json", "-t", "named", stdin=json.dumps(writing(MIXED)).encode()
    )
    assert written([json.loads(shown.stdout)["body"]]) == NAMES[1:]
    assert "ignoring the stored discovery index" in shown.stderr
    assert (await status_of(running))["discovery"][0]["age_seconds"] is None


async def test_the_hold_ends_in_time_with_what_is_known(serve, lake, target):
    lake.fault = lambda path: asyncio.Event().wait() if path.endswith("/orders") else None
    running = await serve(hold_seconds=2, timeout_seconds=3600)
    await running.accept(writing(ORDERS, MIXED))
    await running.drained()
    assert written(target.events) == [f"file:{ORDERS['name']}", NAMES[1]]
    assert any("has not ended" in line["event"] for line in running.logs())


async def test_a_restart_in_an_outage_names_at_once_also_in_the_worker(serve, lake, target):
    running = await serve()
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
    running = await serve()
    await running.accept(writing(ORDERS))
    await running.drained()
    await lake.stop()
    rediscover(running, refresh_seconds=77)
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

import asyncio
from collections import Counter

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from gateway.discovery import refresh
from gateway.discovery.crawl import CONNECTIONS, Rotation
from gateway.discovery.index_file import IndexDirectory
from tests.discovery.support import failed, refreshed, rewrite_for, schemas_of, stored
from tests.support.waiting import until


def many_tables(lake, count):
    lake.objects.update({f"ice.big.t{n:04}": f"s3://b/t{n}" for n in range(count)})


async def test_catalogs_are_listed_and_no_table_is_loaded_unasked(lake, discover):
    lake.catalogs["bus"] = "kafka", {"bootstrap.servers": "a:9092,b:9092"}
    lake.catalogs["models"] = "model", {}
    lake.objects.update({"bus.default.clicks": None, "ice.sales:eu:fr.t": "s3://b/t"})
    lake.views.add("ice.sales.recent")
    discovery = discover(rewrite_for(lake))
    await refreshed(discovery)
    (known,) = discovery.changes
    bus, _, ice, models, postgres = known.catalogs
    assert (bus.addresses, bus.schemas) == (("a:9092", "b:9092"), {"default": ("clicks",)})
    assert ice.schemas == {
        "sales": ("elsewhere", "orders", "recent"),
        "sales:eu": (),
        "sales:eu:fr": ("t",),
    }
    assert models.schemas is None
    assert postgres.addresses == ("jdbc:postgresql://pg.example:5432/sales",)
    assert postgres.database == "sales"
    assert postgres.schemas == {"public": ("MixedCase", "customers"), "shop": ("orders",)}
    assert known.catalogs_listed
    assert (lake.loaded, known.table_locations, discovery.failures) == ([], {}, 0)


async def test_only_matching_tables_with_a_location_are_loaded(lake, discover, tmp_path):
    rewrite = rewrite_for(lake, table_locations=["*.orders"])
    discovery = discover(rewrite)
    await refreshed(discovery)
    assert set(lake.loaded) == {"ice.sales.orders"}
    location = lake.objects["ice.sales.renamed.orders"] = lake.objects.pop("ice.sales.orders")
    await refreshed(discovery)
    assert stored(rewrite, tmp_path).table_locations == {"ice.sales.renamed.orders": (location,)}
    other = stored(rewrite_for(lake, table_locations=["hive.*"]), tmp_path)
    assert (other.table_locations, other.catalogs) == ({}, discovery.index.known.catalogs)


async def test_many_tables_are_loaded_once_and_then_in_rotation(lake, discover):
    many_tables(lake, 400)
    discovery = discover(rewrite_for(lake, table_locations=["ice.big.*"], reloads_per_refresh=50))
    refreshes = []
    lake.fault = lambda path: (
        refreshes.append(len(lake.loaded)) if path[-8:] == "catalogs" else None
    )
    await until(lambda: len(refreshes) > 9)
    assert refreshes[:10] == [0, *range(400, 801, 50)]
    assert set(Counter(lake.loaded[:800]).values()) == {2}
    assert 1 < lake.most_at_once <= CONNECTIONS
    assert len(discovery.changes) == 1
    lake.objects["ice.big.t0123"] = "s3://b/moved"
    await until(lambda: discovery.changes[-1].table_locations["ice.big.t0123"] == ("s3://b/moved",))


def test_new_tables_come_first_and_failed_ones_take_turns():
    rotation = Rotation(reloads=2, last_reloaded="b")
    for name in "xyz":
        rotation.note(name, failed=True)
    assert rotation.choose(set("abcnxyz"), set("abc")) == list("ncaxy")
    rotation.note("x", failed=True)
    rotation.note("y", failed=False)
    assert rotation.choose(set("abcxyz"), set("abcy")) == list("bczx")


async def test_an_interrupted_load_keeps_its_progress(lake, discover):
    many_tables(lake, 100)
    lake.fault = lambda path: 503 if path.endswith("t0060") else None
    discovery = discover(rewrite_for(lake, table_locations=["ice.big.*"]))
    await failed(discovery)
    assert discovery.holding
    assert "ice.big.t0050" in discovery.index.known.table_locations
    assert lake.loaded.count("ice.big.t0050") == 1


async def test_a_long_load_is_used_and_stored_as_it_goes(lake, discover, tmp_path, monkeypatch):
    monkeypatch.setattr(refresh, "_PROGRESS_SECONDS", 0.02)
    lake.fault = lambda path: asyncio.Event().wait() if path.endswith("elsewhere") else None
    rewrite = rewrite_for(lake, table_locations=["*"])
    discovery = discover(rewrite)
    await until(lambda: "ice.sales.orders" in stored(rewrite, tmp_path).table_locations)
    assert discovery.holding


@pytest.mark.parametrize("answer", [403, 500, 502, "<html>"])
@pytest.mark.parametrize("ending", ["ice/schemas", "sales/tables", "sales/views", "/orders"])
async def test_what_cannot_be_read_keeps_what_was_known(lake, discover, ending, answer):
    lake.views.add("ice.sales.recent")
    discovery = discover(rewrite_for(lake, table_locations=["*"]), directory=None)
    await until(lambda: discovery.refreshed_at)

    def fault(path):
        if path.endswith(ending):
            return answer if isinstance(answer, int) else web.Response(text=answer)
        return None

    lake.fault = fault
    await failed(discovery)
    assert len(discovery.changes) == 1
    assert ending in discovery.summary().problems[0]


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_metastore_that_is_down_is_left_alone_and_stops_no_other(lake, discover, hangs):
    many_tables(lake, 50)
    asked = []

    async def fault(path):
        if "/ice/schemas/big/tables/" in path:
            asked.append(path)
            return await asyncio.Event().wait() if hangs else 502
        return None

    lake.fault = fault
    lake.catalogs["later"] = "hive", {}
    lake.objects["later.db.t"] = "s3://b/later"
    settings = {"table_locations": ["*"], "refresh_seconds": 3600, "timeout_seconds": 1}
    discovery = discover(rewrite_for(lake, **settings))
    await until(lambda: discovery.failures)
    assert len(asked) <= CONNECTIONS
    assert "later.db.t" in discovery.index.known.table_locations


@pytest.mark.parametrize("answer", [403, 500, 502, 503])
@pytest.mark.parametrize(
    "ending", ["/catalogs", "ice/schemas", "sales/tables", "sales/views", "/orders", "/landing"]
)
async def test_the_hold_lasts_until_everything_was_read(lake, discover, tmp_path, ending, answer):
    lake.fault = lambda path: answer if path.endswith(ending) else None
    rewrite = rewrite_for(lake, table_locations=["*"])
    discovery = discover(rewrite)
    await failed(discovery)
    assert discovery.holding
    assert f"{ending}: {answer}" in discovery.explain_hold()
    assert refresh.Discovery("lake", rewrite.discover, IndexDirectory(tmp_path)).holding, (
        "also after a restart"
    )
    lake.fault = None
    await until(lambda: not discovery.holding)


async def test_tables_that_fail_by_turns_do_not_hold_events_for_ever(lake, discover):
    failing = ["/orders"]
    lake.fault = lambda path: 500 if path.endswith(failing[0]) else None
    discovery = discover(rewrite_for(lake, table_locations=["*"]))
    await failed(discovery)
    failing[0] = "/elsewhere"
    await until(lambda: not discovery.holding)


async def test_only_hold_seconds_ends_a_hold_in_an_outage(lake, discover):
    await lake.stop()
    assert rewrite_for(lake).discover.hold_seconds is None
    patient, hasty = discover(rewrite_for(lake)), discover(rewrite_for(lake, hold_seconds=0.05))
    await until(lambda: not hasty.holding)
    await failed(patient)
    assert patient.holding


async def test_a_disabled_catalog_is_kept_and_a_dropped_one_is_not(lake, discover):
    discovery = discover(rewrite_for(lake, table_locations=["*"]))
    await refreshed(discovery)
    lake.disabled.add("ice")
    await refreshed(discovery)
    assert schemas_of(discovery, "ice") == {"sales": ("elsewhere", "orders")}
    assert len(discovery.index.known.table_locations) == 2
    del lake.catalogs["ice"]
    await refreshed(discovery)
    assert discovery.index.known.table_locations == {}


async def test_no_password_is_stored_logged_or_shown(lake, discover, tmp_path):
    url = "jdbc:postgresql://pg.example:5432/sales?password=FAKE-in-url"
    lake.catalogs["pw"] = "jdbc-postgresql", {"jdbc-url": url, "gravitino.bypass.key": "FAKE-key"}
    lake.objects["files.raw.keyed"] = {"unknown": "s3a://id:FAKE-secret@b/keyed"}
    said = {"code": 1002, "type": "RuntimeException", "message": f"No suitable driver for {url}"}
    lake.fault = lambda path: web.json_response(said, status=500) if "/pw/" in path else None
    with capture_logs() as logs:
        discovery = discover(rewrite_for(lake))
        await failed(discovery)
    (file,) = tmp_path.glob("*.json")
    everything = f"{file.read_text()} {logs} {discovery.summary()}"
    assert "500 RuntimeException" in everything
    assert "s3a://b/keyed" in everything
    assert "FAKE" not in everything

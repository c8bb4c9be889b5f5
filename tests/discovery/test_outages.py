"""A backend that is down and a table that is broken get the same 500, but not the same care."""

import pytest

from gateway.clients.client import Client
from gateway.discovery.api import MetalakeApi
from gateway.discovery.crawl import CONNECTIONS, Crawl, Rotation
from gateway.transform.rewrite.known import NOTHING_KNOWN
from tests.discovery.support import rewrite_for

TABLES = [f"hive.s{schema:02}.t{table}" for schema in range(30) for table in range(2)]


@pytest.fixture
async def refresh(lake):
    """Each call is one refresh, which goes on from the last. It gives the crawl."""
    lake.catalogs["hive"] = "hive", {}
    lake.objects |= {name: f"s3://b/{name}" for name in TABLES}
    client = Client(rewrite_for(lake).discover, CONNECTIONS)
    api, rotation, known = MetalakeApi(client, lake.url, "lake"), Rotation(1000), NOTHING_KNOWN

    async def run():
        nonlocal known
        crawl = Crawl(api, known, lambda name: True, rotation)
        await crawl.read_lists()
        await crawl.read_locations()
        known = crawl.known()
        return crawl

    yield run
    await client.close()


@pytest.mark.parametrize("last_request", ["s03/tables", "s03/views", "s03/tables/t0"])
async def test_a_backend_that_goes_down_in_a_refresh_is_left_alone(lake, refresh, last_request):
    before = (await refresh()).known()
    unanswered = []

    def fault(path):
        if path.endswith(last_request):
            lake.down.add("hive")
        if lake.down and "/hive/" in path:
            unanswered.append(path)

    lake.fault = fault
    lake.objects["ice.sales.orders"] = "s3://b/moved"
    crawl = await refresh()

    assert 0 < len(unanswered) <= 2 * CONNECTIONS
    assert f"{last_request}: 500 RuntimeException" in " ".join(crawl.problems)
    assert crawl.known().catalogs == before.catalogs
    moved = {"ice.sales.orders": ("s3://b/moved",)}
    assert crawl.known().table_locations == before.table_locations | moved

    lake.fault = None
    lake.down.clear()
    assert (await refresh()).problems == []


@pytest.mark.parametrize(("ending", "broken"), [("/tables", 20), (("/t0", "/t1"), 40)])
async def test_a_row_of_broken_objects_keeps_no_other_from_being_read(
    lake, refresh, ending, broken
):
    lake.fault = lambda path: (
        500 if path.endswith(ending) and ("/s0" in path or "/s1" in path) else None
    )
    for bucket in ("first", "second"):
        lake.objects |= {name: f"s3://{bucket}/{name}" for name in TABLES}
        crawl = await refresh()
        found = crawl.known().table_locations
        assert [found.get(name) for name in TABLES[40:]] == [
            (f"s3://{bucket}/{name}",) for name in TABLES[40:]
        ]
        assert len(crawl.problems) == broken


async def test_a_table_that_always_ends_its_catalogs_reading_starves_no_other(lake, refresh):
    await refresh()
    lake.fault = lambda path: 504 if path.endswith("s00/tables/t0") else None
    await refresh()
    lake.loaded.clear()
    assert len((await refresh()).problems) == 1
    assert set(lake.loaded) >= set(TABLES[1:])

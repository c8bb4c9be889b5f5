"""Which of a table's properties says where its files are."""

import pytest
from aiohttp import web

from gateway.discovery.index_file import Index, IndexDirectory, IndexFile
from gateway.transform.rewrite.known import Known
from tests.discovery.support import recorded, rewrite_for
from tests.support.waiting import until

PLACEHOLDER = "s3://b/warehouse/db.db/t-__PLACEHOLDER__"


@pytest.fixture
def locate(lake, discover):
    """Gives the locations that are kept of a table, when loading it has this answer."""

    async def run(provider, answer):
        lake.catalogs["other"] = provider, {}
        lake.objects["other.db.t"] = None
        lake.fault = lambda path: web.json_response(answer) if path.endswith("/t") else None
        discovery = discover(rewrite_for(lake, table_locations=["other.*"]))
        await until(lambda: discovery.refreshed_at)
        return discovery.index.known.table_locations["other.db.t"]

    return run


@pytest.mark.parametrize(
    ("provider", "answer", "path"),
    [
        ("hive", "table-hive-csv", "files/csv"),
        ("hive", "table-hive-json", "files/json"),
        ("hive", "table-hive-delta", "files/delta"),
        ("hive", "table-hive-parquet", "files/parquet"),
        ("hive", "table-hive-moved", "files/moved"),
        ("hive", "table-hive-managed", "hive/warehouse/cellar.db/managed"),
        ("lakehouse-paimon", "table-paimon", "paimon/press.db/juice"),
    ],
)
async def test_a_recorded_table_is_where_its_files_are(locate, provider, answer, path):
    assert await locate(provider, recorded(answer)) == (f"file:/srv/lake/{path}",)


@pytest.mark.parametrize(
    ("provider", "properties", "kept"),
    [
        ("glue", {"location": f"{PLACEHOLDER}/", "serde.parameter.path": "s3://b/t"}, ["s3://b/t"]),
        ("hive", {"location": PLACEHOLDER}, []),
        ("hive", {"location": PLACEHOLDER, "serde.parameter.path": PLACEHOLDER}, []),
        ("hive", {"location": "s3://b/t", "serde.parameter.path": "s3://b/old"}, ["s3://b/t"]),
        ("hive", {"path": "s3://b/note"}, []),
        ("lakehouse-paimon", {"location": "s3://b/note", "path": "s3://b/t"}, ["s3://b/t"]),
    ],
)
async def test_no_other_property_is_taken_for_the_location(locate, provider, properties, kept):
    assert await locate(provider, {"table": {"properties": properties}}) == tuple(kept)


async def test_what_an_earlier_release_misread_is_mended_by_one_refresh(lake, discover, tmp_path):
    lake.catalogs |= {"hive": ("hive", {}), "paimon": ("lakehouse-paimon", {})}
    lake.objects |= {"hive.db.t": "s3://b/csv", "paimon.db.t": "s3://b/paimon"}
    lake.by_spark["hive.db.t"] = PLACEHOLDER
    sound = {name: (lake.objects[name],) for name in ("ice.sales.orders", "ice.sales.elsewhere")}
    before = Known(table_locations={**sound, "hive.db.t": (PLACEHOLDER,), "paimon.db.t": ()})
    file = IndexFile(IndexDirectory(tmp_path), lake.url, "lake", ["*"])
    file.write(Index(before, read_at=1.0, last_reloaded="hive.db.t"))

    settings = {"table_locations": ["*"], "reloads_per_refresh": 1, "refresh_seconds": 3600}
    discovery = discover(rewrite_for(lake, **settings))

    assert (discovery.index.known.table_locations, discovery.holding) == (sound, False)
    await until(lambda: discovery.refreshed_at)
    mended = {"hive.db.t": ("s3://b/csv",), "paimon.db.t": ("s3://b/paimon",)}
    assert file.read().known.table_locations == sound | mended

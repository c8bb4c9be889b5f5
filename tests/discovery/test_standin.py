"""The stand-in answers as the real server did, in every field that it has."""

import aiohttp
import pytest

from tests.discovery.support import ANSWERS, recorded
from tests.standins.gravitino_metadata import MEDIA_TYPE

REQUESTS = [line.split("\t") for line in (ANSWERS / "INDEX.tsv").read_text().splitlines()]
CATALOGS = "/api/metalakes/lake/catalogs"
# What discovery reads. The stand-in may leave out any other field, but invents none.
NEEDED = {
    *("code", "identifiers", "catalogs", "table", "fileset", "name", "provider"),
    *("location", "storageLocation", "storageLocations", "in-use"),
    *("path", "serde.parameter.path", "gravitino.authorization.enable"),
}


def assert_agrees(ours, real):
    if isinstance(real, dict):
        assert ours.keys() <= real.keys()
        assert real.keys() & NEEDED <= ours.keys() | ({"provider"} if "format" in real else set())
        for key in ours.keys() - {"message"}:
            assert_agrees(ours[key], real[key])
    elif isinstance(real, list) and real and isinstance(real[0], dict):
        for pair in zip(ours, sorted(real, key=lambda each: each["name"]), strict=True):
            assert_agrees(*pair)
    else:
        assert ours == real


async def assert_answers(api, path, name, status=200):
    async with (
        aiohttp.ClientSession() as session,
        session.get(api.url + path, headers={"Accept": MEDIA_TYPE}) as response,
    ):
        assert response.status == status
        assert_agrees(await response.json(), recorded(name))


@pytest.mark.parametrize(("status", "request_line", "file"), REQUESTS)
async def test_recorded_answer(lake, status, request_line, file):
    await assert_answers(lake, request_line.split()[1], file.removesuffix(".json"), int(status))


async def test_nested_schemas(lake):
    lake.objects["ice.sales:eu.t"] = "file:///srv/lake/warehouse/sales/eu/t"
    schemas = f"{CATALOGS}/ice/schemas"
    await assert_answers(lake, schemas, "schemas-nested-top")
    await assert_answers(lake, f"{schemas}?parentSchema=sales", "schemas-nested-parentSchema")
    await assert_answers(lake, f"{schemas}/sales:eu/tables/t", "table-nested")


async def test_a_disabled_catalog(lake):
    for each in recorded("catalogs-one-disabled.details")["catalogs"]:
        lake.catalogs[each["name"]] = each["provider"], {**each["properties"], "in-use": "true"}
    lake.disabled.add("pw")
    await assert_answers(lake, f"{CATALOGS}?details=true", "catalogs-one-disabled.details")
    await assert_answers(lake, f"{CATALOGS}/pw/schemas", "schemas-of-disabled", 409)


@pytest.mark.parametrize("table", ["csv", "json", "delta", "parquet", "moved"])
async def test_an_external_table_of_spark(lake, table):
    name, path = f"hive.cellar.{table}", f"file:/srv/lake/files/{table}"
    made_up = f"file:/srv/lake/hive/warehouse/cellar.db/{table}-__PLACEHOLDER__"
    lake.catalogs["hive"] = "hive", {}
    lake.objects[name] = path
    lake.by_spark[name] = path if table in ("parquet", "moved") else made_up
    request = f"{CATALOGS}/hive/schemas/cellar/tables/{table}"
    await assert_answers(lake, request, f"table-hive-{table}")


async def test_a_paimon_table(lake):
    lake.catalogs["paimon"] = "lakehouse-paimon", {}
    lake.objects["paimon.press.juice"] = "file:/srv/lake/paimon/press.db/juice"
    await assert_answers(lake, f"{CATALOGS}/paimon/schemas/press/tables/juice", "table-paimon")


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("schemas", "down-schemas"),
        ("schemas/cellar/tables", "down-tables"),
        ("schemas/cellar/views", "down-views"),
        ("schemas/cellar/tables/csv", "down-table"),
    ],
)
async def test_a_metastore_that_is_down(lake, path, answer):
    lake.catalogs["hive"] = "hive", {}
    lake.down.add("hive")
    await assert_answers(lake, f"{CATALOGS}/hive/{path}", answer, 500)


async def test_lists_leave_out_what_the_user_may_not_read(lake):
    await assert_answers(lake, "/configs", "configs-authorization-off")
    lake.privileges = set()
    await assert_answers(lake, "/configs", "configs-authorization-on")
    await assert_answers(lake, f"{CATALOGS}?details=true", "hidden-catalogs")
    lake.privileges.add("USE_CATALOG")
    await assert_answers(lake, f"{CATALOGS}/ice/schemas", "hidden-schemas")
    lake.privileges.add("USE_SCHEMA")
    await assert_answers(lake, f"{CATALOGS}/ice/schemas/sales/tables", "hidden-tables")
    lake.privileges.add("SELECT_TABLE")
    await assert_answers(lake, f"{CATALOGS}/files/schemas/raw/filesets", "hidden-filesets")

"""With authorization on, Gravitino answers a missing privilege with an empty list."""

import pytest
from structlog.testing import capture_logs

from tests.discovery.support import failed, refreshed, rewrite_for

ALL = {"USE_CATALOG", "USE_SCHEMA", "SELECT_TABLE", "READ_FILESET", "CONSUME_TOPIC"}


def subjects(discovery):
    return [problem.partition(":")[0] for problem in discovery.summary().problems]


@pytest.mark.parametrize(
    ("missing", "collection", "catalogs"),
    [
        ("USE_CATALOG", "catalogs", []),
        ("USE_SCHEMA", "schemas", ["bus", "files", "ice", "sales_pg"]),
        ("SELECT_TABLE", "tables", ["ice", "sales_pg"]),
        ("READ_FILESET", "filesets", ["files"]),
        ("CONSUME_TOPIC", "topics", ["bus"]),
    ],
)
async def test_a_missing_privilege_is_named_and_holds_nothing(
    lake, discover, missing, collection, catalogs
):
    lake.catalogs["bus"] = "kafka", {}
    lake.objects["bus.default.clicks"] = None
    lake.views.add("ice.sales.recent")
    lake.privileges = ALL - {missing}
    with capture_logs() as logs:
        discovery = discover(rewrite_for(lake, table_locations=["*"]))
        await refreshed(discovery)

    places = [f"the catalog {name}" for name in catalogs] or ["the metalake"]
    assert subjects(discovery) == [f"{place} lists no {collection}" for place in places]
    assert all(problem.endswith(missing) for problem in discovery.summary().problems)
    assert (discovery.holding, discovery.failures) == (False, 0)
    (warning,) = [line for line in logs if line["log_level"] == "warning"]
    assert missing in warning["problem"]

    lake.privileges = ALL
    await refreshed(discovery)
    assert subjects(discovery) == []


@pytest.mark.parametrize(("status", "is_doubted"), [(200, False), (401, True), (404, True)])
async def test_an_empty_catalog_is_trusted_if_authorization_is_known_to_be_off(
    lake, discover, status, is_doubted
):
    lake.catalogs["new"] = "hive", {}
    lake.configs_status = status
    discovery = discover(rewrite_for(lake))
    await refreshed(discovery)
    assert subjects(discovery) == ["the catalog new lists no schemas"] * is_doubted


async def test_a_catalog_that_was_not_listed_blames_no_privilege(lake, discover):
    lake.privileges = ALL
    lake.catalogs["models"] = "model", {}
    lake.disabled.add("files")
    discovery = discover(rewrite_for(lake))
    await refreshed(discovery)
    assert subjects(discovery) == []
    lake.down.add("ice")
    await failed(discovery)
    assert subjects(discovery) == ["GET /api/metalakes/lake/catalogs/ice/schemas"]


async def test_the_probe_names_a_missing_privilege(lake, gateway, backend):
    lake.privileges = ALL - {"SELECT_TABLE"}
    stopped = await gateway(
        start=False,
        rewrite={"metalake": "lake", "discover": {"url": lake.url}},
        targets={"named": (await backend()).target(identifiers="gravitino")},
    )
    probed = await stopped.run("check", "--probe")
    assert probed.returncode == 1
    assert "SELECT_TABLE" in probed.stdout

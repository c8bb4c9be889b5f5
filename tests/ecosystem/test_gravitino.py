"""The real Gravitino server: its lineage endpoint, and discovery of what it governs."""

import json

import pytest

from gateway.clients.client import Client
from gateway.discovery.api import MetalakeApi
from gateway.discovery.crawl import CONNECTIONS, Crawl, Rotation
from gateway.transform.rewrite.known import NOTHING_KNOWN
from tests.discovery.support import rewrite_for
from tests.ecosystem.delivering import (
    EVENT_SETS,
    IMPATIENT,
    LAKE,
    datasets,
    deliver,
    mentions,
    run_events,
)
from tests.ecosystem.parts.processes import Process
from tests.ecosystem.parts.servers import orchard_catalogs
from tests.ecosystem.parts.spark import spark4_submit
from tests.support.events import run_event, sample
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(400)


@pytest.mark.parametrize("name", EVENT_SETS)
async def test_every_run_event_reaches_its_sink_in_the_metalake(gravitino, gateway, name):
    events = EVENT_SETS[name]()
    running = await gateway(rewrite=LAKE, targets={"lake": gravitino.target(retry=IMPATIENT)})

    await deliver(running, events)

    distinct = {json.dumps(event) for event in run_events(events)}
    expected = len(distinct) - (name == "samples")  # one START comes after its run's end
    logged = await gravitino.logged(expected)
    assert len(logged) == expected
    assert {event["job"]["namespace"] for event in logged} == {"lake"}
    namespaces = {dataset["namespace"] for event in logged for dataset in datasets(event)}
    assert "lake" in namespaces
    assert not [namespace for namespace in namespaces if "://" in namespace]
    assert not mentions(logged, "FAKE-not-a-secret")


async def test_two_airflows_jobs_stay_apart(gravitino, gateway):
    running = await gateway(rewrite=LAKE, targets={"lake": gravitino.target()})
    events = sample("same-parent-id-two-airflows")

    await deliver(running, events)

    logged = await gravitino.logged(len(events))
    for job_of in (lambda it: it["job"], lambda it: it["run"]["facets"]["parent"]["job"]):
        expected = {"{namespace}/{name}".format(**job_of(event)) for event in events}
        assert {job_of(event)["name"] for event in logged} == expected
        assert len(expected) == 2


async def test_the_probe_passes_and_blames_a_token_that_simple_mode_refuses(gravitino, gateway):
    basic = {"type": "basic", "username": "press", "password": "any"}
    good = await gateway(start=False, rewrite=LAKE, targets={"lake": gravitino.target(auth=basic)})
    bearer = gravitino.target(auth={"type": "bearer", "token": "any"})
    bad = await gateway(start=False, rewrite=LAKE, targets={"lake": bearer})

    passed, failed = await good.run("check", "--probe"), await bad.run("check", "--probe")

    assert passed.returncode == 0, passed.stdout + passed.stderr
    assert failed.returncode == 1
    assert "401" in failed.stdout


async def test_discovery_names_paths_after_their_filesets(tmp_path, gravitino, gateway):
    await gravitino.create_lake()
    await gravitino.create_fileset("harvest", hot=tmp_path / "hot", cold=tmp_path / "cold store")
    # A disabled catalog is listed, but answers 409 when asked for its schemas.
    await gravitino.create("catalogs", "disabled", type="FILESET", provider="fileset")
    await gravitino.call("PATCH", "/api/metalakes/lake/catalogs/disabled", {"inUse": False})
    running = await gateway(
        rewrite={**LAKE, "discover": {"url": gravitino.url, "refresh_seconds": 0.5}},
        targets={"lake": gravitino.target()},
    )

    async def knows(count):
        return await running.metric("discovery_locations") == count

    await until(lambda: knows(2))
    await gravitino.create_fileset("juice", main=tmp_path / "juice")
    await until(lambda: knows(3))
    inputs, outputs = (
        [{"namespace": "file", "name": f"{tmp_path}/{path}"} for path in paths]
        for paths in (["hot/north", "hotter"], ["cold store/2026", "juice"])
    )
    await deliver(running, [run_event(inputs=inputs, outputs=outputs)])

    (event,) = await gravitino.logged(1)
    assert [dataset["name"] for dataset in datasets(event)] == [
        "files.raw.harvest",
        f"file:{tmp_path}/hotter",
        "files.raw.harvest",
        "files.raw.juice",
    ]
    assert await running.metric("discovery_failures_total") == 0


async def test_discovery_names_tables_with_no_entries(tmp_path, orchard, gravitino, gateway):
    await gravitino.create_lake()
    await gravitino.create_fileset("harvest", main=tmp_path / "harvest")
    catalogs = orchard_catalogs(orchard, tmp_path / "ice", "?sslpassword=FAKE-in-url")
    await gravitino.create_table_catalogs(catalogs)
    url = orchard.jdbc_url("orchard")
    orchard.sql("orchard", 'CREATE TABLE "OrderNotes" (note text)')
    columns = [{"name": "kilos", "type": "integer"}]
    for schema in ("press", "press:eu"):
        await gravitino.create("catalogs/ice/schemas", schema)
        await gravitino.create(f"catalogs/ice/schemas/{schema}/tables", "crates", columns=columns)
    discover = {"url": gravitino.url, "table_locations": ["*"], "refresh_seconds": 0.5}
    running = await gateway(
        rewrite={"metalake": "lake", "discover": discover}, targets={"lake": gravitino.target()}
    )
    server = url.removesuffix("/orchard").replace("jdbc:postgresql", "postgres")
    tables = [
        {"namespace": server, "name": name}
        for name in ("orchard.pears", "orchard.public.ordernotes")
    ]
    paths = [
        {"namespace": "file", "name": f"{tmp_path}/{path}"}
        for path in ("ice/press/crates/data", "ice/press/eu/crates", "harvest/north")
    ]

    await deliver(running, [run_event(inputs=tables, outputs=paths)])

    (event,) = await gravitino.logged(1)
    assert [dataset["name"] for dataset in datasets(event)] == [
        "pg.public.pears",
        "pg.public.OrderNotes",
        "ice.press.crates",
        "ice.press:eu.crates",
        "files.raw.harvest",
    ]
    assert await running.metric("discovery_failures_total") == 0, running.logs()
    (index,) = running.directory.rglob("filesets-*.json")
    assert "FAKE" not in index.read_text() + running.log_file.read_text()

    rename = {"updates": [{"@type": "rename", "newName": "boxes"}]}
    await gravitino.call(
        "PUT", "/api/metalakes/lake/catalogs/ice/schemas/press/tables/crates", rename
    )
    await gravitino.call("PATCH", "/api/metalakes/lake/catalogs/pg", {"inUse": False})
    await until(lambda: "ice.press.boxes" in index.read_text())
    await deliver(running, [run_event(number=1, inputs=tables[:1], outputs=paths[:1])])
    _, event = await gravitino.logged(2)
    assert [dataset["name"] for dataset in datasets(event)] == [
        "pg.public.pears",
        "ice.press.boxes",
    ]


async def names_of_paths(gravitino, gateway, paths):
    """What a gateway that discovers every table's location calls these bare paths."""
    discover = {"url": gravitino.url, "table_locations": ["*"]}
    running = await gateway(
        rewrite={**LAKE, "discover": discover}, targets={"lake": gravitino.target()}
    )
    inputs = [{"namespace": "file", "name": str(path)} for path in paths]
    await deliver(running, [run_event(inputs=inputs, outputs=[])])
    assert await running.metric("discovery_problems") == 0, running.logs()
    (event,) = await gravitino.logged(1)
    return [dataset["name"] for dataset in datasets(event)]


async def test_discovery_names_the_paths_of_sparks_external_tables(
    tmp_path, gravitino, metastore, gateway
):
    settings = {
        "spark.hadoop.hive.metastore.uris": metastore.uri,
        "spark.sql.warehouse.dir": metastore.warehouse,
    }
    command, env = spark4_submit("external_job.py", settings, tmp_path / "files", name="register")
    await Process(command, tmp_path / "job", env).finish()
    await gravitino.create_lake()
    await gravitino.create_table_catalogs({"hive": ("hive", {"metastore.uris": metastore.uri})})
    paths = {
        **{
            name: tmp_path / "files" / name for name in ("csv", "json", "delta", "parquet", "moved")
        },
        "managed": metastore.warehouse / "cellar.db/managed",
    }

    names = await names_of_paths(gravitino, gateway, paths.values())

    assert names == [f"hive.cellar.{table}" for table in paths]


async def test_discovery_names_the_path_of_a_paimon_table(tmp_path, gravitino, gateway):
    await gravitino.create_lake()
    properties = {"catalog-backend": "filesystem", "warehouse": (tmp_path / "vats").as_uri()}
    await gravitino.create_table_catalogs({"paimon": ("lakehouse-paimon", properties)})
    await gravitino.create("catalogs/paimon/schemas", "press")
    columns = [{"name": "kilos", "type": "integer"}]
    await gravitino.create("catalogs/paimon/schemas/press/tables", "juice", columns=columns)

    names = await names_of_paths(gravitino, gateway, [tmp_path / "vats/press.db/juice/bucket-0"])

    assert names == ["paimon.press.juice"]


async def test_a_refresh_leaves_a_stopped_metastore_alone(gravitino, metastore):
    await gravitino.create_lake()
    await gravitino.create_table_catalogs({"hive": ("hive", {"metastore.uris": metastore.uri})})
    columns = [{"name": "kilos", "type": "integer"}]
    for number in range(5 * CONNECTIONS):
        await gravitino.create(
            "catalogs/hive/schemas/default/tables", f"t{number}", columns=columns
        )
    # Requests queue up in Gravitino, and a timeout would end the reading by itself.
    client = Client(rewrite_for(gravitino, timeout_seconds=300).discover, CONNECTIONS)
    api = MetalakeApi(client, gravitino.url, "lake")
    crawl = Crawl(api, NOTHING_KNOWN, lambda table: True, Rotation(reloads=1))
    try:
        await crawl.read_lists()
        metastore.kill()
        await crawl.read_locations()
    finally:
        await client.close()

    assert 0 < len(crawl.problems) <= 2 * CONNECTIONS
    assert all(": 500 " in problem for problem in crawl.problems)

"""One pipeline through real Airflow 3 and Spark 4, named by nothing but discovery."""

import pytest

from tests.ecosystem.delivering import LAKE, column_edges, deliver, namespaces, table_edges
from tests.standins.gravitino_metadata import MetadataApi
from tests.standins.marquez import Marquez
from tests.support.postgres import PASSWORD, USER

pytestmark = pytest.mark.timeout(900)

PEARS, NOTES, PICKED = "pg.public.pears", "pg.public.GrowerNotes", "pg.public.picked"
BOTTLES, STOCK = "pg.public.bottles", "pg.shop.stock"
CRATES, SORTED = "delta.cellar.crates", "delta.cellar.sorted"
JUICE, EXPORT = "ice.press.juice", "files.raw.export"
EDGES = {
    *[(PEARS, PICKED), (NOTES, PICKED)],  # Airflow
    *[(PICKED, CRATES), (CRATES, SORTED), (NOTES, SORTED), (SORTED, SORTED), (SORTED, JUICE)],
    *[(JUICE, EXPORT), (EXPORT, BOTTLES), (JUICE, BOTTLES)],
    (BOTTLES, STOCK),  # Airflow again
}
GOVERNED = {name for edge in EDGES for name in edge}


def delta_locations(recording):
    cellar = recording.directory / "spark-warehouse/cellar.db"
    return {table: (cellar / table).as_uri() for table in ("crates", "sorted")}


def discovering(gravitino):
    return {**LAKE, "discover": {"url": gravitino.url, "table_locations": ["*"]}}


def assert_one_connected_graph(sent, graph):
    assert namespaces(sent) == {"lake"}
    assert table_edges(sent) == EDGES
    assert set(graph["datasets"]) == {f"lake:{name}" for name in GOVERNED}
    # The notes only filter, and the listener reports no columns for Delta's saveAsTable.
    copies = EDGES - {(NOTES, PICKED), (NOTES, SORTED), (PICKED, CRATES)}
    assert column_edges(sent) >= {(f"{a}.variety", f"{b}.variety") for a, b in copies}
    # Each read is tied to the run that wrote the table, also across Airflow and Spark.
    reads = {version for run in graph["runs"].values() for version in run["inputs"]}
    unwritten = {version.split()[0] for version in reads if version.endswith("by nobody")}
    assert unwritten == {f"lake:{PEARS}", f"lake:{NOTES}"}


async def test_every_table_has_one_name(delta_pipeline, backend, gateway):
    directory = delta_pipeline.directory
    database = {"jdbc-url": f"jdbc:postgresql://{delta_pipeline.server}/orchard"}
    warehouse = dict.fromkeys(["uri", "warehouse"], (directory / "vats").as_uri())
    catalogs = {
        "pg": ("jdbc-postgresql", {**database, "jdbc-database": "orchard"}),
        "ice": ("lakehouse-iceberg", {"catalog-backend": "custom", **warehouse}),
        "delta": ("lakehouse-generic", {}),
        "files": ("fileset", {}),
    }
    # Locations are spelled as the real server spells them in the test below.
    objects = {
        **dict.fromkeys(GOVERNED),
        **{
            f"delta.cellar.{name}": f"{at}/" for name, at in delta_locations(delta_pipeline).items()
        },
        JUICE: f"{directory}/vats/press/juice",
        EXPORT: {"main": f"file:{directory}/export"},
    }
    gravitino = await backend(MetadataApi, catalogs=catalogs, objects=objects)
    marquez = await backend(Marquez)
    running = await gateway(rewrite=discovering(gravitino), targets={"marquez": marquez.target()})

    await deliver(running, delta_pipeline.events)

    assert_one_connected_graph(marquez.events, marquez.graph())


async def govern(gravitino, postgres, recording):
    """Registers what the pipeline left behind, under catalog names that no producer knows."""

    async def catalog(name, provider, **properties):
        fields = {"type": "RELATIONAL", "provider": provider, "properties": properties}
        await gravitino.create("catalogs", name, **fields)

    await gravitino.create_lake()
    await gravitino.create_fileset("export", main=recording.directory / "export")
    database = {
        "jdbc-url": postgres.jdbc_url("orchard"),
        "jdbc-database": "orchard",
        "jdbc-driver": "org.postgresql.Driver",
        "jdbc-user": USER,
        "jdbc-password": PASSWORD,
    }
    await catalog("pg", "jdbc-postgresql", **database)
    hadoop = {
        "catalog-backend": "custom",
        "catalog-backend-impl": "org.apache.iceberg.hadoop.HadoopCatalog",
    }
    warehouse = (recording.directory / "vats").as_uri()
    await catalog("ice", "lakehouse-iceberg", uri=warehouse, warehouse=warehouse, **hadoop)
    await catalog("delta", "lakehouse-generic")
    await gravitino.create("catalogs/delta/schemas", "cellar")
    for table, location in delta_locations(recording).items():
        await gravitino.create(
            "catalogs/delta/schemas/cellar/tables",
            table,
            columns=[{"name": "variety", "type": "string"}, {"name": "kilos", "type": "integer"}],
            properties={"format": "delta", "external": "true", "location": location},
        )


async def test_real_gravitino_names_every_table_for_real_marquez(
    gravitino, marquez, postgres, delta_pipeline, gateway
):
    recording = delta_pipeline.restore(postgres)
    await govern(gravitino, postgres, recording)
    running = await gateway(rewrite=discovering(gravitino), targets={"marquez": marquez.target()})

    await deliver(running, recording.events)

    sent = (await marquez.get("events/lineage", limit=1000))["events"]
    assert_one_connected_graph(sent, marquez.tables.graph())
    assert await running.metric("discovery_failures_total") == 0

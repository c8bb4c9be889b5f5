"""Real Spark and the stock listener, told only the gateway's URL and a key."""

from itertools import pairwise

import pytest

from tests.ecosystem.delivering import (
    AUTH,
    IMPATIENT,
    LAKE,
    column_edges,
    datasets,
    mentions,
    namespaces,
    settle,
    table_edges,
)
from tests.ecosystem.pipelines import spark_job
from tests.standins.datahub import DataHub
from tests.standins.gravitino import Gravitino
from tests.standins.marquez import Marquez
from tests.support.backend import Backend
from tests.support.postgres import PASSWORD, USER

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def harvest(tmp_path, orchard, backend, gateway):
    """Runs spark_job.py through a gateway; gives the events as rewritten and as Spark sent them."""

    async def run(listener, rewrite):
        kinds = {"gravitino": Gravitino, "marquez": Marquez, "hub": DataHub, "raw": Backend}
        backends = {name: await backend(kind) for name, kind in kinds.items()}
        targets = {name: each.target(retry=IMPATIENT) for name, each in backends.items()}
        targets["raw"]["identifiers"] = "original"
        running = await gateway(auth=AUTH, rewrite=rewrite, targets=targets)
        await spark_job(tmp_path / "job", orchard, running.url, listener)
        await settle(running)
        assert await running.metric("events_refused_total") == 0
        assert {len(each.events) for each in backends.values()} == {len(backends["raw"].events)}
        return backends["gravitino"].events, backends["raw"].events

    return run


def assert_chain(events, pears, landing, crates, juice, bottles):
    """The job's five datasets form one chain under these names, by table and by column."""
    chain = [pears, landing, crates, juice, bottles]
    assert namespaces(events) == {"lake"}
    assert {dataset["name"] for event in events for dataset in datasets(event)} == set(chain)
    # The old listener lists an RDD job's input as its output too.
    queries = [event for event in events if not mentions(event["job"], "RDD_JOB")]
    assert table_edges(queries) == set(pairwise(chain))
    columns = column_edges(events)
    assert columns >= {
        *((f"{source}.variety", f"{output}.variety") for source, output in pairwise(chain)),
        (f"{pears}.kilos", f"{landing}.kilos"),
        (f"{landing}.kilos", f"{crates}.kilos"),
        (f"{crates}.kilos", f"{juice}.litres"),
        (f"{juice}.litres", f"{bottles}.bottles"),
    }
    assert {source.rpartition(".")[0] for source, _ in columns} == set(chain[:-1])


async def test_each_kind_of_table_gets_its_gravitino_name(harvest, tmp_path):
    events, raw = await harvest("new", LAKE)

    assert_chain(
        events,
        pears="spark_catalog.orchard.public.pears",
        landing=f"file:{tmp_path}/job/landing",
        crates="spark_catalog.cellar.crates",
        juice="ice.press.juice",
        bottles="shop.public.bottles",
    )
    # The listener reports a JDBC catalog's whole URL.
    assert mentions(raw, f"user={USER}&password=")
    assert not mentions([events, raw], PASSWORD)


async def test_hints_name_the_tables_of_a_listener_without_catalog_facets(harvest, tmp_path):
    rewrite = {
        **LAKE,
        "catalog_mappings": "spark_catalog:hive",
        "sources": [
            {"namespace": "postgres://*", "catalog": "pg"},
            {"namespace": "file:*", "storage_layer": "iceberg", "catalog": "ice"},
        ],
        "locations": [{"prefix": f"file:{tmp_path}/job/landing", "fileset": "files.raw.landing"}],
    }
    events, raw = await harvest("old", rewrite)

    assert not mentions(raw, '"catalog":')
    assert_chain(
        events,
        pears="pg.public.pears",
        landing="files.raw.landing",
        crates="hive.cellar.crates",
        juice="ice.press.juice",
        bottles="pg.public.bottles",
    )

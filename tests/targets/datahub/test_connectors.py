"""`dataset_urns: connectors`, and `case`. Each test runs in both modes, which must agree."""

import pytest

from gateway.config.sections.rewrite import Rewrite
from gateway.targets.registry import make_adapter
from tests.support.events import corpus, run_event, sample
from tests.targets.adapting import LAKE, columns, dataset, deliver, target_of
from tests.targets.datahub.test_urns import ENDPOINT, graph, named, urn
from tests.targets.examples import awkward_event

CONNECTORS = {"dataset_urns": "connectors"}
ICEBERG = {"catalog": {"framework": "iceberg", "type": "rest", "name": "ice"}}
UNITY = {"catalog": {"framework": "delta", "type": "unity", "name": "Main"}}


def table(link, name, at=("s3://wh", "t"), **facets):
    links = [{"namespace": link, "name": name, "type": "TABLE"}]
    return dataset(*at, symlinks={"identifiers": links}, **facets)


@pytest.mark.parametrize(
    ("settings", "read", "written"),
    [(ENDPOINT, "ORCL.HR.STAFF", "SHOP.RAW.STAFF"), ({}, "hr.staff", "shop.raw.staff")],
)
async def test_oracle_and_snowflake(hub, api, settings, read, written):
    await deliver(hub, *sample("datahub-oracle-case"), api=api, **settings)
    assert hub.lineage()[:2] == ({urn("oracle", read)}, {urn("snowflake", written)})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (dataset("snowflake://acme", '"Shop"."RAW".T'), "snowflake,shop.raw.t"),
        (dataset("oracle://ora:1521", 'orcl.example.com.HR."Staff"'), "oracle,hr.Staff"),
        (dataset("unitycatalog://host", "Main.sales.t"), "databricks,main.sales.t"),
        (dataset("databricks://host", "main.sales.`t`"), "databricks,main.sales.t"),
        (table("unity-catalog", "main.sales.t"), "databricks,main.sales.t"),
        (table("s3://wh", "sales.t", **UNITY), "databricks,main.sales.t"),
        (table("http://rest", "eu.retail.Carts", **ICEBERG), "iceberg,eu.retail.Carts"),
        (table("hive://hms", "db.t.branch_audit", **ICEBERG), "iceberg,db.t"),
        (table("hive://hms", "db.t.snapshot_id_123", **ICEBERG), "iceberg,db.t"),
        (table("hive://hms", "db.t.at_timestamp_1700000000", **ICEBERG), "iceberg,db.t"),
        (table("hive://hms", "db.tag_counts", **ICEBERG), "iceberg,db.tag_counts"),
        (table("file:/wh", "db.t", storage={"storageLayer": "iceberg"}), "iceberg,db.t"),
        (dataset("hive://hms", "db.t", **ICEBERG), "iceberg,db.t"),
        (table("arn:aws:glue:eu:1", "table/db/T", **ICEBERG), "glue,db.t"),
        (dataset("arn:aws:glue:eu:1", "table/db/t"), "glue,db.t"),
        (table("hive://hms", "DB.T"), "hive,db.t"),
        (table("hive://hms", "db.t", catalog={"framework": "paimon"}), "hive,db.t"),
        (table("s3://wh", "db.t", catalog={"framework": "paimon"}), "s3,wh/t"),
        (table("awsathena://athena.eu", "AwsDataCatalog.db.t"), "athena,db.t"),
        (table("kafka://bus", "cat.db.t", at=("kafka://bus", "Pears")), "kafka,Pears"),
        (dataset("redshift://c.eu:5439", "DEV.PuBliC.T"), "redshift,dev.public.t"),
        (dataset("jdbc:postgresql://db", 'shop.public."T"'), "postgres,shop.public.T"),
        (dataset("sqlserver://db", "[Shop].[dbo].[T]"), "mssql,Shop.dbo.T"),
        (dataset("mysql://db", "Shop.T"), "mysql,Shop.T"),
        (dataset("s3a://raw", "/A/b/"), "s3,raw/A/b"),
    ],
)
async def test_datasets_get_their_connectors_names(hub, api, source, expected):
    assert await named(hub, source, api=api, **CONNECTORS) == urn(*expected.split(","))
    adapter = make_adapter(target_of("datahub", api=api, **CONNECTORS), None)
    assert adapter.name_of(source) == tuple(expected.split(","))


async def test_bigquerys_shards_are_named_as_by_the_sdk(hub, api, monkeypatch):
    from datahub.ingestion.source.bigquery_v2.bigquery_audit import BigqueryTableIdentifier

    # The connector does this under enable_legacy_sharded_table_support, which is its default.
    monkeypatch.setattr(BigqueryTableIdentifier, "_BQ_SHARDED_TABLE_SUFFIX", "")
    tables = "a_20260304 b20260304 20260304 c_* e_2026* f$20260304 g@1624046611000 h_20261304 I"
    names = [f"p.d.{each}" for each in (*tables.split(), "j_120260304", "kk20260304")]
    inputs = [dataset("bigquery", name) for name in names]
    await deliver(hub, run_event(inputs=inputs), api=api, **CONNECTORS)
    theirs = [BigqueryTableIdentifier.from_string_name(name).get_table_name() for name in names]
    assert hub.lineage().inputs == {urn("bigquery", name) for name in theirs}


async def test_columns_have_their_connectors_case(hub, api):
    source = dataset("oracle://ora", "HR.STAFF")
    output = dataset(
        "snowflake://acme",
        "shop.raw.staff",
        schema={"fields": [{"name": "ID"}, {"name": "Nick"}]},
        columnLineage=columns(ID=(source, "ID"), Nick=(source, "Nick")),
    )
    await deliver(hub, run_event(inputs=[source], outputs=[output]), api=api, **CONNECTORS)
    read, written = urn("oracle", "hr.staff"), urn("snowflake", "shop.raw.staff")
    assert hub.lineage().columns == {
        (f"urn:li:schemaField:({read},{old})", f"urn:li:schemaField:({written},{new})")
        for old, new in (("id", "id"), ("Nick", "nick"))
    }
    fields = hub.aspects[written]["schemaMetadata"]["fields"]
    assert [each["fieldPath"] for each in fields] == ["id", "nick"]


@pytest.mark.parametrize(
    ("name", "entry", "settings", "expected"),
    [
        ("c.Raw.T", {"platform": "snowflake"}, ENDPOINT, "snowflake,Raw.T"),
        ("c.Raw.T", {"platform": "db2", "case": "upper"}, {}, "db2,RAW.T"),
        (
            "c.Raw.T",
            {"platform": "mssql", "database": "Shop", "platform_instance": "EU", "case": "lower"},
            {},
            "mssql,EU.shop.raw.t",
        ),
        ("c.Raw.T", {"platform": "snowflake", "database": "db"}, CONNECTORS, "snowflake,db.raw.t"),
        ("c.Raw.T", {"platform": "snowflake", "case": "keep"}, CONNECTORS, "snowflake,Raw.T"),
        ("c.HR.T", {"platform": "oracle", "database": "orcl"}, CONNECTORS, "oracle,orcl.hr.t"),
        ("c.eu:retail.t", "iceberg", CONNECTORS, "iceberg,eu.retail.t"),
        ("snowflake://acme/A.B.C", "hive", CONNECTORS, "snowflake,a.b.c"),
        ("jdbc:snowflake://acme/A.B.C", "hive", CONNECTORS, "snowflake,a.b.c"),
        ("arn:aws:glue:eu:1/db.t", "hive", CONNECTORS, "lake,arn:aws:glue:eu:1/db.t"),
        ("hive://dev:9083/db.t", "hive", CONNECTORS, "lake,hive://dev:9083/db.t"),
        ("bigquery/p.d.t_20260304", "hive", CONNECTORS, "bigquery,p.d.t"),
        ("s3://raw/a", "hive", CONNECTORS, "s3,raw/a"),
        ("snowflake.RAW.T", "hive", CONNECTORS, "lake,snowflake.RAW.T"),
    ],
)
async def test_names_in_the_metalake(hub, api, name, entry, settings, expected):
    settings = {"api": api, "platforms": {"c": entry}, **settings}
    source = dataset("lake", name)
    assert await named(hub, source, rewrite=LAKE, **settings) == urn(*expected.split(","))
    adapter = make_adapter(target_of("datahub", **settings), Rewrite(**LAKE))
    assert adapter.name_of(source) == tuple(expected.split(","))


@pytest.mark.parametrize("source", ["corpus", "awkward"])
async def test_both_modes_name_the_same_urns(hubs, source):
    events = corpus() if source == "corpus" else map(awkward_event, range(60))
    runs = [each for each in events if "run" in each and each.get("inputs") and each.get("outputs")]
    endpoint, ingest = await hubs(), await hubs()
    for event in runs:
        endpoint.restart()
        await deliver(endpoint, event, **CONNECTORS)
    await deliver(ingest, *runs, api="ingest", carry_datasets=False, **CONNECTORS)
    assert graph(endpoint) == graph(ingest)
    assert len(runs) > 30

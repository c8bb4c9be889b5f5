"""Which name one dataset gets."""

import json

import pytest

from tests.support.events import ROOT, facet
from tests.transform.rewrite.support import HMS, LAKE, Feed, dataset, link, table

CASES = json.loads((ROOT / "tests/data/rewrite-cases.json").read_text())
GLUE = "arn:aws:glue:eu-west-1:1"
REST = "https://rest.example/iceberg"
PG = "postgres://pg:5432"
ICEBERG = facet(storageLayer="iceberg")


def named(one, discovered=None, **settings):
    sent = Feed({**LAKE, **settings}, discovered).input(one)
    assert sent["namespace"] == "lake"
    return sent["name"]


def linked(namespace, name, kind="TABLE", **facets):
    return dataset("s3://wh", "t", symlinks=link(namespace, name, kind), **facets)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_listed_case(case):
    feed, expected = Feed(case["settings"]), case["expect"]
    sent = feed.input(case["dataset"])
    assert (sent["namespace"], sent["name"]) == (expected["namespace"], expected["name"])
    for name, fields in expected.get("facets", {}).items():
        assert fields.items() <= sent["facets"][name].items()
    assert case["dataset"].get("facets", {}).items() <= sent.get("facets", {}).items()
    assert feed.input(sent) == sent


@pytest.mark.parametrize(
    ("namespace", "name", "expected"),
    [
        ("s3n://b", "/k/", "s3://b/k"),
        ("S3A://b/", "k", "s3://b/k"),
        ("s3://b", "s3a://b/k", "s3://b/k"),
        ("s3", "b/k", "s3://b/k"),
        ("abfs://c@acct.dfs.example", "k", "abfss://c@acct.dfs.example/k"),
        ("wasb://c@acct", "/k", "wasbs://c@acct/k"),
        ("hdfs://nn:8020", "/", "hdfs://nn:8020"),
        ("hdfs://nn", "/a b/Ünï", "hdfs://nn/a b/Ünï"),
        ("dbfs", "/mnt/a", "dbfs:/mnt/a"),
        ("file", "/", "file:/"),
        ("file://", "/tmp/a", "file:/tmp/a"),
        ("file://host", "/tmp/a", "file://host/tmp/a"),
        ("sftp://host:22", "/drop/a.csv", "sftp://host:22/drop/a.csv"),
        ("host:22", "/drop/", "host:22/drop"),
        ("GVFS://any", "c/s/f/", "c.s.f"),
        ("gvfs://fileset", "/c/s", "gvfs://fileset/c/s"),
        ("awsathena://athena.eu.example", "awsdatacatalog.db.t", "awsdatacatalog.db.t"),
        ("arn:aws:s3tables:eu:1:bucket/b", "b.db.t", "b.db.t"),
        ("unity-catalog", "main.db.t", "main.db.t"),
        (GLUE, "table/db/t", "spark_catalog.db.t"),
        ("arn:aws-cn:glue:cn-north-1:1", "table/db/t", "spark_catalog.db.t"),
        (HMS, "`t`", "spark_catalog.default.t"),
        ("spark://thrift:10001", "spark_catalog.db.t", "spark_catalog.db.t"),
        ("spark://databricks:443", "main.db.t", "spark_catalog.main.db.t"),
        ("mssql://sql:1433", "Sales.dbo.T", "spark_catalog.Sales.dbo.T"),
        ("redshift://cluster.eu:5439", "dev.public.t", "spark_catalog.dev.public.t"),
        ("bigquery", "p.d.t", "bigquery/p.d.t"),
        ("pubsub", "topic:p:t", "pubsub/topic:p:t"),
        ("snowflake://org-acct", "DB.S.T", "snowflake://org-acct/DB.S.T"),
    ],
)
def test_name_from_the_identifier_alone(namespace, name, expected):
    assert named(dataset(namespace, name)) == expected


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (linked(HMS, "db.t", "table"), "hive.db.t"),
        (linked(HMS, "db.t", "LOCATION"), "s3://wh/t"),
        (linked("snowflake://acct", "s3://wh/t"), "s3://wh/t"),
        (linked("aws:glue:eu:1", "db.t"), "hive.db.t"),
        (linked(HMS, "db.t", storage=ICEBERG), "s3://wh/t"),
        (linked(REST, "db.t"), "s3://wh/t"),
        (linked(REST, "t", catalog=facet(framework="iceberg", name="ice")), "ice.t"),
        (linked(REST, "a.b.t", catalog=facet(framework="iceberg", name="ice")), "ice.a:b.t"),
        (linked(HMS, "db.t", catalog=facet(framework="iceberg", name="MAIN")), "MAIN.db.t"),
        (linked("unitycatalog://uc", "main.db.t", catalog=facet(name="other")), "unity.db.t"),
        (dataset("gvfs://fileset", "/c/s/f/t", symlinks=link(HMS, "db.t")), "hive.db.t"),
        (dataset("trino://t:8080", "x.db.t", symlinks=link(HMS, "not.this")), "x.db.t"),
        (dataset(PG, "app.t", catalog=facet(framework="jdbc", name="pg")), "pg.public.t"),
    ],
)
def test_name_from_facets(one, expected):
    mappings = {"spark_catalog": "hive", "main": "unity", "hive": "mapped_twice"}
    assert named(one, catalog_mappings=mappings) == expected


def test_the_first_symlink_that_names_a_table_is_used():
    one = table("db.second")
    one["facets"]["symlinks"]["identifiers"][:0] = [
        {"namespace": "snowflake://acct", "name": "/a/path", "type": "TABLE"},
        {"namespace": HMS, "name": "db.first", "type": "TABLE"},
    ]
    assert named(one) == "spark_catalog.db.first"


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (dataset(PG, "sales.public.t"), "sales_db.public.t"),
        (dataset(PG, "salesforce.t"), "other_db.public.t"),
        (dataset("mysql://my:3306", "shop.shop.t"), "my.shop.t"),
        (table("db.t", storage=ICEBERG), "ice.db.t"),
        (table("db.t"), "hive.db.t"),
        (dataset(HMS, "db.t"), "hive.db.t"),
        (linked("file:/wh", "db.t"), "by_bucket.db.t"),
        (dataset("s3://wh", "t"), "s3://wh/t"),
    ],
)
def test_sources_tell_catalogs_apart(one, expected):
    sources = [
        {"namespace": "s3://wh", "catalog": "by_bucket"},
        {"namespace": PG, "name_prefix": "sales.", "catalog": "sales_db"},
        {"namespace": PG, "catalog": "other_db"},
        {"namespace": "mysql://*", "catalog": "my"},
        {"namespace": HMS, "storage_layer": "Iceberg", "catalog": "ice"},
        {"namespace": HMS, "catalog": "hive"},
    ]
    assert named(one, sources=sources) == expected


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (dataset("s3://b", "raw"), "files.raw.all"),
        (dataset("s3a://b", "/raw/a/b.csv"), "files.raw.all"),
        (dataset("s3://b", "raw/orders/day=1"), "ice.db.orders"),
        (dataset("s3://b", "raw/orders_old"), "files.raw.all"),
        (dataset("s3://b", "rawer"), "s3://b/rawer"),
        (dataset("s3://b", "raw/found/x"), "files.raw.found"),
        (dataset("file", "/data/x"), "files.raw.local"),
        (dataset("s3://b", "raw/t", symlinks=link(HMS, "db.t")), "spark_catalog.db.t"),
        (dataset("s3://b", "raw/orders", symlinks=link(REST, "db.orders")), "ice.db.orders"),
    ],
)
def test_the_longest_location_wins_and_the_config_wins_a_tie(one, expected):
    locations = [
        {"prefix": "s3a://b/raw/", "fileset": "files.raw.all"},
        {"prefix": "s3://b/raw/orders", "table": "ice.db.orders"},
        {"prefix": "file:///data", "fileset": "files.raw.local"},
    ]
    discovered = {"s3://b/raw": "files.raw.tie", "s3://b/raw/found": "files.raw.found"}
    assert named(one, discovered, locations=locations) == expected


def test_only_a_path_in_a_fileset_gets_the_fileset_facets():
    locations = [{"prefix": "s3://b/t", "table": "ice.db.t"}]
    feed = Feed({**LAKE, "locations": locations}, {"s3://b/raw": "files.raw.all"})
    facets = feed.input(dataset("s3://b", "raw/a/b.csv"))["facets"]
    assert facets["fileset-location"]["location"] == "gvfs://fileset/files/raw/all/a/b.csv"
    assert facets["datasetType"]["datasetType"] == "Fileset"
    assert all(each["_producer"] and each["_schemaURL"] for each in facets.values())
    assert feed.input(dataset("s3://b", "t/data")) == dataset("lake", "ice.db.t")


def test_other_datasets_can_be_kept_while_a_hinted_topic_is_still_named():
    sources = [{"namespace": "kafka://known:*", "catalog": "bus"}]
    feed = Feed({**LAKE, "other_datasets": "keep", "sources": sources})
    for one in (dataset("bigquery", "p.d.t"), dataset("kafka://other:9092", "orders")):
        assert feed.input(one) == one
    assert feed.input(dataset("s3://b", "k"))["namespace"] == "lake"
    topic = feed.input(dataset("kafka://known:9092", "orders"))
    assert topic["name"] == "bus.default.orders"
    assert topic["facets"]["datasetType"]["datasetType"] == "TOPIC"


def test_with_the_flag_off_only_gvfs_is_rewritten_even_under_a_table():
    locations = [{"prefix": "s3://b", "fileset": "c.s.other"}]
    feed = Feed({**LAKE, "use_gravitino_identifier": False, "locations": locations})
    assert feed.input(dataset("s3://b", "k")) == dataset("s3://b", "k")
    on_gvfs = dataset("gvfs://fileset", "/c/s/f/t", symlinks=link(HMS, "db.t"))
    assert feed.input(on_gvfs)["name"] == "c.s.f"


@pytest.mark.parametrize(
    ("one", "setting"),
    [
        (dataset("s3://b", "k"), '{prefix: "s3://b/k", table: CATALOG.SCHEMA.NAME} to rewrite.loc'),
        (dataset("s3://b", "k/day=1"), '{prefix: "s3://b/k", '),
        (linked(REST, "db.t"), f'{{namespace: "{REST}", catalog: CATALOG}} to rewrite.sources'),
        (
            dataset(PG, "app.public.t"),
            f'{{namespace: "{PG}", name_prefix: "app.", catalog: CATALOG}}',
        ),
        (dataset("kafka://k:9092", "t"), "rewrite.sources"),
        (dataset("bigquery", "p.d.t"), '{namespace: "bigquery", name_prefix: "p.", '),
        (dataset("kafka://k:9092", "a.b"), "rename.dataset_names"),
    ],
)
def test_an_unresolved_dataset_is_counted_and_its_fix_is_named(one, setting):
    feed = Feed(LAKE)
    feed.input(one)
    feed.input(table("db.resolved"))
    assert feed.edits == {"dataset_rewritten": 2, "dataset_unresolved": 1}
    unresolved, resolved = feed.explain(one, table("db.resolved"))
    assert setting in unresolved.hint
    assert resolved.hint is None


def test_one_path_is_not_named_from_another_events_facets():
    feed = Feed(LAKE)
    assert feed.input(table("db.a", path="t"))["name"] == "spark_catalog.db.a"
    assert feed.input(table("db.b", path="t"))["name"] == "spark_catalog.db.b"
    assert feed.input(dataset("s3://wh", "t"))["name"] == "s3://wh/t"

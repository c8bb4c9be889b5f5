"""Names from what discovery found, with no entry in the config."""

import pickle

import pytest

from gateway.transform.rewrite.known import Known
from tests.support.events import facet
from tests.transform.rewrite.naming import (
    AIRFLOW,
    ICEBERG,
    PG,
    catalog,
    in_iceberg,
    known,
    linked,
    resolved_name,
    rewriter,
)
from tests.transform.rewrite.support import HMS, dataset

REST = "https://rest/iceberg/"
GLUE = "arn:aws:glue:eu-west-1:1"
THRIFT = "thrift://hms:9083", "thrift://hms2:9083"
SESSION = {"catalog": facet(framework="delta", name="spark_catalog")}
FOUND = known(
    catalog(
        "shop",
        "jdbc-postgresql",
        "jdbc:postgresql://pg/shop",
        database="shop",
        tables="public.orders public.Notes public.Twin public.twin public.both Mart.t",
    ),
    catalog("crm", "jdbc-postgresql", "jdbc:postgresql://pg", database="crm", tables="public.both"),
    catalog("my", "jdbc-mysql", "jdbc:mysql://my/ignored", tables="Shop.Items"),
    catalog("doris", "jdbc-doris", "jdbc:mysql://olap:9030"),
    catalog("rocks", "jdbc-starrocks", "jdbc:mysql://rocks:9030"),
    catalog("bus", "kafka", "b1:9092", "PLAINTEXT://b2:9092", tables="default.clicks"),
    catalog("hive", "hive", *THRIFT, tables="db.plain db.leaked db.early old.t"),
    catalog("ice", "lakehouse-iceberg", *THRIFT, tables="db.frozen db.leaked icy.t"),
    catalog("hudi", "lakehouse-hudi", *THRIFT, tables="db.hoodie"),
    catalog("paimon", "lakehouse-paimon", warehouse="s3a://wh/paimon/", tables="db.p"),
    catalog("eu", "lakehouse-iceberg", REST, warehouse="europe", tables="a:b.Carts db.same"),
    catalog("us", "lakehouse-iceberg", REST, warehouse="america", tables="db.same db.only"),
    catalog("glue", "glue", region="eu-west-1", tables="db.g"),
    catalog("delta", "lakehouse-generic"),
    tables={
        "delta.db.located": "s3a://wh/located",
        "ice.db.frozen": "s3://wh/files/frozen",
        "hive.db.plain": "s3://wh/plain",
        "hive.db.one": "s3://wh/shared",
        "hive.db.two": "s3://wh/shared/",
    },
    filesets={"files.raw.all": "s3://wh/files", "files.raw.tie": "s3://wh/located"},
)


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (dataset(PG, "shop.public.orders"), "shop.public.orders"),
        (dataset(PG, "crm.too_new"), "crm.public.too_new"),
        (dataset(PG, "ungoverned.public.orders"), None),
        (dataset("postgres://other", "shop.public.orders"), None),
        (dataset(PG, "crm.s.t", catalog=facet(framework="jdbc", name="shop")), "crm.s.t"),
        (dataset(PG, "third.s.t", catalog=facet(framework="jdbc", name="shop")), None),
        (dataset("mysql://my:3306", "shop.items"), "my.Shop.Items"),
        (dataset("mysql://olap:9030", "db.t"), "doris.db.t"),
        (dataset("starrocks://rocks", "db.t"), "rocks.db.t"),
        (dataset("kafka://b2:9092", "clicks"), "bus.default.clicks"),
        (dataset("b1:9092", "Clicks"), "bus.default.Clicks"),
        (dataset("b1:9092", "a.b"), None),
        (dataset(GLUE, "table/db/g"), "glue.db.g"),
        (linked(GLUE, "table/db/new", **in_iceberg("alias")), "glue.db.new"),
        (dataset("arn:aws:glue:us-east-1:1", "table/db/g"), None),
        (dataset("awsathena://athena.eu-west-1.amazonaws.com", "AwsDataCatalog.db.g"), "glue.db.g"),
        (linked("s3://wh/paimon", "db.p"), "paimon.db.p"),
        (dataset("trino://t", "ICE.db.FROZEN"), "ice.db.frozen"),
        (dataset("trino://t", "memory.db.t"), None),
    ],
)
def test_a_catalog_is_found_by_its_address(one, expected):
    assert resolved_name(one, FOUND) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("public.orders", "shop.public.orders"), ("public.both", None), ("public.too_new", None)],
)
def test_without_its_database_a_table_needs_to_be_listed_once(name, expected):
    assert resolved_name(dataset(PG, name), FOUND, AIRFLOW) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop.PUBLIC.NOTES", "shop.public.Notes"),
        ("shop.Twin", "shop.public.Twin"),
        ("shop.twin", "shop.public.twin"),
        ("shop.TWIN", None),
        ('shop."Orders"', "shop.public.Orders"),
        ("shop.mart.TooNew", "shop.Mart.TooNew"),
    ],
)
def test_letter_case_is_gravitinos(name, expected):
    assert resolved_name(dataset(PG, name), FOUND) == expected


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (dataset(HMS, "db.plain"), "hive.db.plain"),
        (dataset("hive://hms2", "db.frozen"), "ice.db.frozen"),
        (dataset(HMS, "db.hoodie"), "hudi.db.hoodie"),
        (dataset(HMS, "db.leaked"), "ice.db.leaked"),
        (dataset(HMS, "icy.too_new"), "ice.icy.too_new"),
        (dataset(HMS, "db.too_new"), None),
        (linked(HMS, "db.too_new"), "hive.db.too_new"),
        (linked(HMS, "db.too_new", **SESSION), "hive.db.too_new"),
        (linked(HMS, "old.too_new", storage=ICEBERG), "ice.old.too_new"),
        (linked(HMS, "db.early", **in_iceberg("alias")), "ice.db.early"),
        (linked(REST, "a.b.carts"), "eu.a:b.Carts"),
        (linked(REST, "db.same"), None),
        (linked(REST, "db.same", **in_iceberg("america")), "us.db.same"),
        (linked(REST, "db.only", **in_iceberg("eu")), "eu.db.only"),
        (linked("http://unknown", "db.t", **in_iceberg("alias")), None),
        (linked("http://unknown", "db.t", **in_iceberg("ice")), None),
    ],
)
def test_catalogs_on_one_server_are_told_apart(one, expected):
    assert resolved_name(one, FOUND) == expected


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (dataset("s3://wh", "located"), "delta.db.located"),
        (dataset("s3://wh", "files/frozen/data/a.parquet"), "ice.db.frozen"),
        (dataset("s3://wh", "files/frozen_2"), "files.raw.all"),
        (linked("s3://wh", "db.located", "located"), "delta.db.located"),
        (linked(HMS, "other.name", "located", **SESSION), "delta.db.located"),
        (linked("http://unknown", "db.frozen", "files/frozen", **in_iceberg("x")), "ice.db.frozen"),
        (linked(HMS, "db.inner", "located/inner"), "hive.db.inner"),
        (linked(HMS, "db.renamed", "plain"), "hive.db.renamed"),
        (linked("http://unknown", "db.t", "files/t"), None),
        (dataset("s3://wh", "shared/a"), None),
        (linked("s3://wh", "db.two", "shared"), "hive.db.two"),
    ],
)
def test_a_location_names_its_table_and_no_other(one, expected):
    assert resolved_name(one, FOUND, catalog_mappings={"spark_catalog": "hive"}) == expected


@pytest.mark.parametrize(
    ("one", "settings", "expected"),
    [
        (dataset(PG, "shop.orders"), {"sources": [{"namespace": PG, "catalog": "c"}]}, "c"),
        (dataset(PG, "crm.both"), {"sources": [{"namespace": PG, "catalog": "shop"}]}, "crm"),
        (linked(HMS, "db.t", "located"), {"sources": [{"namespace": HMS, "catalog": "c"}]}, "c"),
        (linked(HMS, "db.frozen", **in_iceberg("x")), {"catalog_mappings": "x:c"}, "c"),
        *(
            (one, {"locations": [{"prefix": "s3://wh/plain", "table": "c.s.t"}]}, "c")
            for one in (dataset("s3://wh", "plain"), linked(HMS, "db.plain", "plain"))
        ),
    ],
)
def test_the_config_wins_unless_it_would_merge_two_databases(one, settings, expected):
    assert resolved_name(one, FOUND, **settings).partition(".")[0] == expected


@pytest.mark.parametrize(
    "one",
    [linked(HMS, "db.t"), dataset("spark://thrift", "db.t"), dataset("lake", "hive.db.t")],
)
def test_the_session_catalog_holds_unless_gravitino_has_no_such_catalog(one):
    settings = {"catalog_mappings": {"spark_catalog": "hive"}}
    assert resolved_name(one, FOUND, **settings) == "hive.db.t"
    assert resolved_name(one, Known(), **settings) == "hive.db.t"
    assert resolved_name(one, known(), **settings) is None
    assert rewriter(known(), **settings).decide(one).identifier == ("lake", "hive.db.t")


def test_another_process_builds_an_index_only_once():
    original = rewriter(FOUND)
    first, second = (pickle.loads(pickle.dumps(original)) for _ in range(2))
    assert first is second is not original
    assert first.decide(dataset("s3://wh", "located")).identifier == ("lake", "delta.db.located")

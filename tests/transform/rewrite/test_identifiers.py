"""How names and namespaces are read, store by store."""

import subprocess
import sys

import pytest

from tests.support.events import facet
from tests.transform.rewrite.naming import (
    AIRFLOW,
    FLINK,
    PG,
    SPARK,
    in_iceberg,
    linked,
    resolved_name,
    rewriter,
)
from tests.transform.rewrite.support import HMS, dataset

MS, MY, ORA = "sqlserver://ms:1433", "mysql://my:3306", "oracle://ora:1521"
REST = "https://rest/iceberg"
DESCRIPTOR = (
    "oracle:thin:@(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=a)(PORT=1522))"
    "(ADDRESS=(PROTOCOL=TCP)(HOST=ORA))(CONNECT_DATA=(SERVICE_NAME=orcl)))"
)


def source(namespace, catalog="c", **more):
    return {"namespace": namespace, "catalog": catalog, **more}


@pytest.mark.parametrize(
    ("producer", "namespace", "name", "expected"),
    [
        (SPARK, PG, 'shop."a ""b"""', 'c.public.a "b"'),
        (SPARK, PG, 'my-db."2026".t', "c.2026.t"),
        (SPARK, PG, 'shop.2026."t"', "c.2026.t"),
        (SPARK, PG, 'shop."select * from t"', "c.public.select * from t"),
        (SPARK, PG, 'shop."Größe"', "c.public.Größe"),
        (SPARK, PG, 'shop."a.b".t', None),
        (SPARK, PG, 'shop."a/b"', None),
        (SPARK, PG, 'shop."open', None),
        (SPARK, PG, "shop.orders o", None),
        (SPARK, PG, 'shop."orders" o', None),
        (SPARK, PG, "shop.(values (1)) t", None),
        (SPARK, PG, "shop.public.orders.v2", None),
        (SPARK, PG, "public.orders", "c.public.orders"),
        (SPARK, PG, "shop.", None),
        (FLINK, PG, "shop.orders", "c.public.orders"),
        (AIRFLOW, PG, "shop.orders", "c.shop.orders"),
        (AIRFLOW, PG, "orders", "c.public.orders"),
        (AIRFLOW, PG, "(SELECT 1) t", None),
        (AIRFLOW, PG, "shop.select a from b", None),
        (SPARK, f"{PG}?database=shop", "billing.orders", "c.billing.orders"),
        (AIRFLOW, MS, "shop.dbo.Order Lines (old)", "c.dbo.Order Lines (old)"),
        (SPARK, MS, "shop.[a]]b]", "c.dbo.a]b"),
        (SPARK, MS, "shop.crm..t", "c.dbo.t"),
        (SPARK, f"{MS};databaseName=shop", "sales.t", "c.sales.t"),
        (SPARK, MY, "shop.crm.`t`", "c.crm.t"),
        (AIRFLOW, MY, "shop.orders.v2", None),
        (AIRFLOW, MY, "orders", None),
        (SPARK, ORA, "orcl.HR.EMP", "c.HR.EMP"),
        (SPARK, ORA, "orcl.EMP", None),
        (SPARK, DESCRIPTOR, "HR.EMP", "c.HR.EMP"),
        (AIRFLOW, "bigquery", "`my-project.d.t`", "c.d.t"),
        (AIRFLOW, "cassandra://h", "keys.t", "c.keys.t"),
        (AIRFLOW, "mysql", "shop.t", "c.shop.t"),
        (AIRFLOW, "other_lake", "c.s.t", None),
        (AIRFLOW, "trino://t:8080", "a.s.t", "a.s.t"),
        (AIRFLOW, HMS, "`Sales`.`Orders`", "c.sales.orders"),
    ],
)
def test_the_parts_of_a_name(producer, namespace, name, expected):
    assert (
        resolved_name(dataset(namespace, name), None, producer, sources=[source("*")]) == expected
    )


@pytest.mark.parametrize(
    ("glob", "namespace", "matches"),
    [
        (PG, "jdbc:postgresql://me:pw@PG/shop?ssl=true", True),
        (PG, "postgres://pg:None", True),
        (PG, "postgres://pg:5433", False),
        (PG, "postgres://pg2", False),
        (PG, "redshift://pg:5432", False),
        ("jdbc:postgresql://PG", PG, True),
        ("postgres://a,pg", PG, True),
        ("postgresql://*", "postgres://pg:6432", True),
        ("postgres://pg?:5432", "postgresql://pg1", True),
        ("postgres://pg/shop", PG, True),
        ("postgres://pg/crm", PG, False),
        ("postgres://[::1]:5432", "postgres://[::1]", True),
        ("*pg*?ssl=true", f"{PG}?ssl=true", True),
        (MS, "mssql://MS", True),
        (MS, "jdbc:sqlserver://ms;encrypt=true", True),
        (MS, "sqlserver://ms/second_instance", False),
        (MY, "jdbc:mysql:loadbalance://a,my/shop", True),
        (MY, "mariadb://my", True),
        ("mysql://*", "mariadb://my", False),
        (ORA, DESCRIPTOR, True),
        ("oracle://a:1522", DESCRIPTOR, True),
        ("oracle://a", DESCRIPTOR, False),
        (ORA, "jdbc:oracle:thin:@ora:1521:orcl", True),
        (ORA, "jdbc:oracle:thin:@//ora/orcl", True),
        ("thrift://hms", HMS, True),
        ("arn:aws:glue:eu-west-1:1", "aws:glue:eu-west-1:1/", True),
        ("Snap*", "SnapLogic", True),
    ],
)
def test_one_server_in_another_spelling(glob, namespace, matches):
    name = resolved_name(dataset(namespace, "shop.shop.t"), sources=[source(glob)])
    assert name == ("c.shop.t" if matches else None)


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("kafka://B1", "c.default.Clicks"),
        ("b2:9093, b1:9092", "c.default.Clicks"),
        ("SASL_SSL://b2:9092,SASL_SSL://b1:9092", "c.default.Clicks"),
        ("b1:5432", None),
    ],
)
def test_brokers_in_another_spelling(namespace, expected):
    sources = [source("kafka://b1:*")]
    assert resolved_name(dataset(namespace, "Clicks"), sources=sources) == expected


def test_a_database_in_the_namespace_chooses_the_entry():
    by_prefix = [source(PG, "shop", name_prefix="shop."), source(PG, "crm", name_prefix="crm.")]
    by_path = [source(PG, "shop"), source(f"{PG}/crm", "crm")]
    for sources in (by_prefix, by_path):
        assert resolved_name(dataset(f"{PG}/crm", "shop.t"), sources=sources) == "crm.shop.t"


def test_a_source_sets_letter_case_and_then_takes_its_prefix_in_any():
    sources = [source(ORA, case="upper", name_prefix="ORCL.")]
    assert resolved_name(dataset(ORA, 'orcl.hr."emp"'), sources=sources) == "c.HR.EMP"


def test_a_source_names_one_of_trinos_catalogs():
    sources = [source("trino://*", name_prefix="iceberg.")]
    assert resolved_name(dataset("trino://t", "iceberg.s.t"), sources=sources) == "c.s.t"


def test_a_mapped_jdbc_alias_wins_over_a_source():
    one = dataset(PG, "shop.s.t", catalog=facet(framework="jdbc", name="pg"))
    assert resolved_name(one, sources=[source(PG)], catalog_mappings={"pg": "m"}) == "m.s.t"


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (linked(REST, "a.b.c.T", **in_iceberg("ice")), "ice.a|b|c.T"),
        (linked(REST, "a.b.t.tag_v1", **in_iceberg("ice")), "ice.a|b.t"),
        (linked(REST, "a.t.snapshot_id_12", **in_iceberg("ice")), "ice.a.t"),
        (linked(REST, "a.b.tag_cloud", "a/b/tag_cloud", **in_iceberg("ice")), "ice.a|b.tag_cloud"),
        (linked(REST, "a.branch_offices", **in_iceberg("ice")), "ice.a.branch_offices"),
        (linked(REST, "a.`t.v2`", **in_iceberg("ice")), None),
        (linked(REST, "t", **in_iceberg("ice")), None),
        (linked(HMS, "Sales.Orders"), "spark_catalog.sales.orders"),
        (linked(HMS, "a.b.t"), None),
        (linked(PG, "shop.public.t"), None),
        (linked("unitycatalog://uc", "Main.Sales.T"), "main.sales.t"),
        (dataset("databricks://ws", "`main`.`my-db`.t"), "main.my-db.t"),
        (dataset("trino://t", "db.t"), None),
        (dataset("gvfs://fileset", "/c/s/f.v2/a"), None),
        (dataset("s3://wh", "nested"), "ice.a|b.u"),
    ],
)
def test_names_in_lakehouse_catalogs(one, expected):
    locations = [{"prefix": "s3://wh/nested", "table": "ice.a.b.u"}]
    assert resolved_name(one, schema_separator="|", locations=locations) == expected


def test_all_spellings_of_a_database_get_one_suggestion_without_its_password():
    spellings = [(PG, "shop.t"), ("jdbc:postgresql://me:pw@PG/shop?password=pw", "s.t")]
    (only,) = {
        rewriter().decide(dataset(*each), {"producer": SPARK}).suggestion for each in spellings
    }
    assert (only.kind, only.namespace, only.name_prefix) == ("source", PG, "shop.")


@pytest.mark.parametrize("start", ["kafka://", "postgres://h?", "oracle:(", "a:1,", "aws:glue:"])
@pytest.mark.parametrize("filler", ["a", "(", '" ', ","])
def test_a_huge_identifier_is_read_in_linear_time(start, filler):
    huge = filler * 100_000
    assert resolved_name(dataset(start + huge, f"a.b.c.d.{huge}")) is None


def test_plain_names_do_not_load_the_sql_parser():
    script = (
        "import sys; from tests.transform.rewrite.naming import *;"
        "rewriter().decide(dataset(PG, 'shop.public.t')); sys.exit('sqlglot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

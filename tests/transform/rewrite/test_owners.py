"""Tables of different stores that an engine, a mapping or an entry would give one name."""

import pytest

from gateway.events.footprint import footprint_of
from gateway.events.relations import EventHead
from gateway.transform.rewrite.learned import MOST_SIGHTINGS
from tests.support.events import facet, recorded, run_event
from tests.transform.rewrite.naming import AIRFLOW, ICEBERG, PG, catalog, known
from tests.transform.rewrite.sending import Accepted, with_suggestions
from tests.transform.rewrite.support import (
    HMS,
    column_lineage,
    dataset,
    link,
    reference,
    sources_of,
)

DEV = "hive://dev:9083"
REST = "https://rest/api"
ORDERS = "spark_catalog.sales.orders"


def hive(metastore, bucket, **facets):
    return dataset(f"s3://{bucket}", "orders", symlinks=link(metastore, "sales.orders"), **facets)


def iceberg(namespace, root, warehouse="", **properties):
    named = facet(framework="iceberg", name="ice", warehouseUri=warehouse, **properties)
    symlinks = link(namespace, "sales.orders")
    return dataset("s3://lake", f"{root}/orders", symlinks=symlinks, catalog=named, storage=ICEBERG)


def jdbc(server, database):
    return dataset(server, f"{database}.public.t", catalog=facet(framework="jdbc", name="pg"))


def in_namespace(namespace, one):
    return run_event(inputs=[], outputs=[one]) | {"job": {"namespace": namespace, "name": "j"}}


def entry(namespace, name, **more):
    return {"namespace": namespace, "catalog": name, **more}


PROD_TABLE, DEV_TABLE = hive(HMS, "prod"), hive(DEV, "dev")
DEV_NAME = f"{DEV}/sales.orders"
MYSQL = dataset("mysql://my", "sales.orders")
CONNECTOR = {"catalogProperties": {"gravitino.metalake": "lake"}}
NAMESAKES = {
    "two metastores": (PROD_TABLE, DEV_TABLE, {}, ORDERS, DEV_NAME),
    "a metastore and MySQL": (PROD_TABLE, MYSQL, {}, ORDERS, "mysql://my:3306/sales.orders"),
    "MySQL and a metastore": (MYSQL, DEV_TABLE, {}, ORDERS, DEV_NAME),
    "MySQL and an engine": (
        MYSQL,
        dataset("spark://thrift", "sales.orders"),
        {},
        ORDERS,
        "spark://thrift/sales.orders",
    ),
    "two warehouses": (
        iceberg("s3://lake/a", "a"),
        iceberg("s3://lake/b", "b"),
        {},
        "ice.sales.orders",
        "s3://lake/b/orders",
    ),
    "two warehouses of one REST server": (
        iceberg(REST, "a", "prod"),
        iceberg(REST, "b", "dev"),
        {},
        "ice.sales.orders",
        f"{REST}/dev/sales.orders",
    ),
    "a mapping": (
        iceberg(HMS, "a"),
        iceberg(DEV, "b"),
        {"catalog_mappings": "ice:frozen"},
        "frozen.sales.orders",
        DEV_NAME,
    ),
    "two Gravitinos with one metalake name": (
        iceberg(HMS, "a", **CONNECTOR),
        iceberg(DEV, "b", **CONNECTOR),
        {},
        "ice.sales.orders",
        DEV_NAME,
    ),
    "two databases": (jdbc(PG, "shop"), jdbc(PG, "dev"), {}, "pg.public.t", f"{PG}/dev.public.t"),
    "an entry for a whole server": (
        dataset(PG, "shop.public.t"),
        dataset(PG, "crm.public.t"),
        {"sources": [entry(PG, "pg")]},
        "pg.public.t",
        f"{PG}/crm.public.t",
    ),
    "an entry for any server": (
        MYSQL,
        dataset("mysql://dev", "sales.orders"),
        {"sources": [entry("mysql://*", "my")]},
        "my.sales.orders",
        "mysql://dev:3306/sales.orders",
    ),
    "an entry for any broker": (
        dataset("kafka://a", "clicks"),
        dataset("kafka://b", "clicks"),
        {"sources": [entry("kafka://*", "bus")]},
        "bus.default.clicks",
        "kafka://b:9092/clicks",
    ),
    "databases in namespaces": (
        dataset("mysql://my/shop", "orders"),
        dataset("mysql://my/crm", "orders"),
        {},
        "spark_catalog.orders",
        "mysql://my:3306/crm.orders",
    ),
    "two Trinos": (
        dataset("trino://a:8080", "hive.s.t"),
        dataset("trino://b:8080", "hive.s.t"),
        {},
        "hive.s.t",
        "trino://b:8080/hive.s.t",
    ),
}


@pytest.mark.parametrize(
    ("first", "second", "rewrite", "name", "apart"), NAMESAKES.values(), ids=NAMESAKES
)
def test_a_name_stays_with_the_first_store(first, second, rewrite, name, apart):
    accepted = Accepted(first, second, first, second)
    assert accepted.names(**rewrite) == [name, apart] * 2
    refused = accepted.explained(**rewrite)[1]
    assert (refused.name, refused.resolved) == (apart, False)
    mended = accepted.explained(**with_suggestions(rewrite, accepted.explained(**rewrite)))
    assert all(each.resolved for each in mended)
    assert mended[0].name != mended[1].name

    sources = [reference(first), reference(second)]
    output = dataset("lake", "c.s.out", columnLineage=column_lineage(id=sources))
    together = Accepted(run_event(inputs=[first, second], outputs=[output]))
    assert together.names(**rewrite) == [name, apart, "c.s.out"]
    assert sources_of(together.sent(**rewrite)[0]["outputs"][0], "id") == [name, apart]


ONE_TABLE = {
    "by its path too": [PROD_TABLE, dataset("s3a://prod", "/orders/day=1")],
    "through another host, at its path": [PROD_TABLE, hive("hive://hms2:9083", "prod")],
    "through a list of hosts": [
        dataset("hive://a,b", "sales.orders"),
        dataset("thrift://B:9083", "sales.orders"),
        dataset("hive://a", "sales.orders"),
    ],
    "by its warehouse": [PROD_TABLE, hive("s3://prod", "prod")],
    "moved": [PROD_TABLE, *(hive(HMS, f"moved{n}") for n in range(12)), PROD_TABLE],
    "through engines": [
        dataset("trino://t:8080", ORDERS),
        PROD_TABLE,
        dataset("spark://thrift:10000", "sales.orders"),
        dataset("hive://server:10000", "sales.orders"),
        dataset(HMS, "sales.orders"),
    ],
}


@pytest.mark.parametrize("seen", ONE_TABLE.values(), ids=ONE_TABLE)
def test_one_table_stays_one_dataset(seen):
    assert Accepted(*seen, DEV_TABLE).names() == [ORDERS] * len(seen) + [DEV_NAME]


def test_a_glob_that_starts_with_a_host_says_which_hosts_are_one_server():
    brokers = Accepted(dataset("kafka://broker-1", "t"), dataset("kafka://broker-2", "t"))
    assert set(brokers.names(sources=[entry("kafka://broker-*", "bus")])) == {"bus.default.t"}


def test_a_table_without_a_namesake_keeps_its_name_and_a_bare_path_follows_its_table():
    other = dataset(DEV, "sales.other")
    accepted = Accepted(PROD_TABLE, DEV_TABLE, other, dataset("s3://dev", "orders/part"))
    assert accepted.names() == [ORDERS, DEV_NAME, "spark_catalog.sales.other", DEV_NAME]


def renamed(namespace, root, old, new):
    change = facet(
        lifecycleStateChange="RENAME",
        previousIdentifier={"namespace": "s3://lake", "name": f"{root}/{old}"},
    )
    symlinks = link(namespace, f"sales.{new}")
    return dataset("s3://lake", f"{root}/{new}", symlinks=symlinks, lifecycleStateChange=change)


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (renamed(DEV, "dev", "orders", "old"), (DEV_NAME, "spark_catalog.sales.old")),
        (renamed(DEV, "dev", "new", "orders"), ("spark_catalog.sales.new", DEV_NAME)),
        (
            renamed("s3://lake/b", "b", "new", "orders"),
            ("spark_catalog.sales.new", "s3://lake/b/orders"),
        ),
    ],
)
def test_a_rename_in_another_store_does_not_speak_of_the_owners_table(one, expected):
    (sent,) = Accepted(PROD_TABLE, one).sent()[-1]["outputs"]
    previous = sent["facets"]["lifecycleStateChange"]["previousIdentifier"]
    assert (previous["name"], sent["name"]) == expected


@pytest.mark.parametrize(
    ("found", "rewrite"),
    [
        (None, {"locations": [{"prefix": "s3://lake/a/orders", "table": "ice.sales.orders"}]}),
        (
            known(
                catalog("ice", "lakehouse-generic"),
                tables={"ice.sales.orders": "s3a://lake/a/orders"},
            ),
            {},
        ),
    ],
)
def test_a_table_whose_path_is_known_is_at_no_other(found, rewrite):
    accepted = Accepted(iceberg(DEV, "b"), iceberg(HMS, "a"), dataset("s3://lake", "a/orders"))
    assert accepted.names(found, **rewrite) == [DEV_NAME, "ice.sales.orders", "ice.sales.orders"]


def test_a_table_that_is_only_referred_to_owns_and_is_refused_too():
    def reading(one):
        return dataset("lake", "c.s.out", columnLineage=column_lineage(id=[reference(one)]))

    other = dataset("mysql://dev", "sales.orders")
    sent = Accepted(reading(MYSQL), other, reading(other)).sent()
    assert sources_of(sent[0]["outputs"][0], "id") == [ORDERS]
    assert sources_of(sent[2]["outputs"][0], "id") == [sent[1]["outputs"][0]["name"]] != [ORDERS]


def test_the_hint_covers_both_cases_and_each_cure_works():
    alias = "postgres://alias:5432"
    accepted = Accepted(jdbc(PG, "shop"), jdbc(alias, "shop"))
    assert accepted.explained()[1].hint == (
        f"pg.public.t belongs to {PG}/shop, which was sent first; if this is another catalog, add "
        f'{{namespace: "{alias}", name_prefix: "shop.", catalog: CATALOG}} to rewrite.sources; if '
        "it is the same server under another host name, add that entry with catalog: pg, and "
        f'{{namespace: "{PG}", name_prefix: "shop.", catalog: pg}} too'
    )
    both = [entry(each, "pg", name_prefix="shop.") for each in (alias, PG)]
    assert accepted.names(sources=both) == ["pg.public.t"] * 2


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([entry(DEV, "dev")], ["dev.sales.orders", ORDERS]),
        ([entry(HMS, "spark_catalog")], [DEV_NAME, ORDERS]),
        ([entry("hive://*", "h"), entry(HMS, "h")], [DEV_NAME, "h.sales.orders"]),
    ],
)
def test_the_config_gives_a_name_to_another_store(sources, expected):
    assert Accepted(DEV_TABLE, PROD_TABLE).names(sources=sources) == expected


@pytest.mark.parametrize(("server", "may_be_alias"), [(PG, False), ("postgres://other", True)])
def test_a_hint_offers_no_merge_of_two_databases_and_quotes_no_password(server, may_be_alias):
    sources = [entry("jdbc:postgresql://me:secret@pg/shop?password=secret", "pg")]
    (naming,) = Accepted(jdbc(server, "dev")).explained(sources=sources)
    assert naming.hint.startswith(f"rewrite.sources has the catalog pg at {PG}/shop; ")
    assert ("another host name" in naming.hint) == may_be_alias


@pytest.mark.parametrize(("root", "is_its"), [("a/sales.db", True), ("a/dev/sales.db", False)])
def test_a_warehouses_entry_covers_a_metastores_table_only_at_its_own_path(root, is_its):
    names = Accepted(iceberg(HMS, root)).names(sources=[entry("s3://lake/a", "ice")])
    assert names == ["ice.sales.orders" if is_its else f"{HMS}/sales.orders"]


def test_an_entry_for_one_database_keeps_the_others_out_of_its_catalog():
    accepted = Accepted(jdbc(PG, "dev"), dataset(PG, "crm.public.t"), jdbc(PG, "shop"))
    sources = [entry(PG, "pg"), entry(PG, "pg", name_prefix="shop.")]
    expected = [f"{PG}/dev.public.t", f"{PG}/crm.public.t", "pg.public.t"]
    assert accepted.names(sources=sources) == expected


@pytest.mark.parametrize(
    "target",
    [
        {"filter": {"exclude": {"job_namespaces": ["dev*"]}}},
        {"filter": {"include": {"key_names": ["key"]}}},
        {"datasets": {"exclude": ["s3://dev/*"]}},
    ],
)
def test_a_table_that_a_target_never_gets_owns_nothing_there(target):
    accepted = Accepted()
    accepted.add(in_namespace("dev-spark", DEV_TABLE), key="other")
    accepted.add(PROD_TABLE)
    assert accepted.names(None, target) == [ORDERS]
    assert accepted.names() == [ORDERS, f"{HMS}/sales.orders"]


def test_a_table_that_a_target_gets_only_by_its_path_is_an_owner_there():
    accepted = Accepted(in_namespace("dev", DEV_TABLE), dataset("s3://dev", "orders"), PROD_TABLE)
    target = {"filter": {"exclude": {"job_namespaces": ["dev"]}}}
    assert accepted.names(None, target) == [ORDERS, f"{HMS}/sales.orders"]


def test_a_table_that_is_omitted_as_unresolved_owns_nothing():
    target = {"type": "gravitino", "unresolved_datasets": "omit"}
    assert Accepted(MYSQL, PROD_TABLE).names(None, target) == [ORDERS]


def test_a_table_that_many_namespaces_send_counts_for_every_target():
    accepted = Accepted(*(in_namespace(f"dev-{n}", DEV_TABLE) for n in range(40)))
    accepted.add(in_namespace("wanted", DEV_TABLE), in_namespace("wanted", PROD_TABLE))
    target = {"filter": {"include": {"job_namespaces": ["wanted"]}}}
    assert accepted.names(None, target) == [ORDERS, f"{HMS}/sales.orders"]
    assert len(accepted.memory.sightings("salesorders")) < 20


def test_a_later_event_can_show_that_two_hosts_are_one_but_changes_no_earlier_name():
    a, b, both = (dataset(f"hive://{hosts}", "sales.orders") for hosts in ("a", "b", "a,b"))
    accepted = Accepted(a, b, both, b)
    assert accepted.names() == [ORDERS, "hive://b:9083/sales.orders", ORDERS, ORDERS]
    head = EventHead(0, "j", None, None, "key", None, footprint_of(accepted.events[1][0]))
    ordered_by = {name for name, _ in accepted.pipeline().order.relations(head, "a").parts[1]}
    assert ordered_by >= {f"lake {name}" for name in accepted.names()}


def test_past_the_limit_of_namesakes_a_table_keeps_its_store_in_its_name():
    many = [jdbc(PG, f"db{n}") for n in range(MOST_SIGHTINGS)]
    late = [dataset(f"trino://{host}:1", "x.public.t") for host in "ab"]
    assert Accepted(*many, *late).names()[-2:] == [f"trino://{e}:1/x.public.t" for e in "ab"]


GOVERNED = known(
    catalog("ice", "lakehouse-iceberg", warehouse="file:/data/lake/ice", tables="mart.totals"),
    catalog("pg", "jdbc-postgresql", "jdbc:postgresql://pg.example/shop", database="shop"),
    catalog("hive", "hive", "thrift://hms:9083", "thrift://hms2:9083", tables="sales.orders"),
    catalog("served", "lakehouse-iceberg", warehouse="s3://lake/a"),
    catalog("polaris", "lakehouse-iceberg", REST, warehouse="prod"),
)


@pytest.mark.parametrize("rewrite", [{}, {"catalog_mappings": "ice:ice,pg:pg"}])
def test_a_development_job_gets_none_of_the_names_that_gravitino_has_elsewhere(rewrite):
    explained = Accepted(*recorded("recordings/dev-named-as-prod")).explained(GOVERNED, **rewrite)
    assert {(each.name, each.resolved) for each in explained} == {
        ("postgres://pg.example:5432/shop_dev.public.orders", False),
        ("file:/data/devlake/ice/mart/totals", False),
    }
    assert all("Gravitino has the catalog" in each.hint for each in explained)


@pytest.mark.parametrize(
    ("one", "rewrite", "expected"),
    [
        (DEV_TABLE, {"catalog_mappings": "spark_catalog:hive"}, DEV_NAME),
        (DEV_TABLE, {"sources": [entry("hive://*", "hive")]}, DEV_NAME),
        (DEV_TABLE, {"sources": [entry(DEV, "hive")]}, "hive.sales.orders"),
        (MYSQL, {"catalog_mappings": "spark_catalog:hive"}, "mysql://my:3306/sales.orders"),
        (iceberg(DEV, "b", **CONNECTOR), {}, DEV_NAME),
        (iceberg("s3://lake/a", "a"), {"catalog_mappings": "ice:hive"}, "served.sales.orders"),
        *(
            (iceberg("http://g:9001", root), {"catalog_mappings": "ice:served"}, name)
            for root, name in (
                ("a/sales", "served.sales.orders"),
                ("a/dev", "http://g:9001/sales.orders"),
            )
        ),
        (iceberg(REST, "p", "prod"), {}, "polaris.sales.orders"),
        (
            iceberg(REST, "d", "dev"),
            {"catalog_mappings": "ice:polaris"},
            f"{REST}/dev/sales.orders",
        ),
        (dataset("trino://t", "pg.public.orders"), {}, "pg.public.orders"),
    ],
)
def test_gravitino_says_where_a_catalog_is(one, rewrite, expected):
    (naming,) = Accepted(one).explained(GOVERNED, **rewrite)
    assert (naming.name, naming.resolved) == (expected, "/" not in expected)


def test_the_hosts_that_gravitino_lists_and_one_with_the_same_path_are_one_metastore():
    seen = [dataset(f"hive://{host}", "sales.orders") for host in ("hms", "hms2")]
    accepted = Accepted(*seen, PROD_TABLE, hive("hive://alias", "prod"))
    assert set(accepted.names(GOVERNED, catalog_mappings="spark_catalog:hive")) == {
        "hive.sales.orders"
    }


def test_a_name_without_its_database_joins_only_the_first_database():
    short = run_event(inputs=[], outputs=[dataset(PG, "public.t")], producer=AIRFLOW)
    accepted = Accepted(short, dataset(PG, "shop.public.t"), dataset(PG, "crm.public.t"))
    assert accepted.names(sources=[entry(PG, "pg")])[1:] == ["pg.public.t", f"{PG}/crm.public.t"]

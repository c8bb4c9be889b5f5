"""Tables as the Spark extension reports them: by their place, with the metalake in a facet."""

import pytest

from gateway.events.identifiers import identifier_of, previous_identifier
from tests.support.events import facet, run_event
from tests.transform.rewrite.naming import (
    PG,
    SPARK,
    catalog,
    known,
    linked,
    resolved_name,
    rewriter,
)
from tests.transform.rewrite.support import (
    HMS,
    LAKE,
    Feed,
    column_lineage,
    dataset,
    reference,
    sources_of,
)


def through(name, framework, metalake="lake"):
    properties = {"gravitino.metalake": metalake}
    return {"catalog": facet(name=name, framework=framework, catalogProperties=properties)}


CRATES = linked(HMS, "Cellar.Crates", "cellar.db/crates", **through("barn", "hive"))
PEARS = dataset(PG, "orchard.public.Pears", **through("pg", "jdbc"))
TABLES = [
    (CRATES, "barn.cellar.crates"),
    (PEARS, "pg.public.Pears"),
    (dataset("mysql://db:3306", "shop.till", **through("my", "jdbc")), "my.shop.till"),
    (dataset("mysql://db:3306", "other.shop.till", **through("my", "jdbc")), "my.shop.till"),
    (linked("http://rest/iceberg", "press.Juice", **through("ice", "iceberg")), "ice.press.Juice"),
    (linked("s3://wh", "`eu:north`.vats", **through("ice", "iceberg")), "ice.eu:north.vats"),
    (linked("s3://wh", "eu.north.vats", **through("ice", "iceberg")), "ice.eu:north.vats"),
    (linked("s3://wh", "shop.offers", **through("pai", "paimon")), "pai.shop.offers"),
    (dataset("lake", "glue.shop.offers", **through("glue", "glue")), "glue.shop.offers"),
]
# None of these is about a table that Gravitino itself gave to the job.
SETTINGS = [
    {},
    {"use_gravitino_identifier": False},
    {"catalog_mappings": "spark_catalog:x,barn:x,pg:x,my:x,ice:x,pai:x"},
    {"sources": [{"namespace": "*://*", "catalog": "x"}]},
    {"locations": [{"prefix": "s3://wh", "table": "x.y.z"}]},
    {"found": known(catalog("x", "hive", "thrift://hms:9083", tables="cellar.crates"))},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("table", "expected"), TABLES)
def test_a_table_gets_its_name_in_the_connector(table, expected, settings):
    assert resolved_name(table, **settings) == expected


def test_discovery_gives_the_letter_case_and_the_config_the_separator():
    found = known(catalog("pg", "jdbc-postgresql", tables="public.pears"))
    nested = linked("s3://wh", "eu.north.vats", **through("ice", "iceberg"))
    assert resolved_name(PEARS, found) == "pg.public.pears"
    assert resolved_name(nested, schema_separator="|") == "ice.eu|north.vats"


def test_a_table_of_another_metalake_stays_there_also_when_it_is_sent_again():
    elsewhere = dataset(PG, "orchard.public.pears", **through("pg", "jdbc", metalake="pond"))
    decision = rewriter().decide(elsewhere, {"producer": SPARK})
    assert not decision.resolved
    assert "another metalake, 'pond'" in decision.hint

    sent = Feed(LAKE).input(elsewhere)
    assert identifier_of(sent) == ("pond", "pg.public.pears")
    assert Feed(LAKE).input(sent) == sent


@pytest.mark.parametrize("properties", [None, "lake", ["lake"], {"gravitino.metalake": 1}])
def test_other_catalog_properties_are_no_evidence(properties):
    described = facet(name="barn", framework="hive", catalogProperties=properties)
    assert resolved_name(linked(HMS, "cellar.crates", catalog=described)) == (
        "spark_catalog.cellar.crates"
    )


@pytest.mark.parametrize(
    "table",
    [
        dataset("s3://wh", "cellar.crates", **through("barn", "hive")),
        linked("s3://wh", "press.`v1.2`", **through("ice", "iceberg")),
    ],
)
def test_without_a_usable_name_it_is_unresolved(table):
    assert resolved_name(table) is None


def test_columns_follow_their_tables():
    lineage = column_lineage(id=[reference(CRATES), reference(PEARS)])
    output = dataset("lake", "c.s.out", columnLineage=lineage)

    sent = Feed(LAKE).send(run_event(inputs=[CRATES, PEARS], outputs=[output]))

    assert sources_of(sent["outputs"][0], "id") == ["barn.cellar.crates", "pg.public.Pears"]


@pytest.mark.parametrize(
    ("table", "previous", "expected"),
    [
        (CRATES, ("s3://wh", "cellar.db/draft"), "barn.cellar.draft"),
        (CRATES, ("lake", "barn.cellar.draft"), "barn.cellar.draft"),
        (PEARS, (PG, "orchard.public.draft"), "pg.public.draft"),
    ],
)
def test_a_renamed_table_says_its_old_name(table, previous, expected):
    change = facet(lifecycleStateChange="RENAME", previousIdentifier=dataset(*previous))
    renamed = table | {"facets": table["facets"] | {"lifecycleStateChange": change}}

    (sent,) = Feed(LAKE).send(run_event(inputs=[], outputs=[renamed]))["outputs"]

    assert previous_identifier(sent) == ("lake", expected)

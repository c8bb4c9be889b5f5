"""Names that the rest of the event explains, names as of acceptance, and hints."""

import pytest
from pydantic import ValidationError

from gateway.config.sections.rewrite import Rewrite
from gateway.events.footprint import footprint_of
from tests.discovery.support import path
from tests.support.events import corpus, facet, more_events, recorded, run_event
from tests.targets.adapting import adapted
from tests.transform.rewrite.naming import PG, catalog, known, resolved_name
from tests.transform.rewrite.sending import Accepted, with_suggestions
from tests.transform.rewrite.support import LAKE, column_lineage, dataset, reference, sources_of

STORAGE = "abfss://curated@depot.dfs.core.windows.net"
DISCOVER = {"url": "http://127.0.0.1"}


def events_in(name, folder="names"):
    return recorded(f"{folder}/{name}")


def names_of(name, *arguments, **rewrite):
    """The order and `datasets` go by footprints, which must therefore get the same names."""
    accepted = Accepted(*events_in(name))
    names, pipeline = (
        accepted.names(*arguments, **rewrite),
        accepted.pipeline(*arguments, **rewrite),
    )
    cut = [footprint_of(event) for event, _ in accepted.events]
    assert [e.name for at, body in enumerate(cut) for e in pipeline.explain(body, at)] == names
    return names


def test_trino_without_its_scheme():
    tables = ["trips", "fares", "fares", "daily"]
    assert names_of("trino-without-scheme") == [f"hive.fleet.{each}" for each in tables]
    event = events_in("trino-without-scheme")[0]
    sent, _ = adapted("datahub", event, None, api="openlineage", dataset_urns="connectors")
    assert sent["outputs"][0]["namespace"] == "trino://coordinator.example:8080"
    assert resolved_name(event["outputs"][0]) is None, "from any other producer it is a broker"


PAIMON = known(catalog("found", "lakehouse-paimon", warehouse="s3a://depot/paimon/"))


@pytest.mark.parametrize(
    ("found", "rewrite", "name"),
    [
        (None, {}, "pm"),
        (None, {"catalog_mappings": "pm:mapped"}, "mapped"),
        (None, {"sources": [{"namespace": "s3://depot/paimon", "catalog": "c"}]}, "c"),
        (PAIMON, {}, "found"),
    ],
)
def test_paimon_from_flink(found, rewrite, name):
    expected = [f"{name}.fleet.trips", f"{name}.fleet.trips_wide"]
    assert names_of("paimon-from-flink", found, **rewrite) == expected


def test_a_paimon_table_is_known_by_its_real_path_afterwards():
    bare = dataset("s3://depot", "paimon/fleet.db/trips")
    assert Accepted(*events_in("paimon-from-flink"), bare).names()[-1] == "pm.fleet.trips"


def test_one_hint_joins_snowflakes_spellings():
    accepted = Accepted(*events_in("snowflake-spellings"))
    tables = [each for each in accepted.explained() if "snowflake" in each.old_namespace]
    assert {each.name.split("/")[2] for each in tables} == {"acme-eu1"}
    assert len({each.hint for each in tables}) == 1
    names = accepted.names(**with_suggestions({}, tables))
    assert names[1:5] == ["new0.raw.trips"] * 2 + ["new0.mart.fares"] * 2


def test_a_mount_is_its_storage_before_locations_are_looked_at():
    assert names_of("databricks-mount")[1:3] == [f"{STORAGE}/trips"] * 2
    located = {"locations": [{"prefix": f"{STORAGE}/trips", "table": "c.s.t"}]}
    assert names_of("databricks-mount", **located)[1:3] == ["c.s.t"] * 2
    by_mount = {"locations": [{"prefix": "dbfs:/mnt/curated/trips", "table": "c.s.t"}]}
    assert names_of("databricks-mount", **by_mount)[1] == "c.s.t"


def test_a_mount_holds_for_its_namespaces_later_events_that_lack_the_facet():
    first = events_in("databricks-mount")[0]
    paths = ["/mnt/curated/x", "/mnt/curated2/x", "/databricks-datasets/x"]
    later = run_event(inputs=[dataset("dbfs", each) for each in paths], outputs=[])
    accepted = Accepted(first, later | {"job": first["job"]}, later)
    as_sent = [f"dbfs:{each}" for each in paths]
    assert accepted.names()[2:] == [f"{STORAGE}/x", *as_sent[1:], *as_sent]


@pytest.mark.parametrize(
    ("namespace", "name", "levels", "expected"),
    [
        (PG, "staging.t", {"SCHEMA": "staging", "TABLE": "t"}, "c.staging.t"),
        ("mysql://my", "t", {"DATABASE": "shop", "TABLE": "t"}, "c.shop.t"),
        (PG, "shop.a.b.t", {"DATABASE": "shop", "SCHEMA": "a.b", "TABLE": "t"}, None),
        (PG, "shop.s.t", {"REGION": "eu", "TABLE": "other"}, "c.s.t"),
    ],
)
def test_the_hierarchy_facet_says_which_part_is_which(namespace, name, levels, expected):
    assert names_of("hierarchy") == ["ice.eu:retail.carts"]
    listed = facet(hierarchy=[{"type": kind, "name": each} for kind, each in levels.items()])
    sources = [{"namespace": namespace, "catalog": "c"}]
    assert resolved_name(dataset(namespace, name, hierarchy=listed), sources=sources) == expected


@pytest.mark.parametrize("glob", ["*HOST=db1*", "oracle://db1:1521", "*"])
def test_an_oracle_descriptor_is_no_metalake(glob):
    descriptor = "(DESCRIPTION=(ADDRESS=(HOST=db1)(PORT=1521))(CONNECT_DATA=(SERVICE_NAME=s)))"
    sources = [{"namespace": glob, "catalog": "ora"}]
    assert resolved_name(dataset(descriptor, "HR.STAFF"), sources=sources) == "ora.HR.STAFF"


def test_an_archived_path_is_named_as_the_original_would_be():
    (event,) = events_in("archived-cannot-heal", "recordings")
    (one,) = event["inputs"] + event["outputs"]
    part = one | {"name": f"{one['name']}/day=1"}
    output = dataset("lake", "c.s.out", columnLineage=column_lineage(id=[reference(part)]))
    accepted = Accepted(event | {"inputs": [one], "outputs": [output]})
    assert accepted.explained()[0].suggestion.prefix == one["name"]
    by_hand = accepted.sent(locations=[{"prefix": one["name"], "table": "ice.mart.t"}])
    for (sent,) in (by_hand, accepted.sent(known(tables={"ice.mart.t": one["name"]}))):
        assert [sent["inputs"][0]["name"]] == sources_of(sent["outputs"][0], "id") == ["ice.mart.t"]


def of_run(event_type, inputs=(), outputs=()):
    return run_event("held", 0, event_type=event_type, inputs=[*inputs], outputs=[*outputs])


@pytest.mark.parametrize(
    "target",
    [{"skip_runs": "without_outputs"}, {"carry_datasets": True}],
    ids=["held", "carried"],
)
def test_a_path_keeps_the_table_of_the_time_when_its_event_was_accepted(target):
    start, end = of_run("START", [path("t")]), of_run("COMPLETE", [], [path("out")])
    sent = Accepted(path("t", "db.a"), start, path("t", "db.b"), end).sent(None, target)
    read = [each["name"] for event in sent for each in event["inputs"]]
    assert set(read) == {"spark_catalog.db.a"}


def test_a_path_keeps_its_time_though_its_event_is_filtered_out():
    target = {"carry_datasets": True, "filter": {"exclude": {"event_types": ["START"]}}}
    start, end = of_run("START", [path("t")]), of_run("COMPLETE", [], [path("out")])
    sent = Accepted(path("t", "db.a"), start, path("t", "db.b"), end).sent(None, target)
    assert [each["name"] for each in sent[-1]["inputs"]] == ["spark_catalog.db.a"]


def test_a_held_start_is_filled_with_the_name_that_its_end_gets():
    target = {"skip_runs": "without_outputs", "carry_datasets": True}
    events = of_run("START"), path("t", "db.a"), of_run("COMPLETE", [], [path("t")])
    assert Accepted(*events).names(None, target) == ["spark_catalog.db.a"] * 3


LISTED = known(catalog("hive", "hive", "thrift://hms", tables="sales.orders sales.items"))


@pytest.mark.parametrize(
    ("name", "globs", "cure"),
    [
        ("wh/orders/day=1", [], "if it is the path of hive.sales.orders, add that to"),
        ("wh/orders", ["hive.sales.orders"], "if it is the path of a table in Gravitino, add"),
        ("wh/orders", ["hive.*"], None),
    ],
)
def test_a_hint_names_table_locations_where_that_can_help(name, globs, cure):
    discover = DISCOVER | {"table_locations": globs}
    (naming,) = Accepted(path(name)).explained(LISTED, discover=discover)
    assert naming.hint.startswith(cure or "add {prefix")
    assert ("rewrite.discover" in naming.hint) == bool(cure)
    assert "set rewrite.discover" in Accepted(path(name)).explained()[0].hint


def test_a_hint_says_that_a_target_has_its_own_rewrite():
    accepted = Accepted(path("t"), dataset(PG, "shop.s.t"))
    for target, has_own in (({"rewrite": LAKE}, True), ({}, False)):
        for each in accepted.explained(None, target):
            assert ("of its own" in each.hint) == each.suggestion.is_for_own_block == has_own


@pytest.mark.parametrize(
    "settings",
    [
        {"sources": [{"namespace": PG, "catalog": "CHANGE_ME_1"}]},
        {"locations": [{"prefix": "s3://a/b", "table": "CHANGE_ME_2.SCHEMA.NAME"}]},
        {"locations": [{"prefix": "s3://a/b", "fileset": "CHANGE_ME_2.s.f"}]},
        {"catalog_mappings": "a:CHANGE_ME"},
    ],
)
def test_a_placeholder_is_refused(settings):
    with pytest.raises(ValidationError, match="is a placeholder"):
        Rewrite(**LAKE, **settings)


@pytest.mark.parametrize(
    ("first", "second", "name", "is_hidden"),
    [("keep", "lower", "SHOP.s.t", False), ("lower", "upper", "SHOP.s.t", True)],
)
def test_an_entry_with_another_case_is_called_ineffective_only_if_it_is(
    first, second, name, is_hidden
):
    entry = {"namespace": "snowflake://a", "name_prefix": "shop."}
    sources = [entry | {"catalog": "a", "case": first}, entry | {"catalog": "b", "case": second}]
    assert bool(Rewrite(**LAKE, sources=sources).warnings()) == is_hidden
    assert resolved_name(dataset("snowflake://a", name), sources=sources)[0] == "ba"[is_hidden]


@pytest.mark.parametrize("source", [corpus, more_events])
def test_on_real_events_every_suggestion_applied_leaves_none(source):
    accepted = Accepted(*(each for each in source() if "run" in each and "eventType" in each))
    before = accepted.explained()
    assert any(each.suggestion for each in before)
    assert not [e for e in accepted.explained(**with_suggestions({}, before)) if e.suggestion]

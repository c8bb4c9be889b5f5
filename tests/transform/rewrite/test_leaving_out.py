"""Whole events: what is left out of them, and what is kept apart."""

import pytest

from gateway.config.sections.rewrite import Rewrite
from gateway.transform.rewrite.known import Known
from gateway.transform.rewrite.rewriter import Rewriter
from tests.support.events import facet, run_event
from tests.targets.adapting import adapted
from tests.transform.rewrite.naming import AIRFLOW, PG
from tests.transform.rewrite.support import (
    LAKE,
    Feed,
    column_lineage,
    dataset,
    dataset_event,
    names,
    reference,
    sources_of,
    table,
)

LOCATED = {**LAKE, "locations": [{"prefix": "s3://wh/t", "table": "c.s.t"}]}
WHOLE_SERVER = {**LAKE, "sources": [{"namespace": PG, "catalog": "pg"}]}


def reading(inputs, references, **more):
    output = table("db.out", columnLineage=column_lineage(id=[*map(reference, references)]))
    return run_event(inputs=inputs, outputs=[output], **more)


def omitting(event, **settings):
    return adapted("gravitino", event, LAKE, unresolved_datasets="omit", **settings)


def test_omit_tells_a_guess_from_the_table_that_has_the_same_name():
    guess = dataset("mysql://my", "shop.orders", schema=facet(fields=[{"name": "other"}]))
    unlisted = dataset("mysql://my", "shop.items")
    both = [guess, table("shop.orders")]
    sent, counted = omitting(reading(both, [*both, unlisted]))
    (kept,) = sent["inputs"]
    assert kept["facets"].keys() == {"symlinks"}
    assert sources_of(sent["outputs"][0], "id") == ["spark_catalog.shop.orders"]
    assert counted["unresolved_omitted"] == counted["dataset_unresolved"] == 1


def test_a_rename_rule_can_resolve_a_dataset_or_undo_that():
    rules = [
        {"pattern": r"bigquery/p\.(.*)", "replacement": r"bq.\1"},
        {"pattern": r"spark_catalog\.db\.a", "replacement": "short"},
    ]
    inputs = [dataset("bigquery", "p.d.t"), dataset("bigquery", "q.d.t"), table("db.a")]
    sent, counted = omitting(run_event(inputs=inputs, outputs=[]), rename={"dataset_names": rules})
    assert names(sent["inputs"]) == ["bq.d.t"]
    assert (counted["dataset_unresolved"], counted["unresolved_omitted"]) == (2, 2)
    explained = Feed(LAKE, rename={"dataset_names": rules}).explain(*inputs)
    assert [(each.resolved, bool(each.hint)) for each in explained] == [
        (True, False),
        (False, True),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("pattern", "replacement", "resolved"),
    [(r"(.*)_\d{8}", r"\1", False), (r"spark_catalog\.(.*)_\d{8}", r"my.\1", True)],
)
def test_a_guess_stays_one_until_a_rule_gives_it_another_catalog(pattern, replacement, resolved):
    rename = {"dataset_names": [{"pattern": pattern, "replacement": replacement}]}
    guess = dataset("mysql://my", "shop.orders_20260301")
    sent, counted = omitting(run_event(inputs=[guess], outputs=[]), rename=rename)
    assert names(sent["inputs"]) == (["my.shop.orders"] if resolved else [])
    assert counted["dataset_unresolved"] == (not resolved)
    assert Feed(LAKE, rename=rename).explain(guess)[0].resolved == resolved


@pytest.mark.parametrize(
    ("settings", "located", "one"),
    [
        ({}, {"ice.db.a.b": ("s3://wh/db/t",)}, table("db.t")),
        ({"locations": [{"prefix": "s3://wh/db/t", "table": "c.s.a/b"}]}, {}, table("db.t")),
        (
            {"sources": [{"namespace": "mysql://my", "catalog": "a/b", "case": "lower"}]},
            {},
            dataset("mysql://my", "shop.orders"),
        ),
    ],
)
def test_a_name_with_a_dot_or_slash_in_a_part_is_never_resolved(settings, located, one):
    decision = Rewriter(Rewrite(**LAKE, **settings), Known(table_locations=located)).decide(one)
    assert not decision.resolved
    assert "a dot or a slash" in decision.hint


@pytest.mark.parametrize(
    "path",
    [
        "t/_delta_log",
        "t/_delta_log/00000000000000000010.checkpoint.parquet",
        "unknown/_delta_log/",
        "t/.hoodie/metadata",
        "t/_spark_metadata/0",
        "t/metadata",
        "unknown/metadata/00001-ab.metadata.json",
        "unknown/metadata/snap-1-1-ab.avro",
    ],
)
def test_bookkeeping_is_left_out_and_makes_no_writer(path):
    log, feed = dataset("s3://wh", path), Feed(LOCATED)
    event = reading([log, table("db.a")], [log, table("db.a")])
    event["outputs"].append(log)
    sent = feed.send(event)
    assert names(sent["inputs"]) == sources_of(sent["outputs"][0], "id") == ["spark_catalog.db.a"]
    assert names(sent["outputs"]) == ["spark_catalog.db.out"]
    assert feed.edits == {"bookkeeping_omitted": 2, "dataset_rewritten": 2}
    assert feed.explain(log)[0].excluded
    assert feed.send(dataset_event(log)) is None


@pytest.mark.parametrize("path", ["my_delta_log", "a/_delta_logs", "a/metadata", "metadata/a.json"])
def test_a_path_that_only_resembles_bookkeeping_stays(path):
    assert Feed(LOCATED).input(dataset("s3://wh", path))["name"] == f"s3://wh/{path}"


def test_a_path_that_became_a_table_is_no_longer_a_file():
    feed, as_file = Feed(LOCATED), facet(datasetType="FILE")
    for one in (dataset("s3://wh", "t/a", datasetType=as_file), table("db.a", datasetType=as_file)):
        assert "datasetType" not in feed.input(one)["facets"]
    assert "datasetType" in feed.input(dataset("s3://wh", "u", datasetType=as_file))["facets"]
    assert (
        "datasetType" in feed.input(table("db.a", datasetType=facet(datasetType="VIEW")))["facets"]
    )


@pytest.mark.parametrize(
    ("listed", "short", "expected"),
    [
        (["shop.s.t"], "s.t", "shop.s.t"),
        (["shop.s.t", "crm.s.u"], "t", "shop.s.t"),
        (["shop.s.t", "crm.s.t"], "s.t", "spark_catalog.s.t"),
        (["shop.s.t"], "other.t", "spark_catalog.other.t"),
    ],
)
def test_a_short_reference_follows_the_only_dataset_that_it_can_mean(listed, short, expected):
    sources = [{"namespace": PG, "name_prefix": f"{db}.", "catalog": db} for db in ("shop", "crm")]
    inputs = [dataset(PG, name) for name in listed]
    event = reading(inputs, [dataset("postgresql://pg", short)], producer=AIRFLOW)
    sent = Feed({**LAKE, "sources": sources}).send(event)
    assert sources_of(sent["outputs"][0], "id") == [expected]


def test_an_event_that_comes_again_is_counted_again():
    feed, event = Feed(LAKE), run_event()
    assert feed.send(event) == feed.send(event)
    assert feed.edits == {"dataset_rewritten": 4, "dataset_unresolved": 4}

"""Excluding, trimming and renaming."""

import pytest

from gateway.events.verdicts import Unfit
from tests.support.events import facet, run_event, sample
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

with_and_without_rewrite = pytest.mark.parametrize("rewrite", [None, LAKE])


def reading(inputs, sources):
    output = table("db.out", columnLineage=column_lineage(id=list(map(reference, sources))))
    return run_event(inputs=inputs, outputs=[output])


def rule(pattern, replacement, **more):
    return {"pattern": pattern, "replacement": replacement, **more}


@with_and_without_rewrite
@pytest.mark.parametrize(
    ("glob", "one"),
    [
        ("/tmp/*", dataset("file", "/tmp/x")),
        ("file:/tmp/*", dataset("file", "/tmp/x")),
        ("s3://b/scratch/*", dataset("s3a://b", "/scratch/x")),
        ("*/_temporary/*", dataset("gvfs://fileset", "/c/s/f/_temporary/0")),
        ("postgres://pg/*__dbt_tmp", dataset("postgres://pg", "db.public.t__dbt_tmp")),
    ],
)
def test_an_excluded_dataset_goes_with_its_references(rewrite, glob, one):
    feed, kept = Feed(rewrite, datasets={"exclude": [glob]}), table("db.kept")
    sent = feed.send(reading([one, kept], [one, kept]))
    assert len(sent["inputs"]) == 1
    assert sources_of(sent["outputs"][0], "id") == names(sent["inputs"])
    assert feed.edits["dataset_excluded"] == 1
    assert [each.excluded for each in feed.explain(one, kept)] == [True, False]


def test_a_table_can_be_excluded_by_its_gravitino_name():
    feed = Feed(LAKE, datasets={"exclude": ["spark_catalog.scratch.*"]})
    sent = feed.send(reading([table("scratch.t")], [table("scratch.t")]))
    assert sent["inputs"] == []
    assert sent["outputs"][0]["facets"]["columnLineage"]["fields"] == {}


@with_and_without_rewrite
def test_references_to_files_in_an_excluded_directory_go_too(rewrite):
    inputs = [dataset("s3://b", "tmp"), dataset("s3://b", "tmp/kept")]
    files = [dataset("s3://b", "tmp/1.csv"), dataset("s3://b", "tmp/kept/2.csv")]
    sent = Feed(rewrite, datasets={"exclude": ["*/tmp"]}).send(reading(inputs, files))
    (source,) = sources_of(sent["outputs"][0], "id")
    assert "tmp/kept" in source


def test_a_dataset_event_about_an_excluded_dataset_is_skipped():
    feed = Feed(LAKE, datasets={"exclude": ["tmp"]})
    assert feed.send(dataset_event(dataset("s3://b", "tmp"))) is None
    assert feed.last.skipped == "dataset_excluded"


@with_and_without_rewrite
def test_sample_of_partition_paths(rewrite):
    (event,) = sample("partition-paths")
    file = {**event["inputs"][0], "name": event["inputs"][0]["name"] + "/pears.csv"}
    feed = Feed(rewrite, trim_partitions=True)
    sent = feed.send(reading(event["inputs"], [*event["inputs"], file]))
    expected = ["s3://orchard-raw/raw/pears" if rewrite else "raw/pears"]
    assert names(sent["inputs"]) == sources_of(sent["outputs"][0], "id") == expected
    assert (feed.edits["partitions_trimmed"], feed.edits["dataset_merged"]) == (3, 2)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("t/year=2026/month=3/", "t"),
        ("t/city=São Paulo/part-0001.snappy.parquet", "t"),
        ("t/day=1/000000_0", "t"),
        ("t/day=*/*.json", "t"),
        ("t/2026-03-01", "t"),
        ("t/20260301T0500Z", "t"),
        ("t/2026-03", "t"),
        ("t/2026/03/01/23/part-0", "t"),
        ("t/2026/03/region=eu", "t"),
        ("env=prod/t/day=1", "env=prod/t"),
        ("day=1/hour=2", "day=1"),
        ("t/2026-03-01/orders.csv", None),
        ("t/part-0", None),
        ("t/2026", None),
        ("t/20261301", None),
        ("t/sales_2026-03-01", None),
    ],
)
def test_what_counts_as_a_partition(path, expected):
    one, expected = dataset("s3://b", path), expected or path
    assert Feed(trim_partitions=True).input(one)["name"] == expected
    assert Feed(LAKE, trim_partitions=True).input(one)["name"] == f"s3://b/{expected}"


@with_and_without_rewrite
def test_what_is_no_path_is_not_trimmed(rewrite):
    one = dataset("kafka://k", "orders/v=2")
    assert Feed(rewrite, trim_partitions=True).input(one)["name"].endswith("orders/v=2")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([rule(r"(\w+)_v\d", r"\1")], "orders"),
        ([rule(r"(?P<stem>\w+)_v\d(x)?", r"Ü \g<stem>\2.\0")], "Ü orders.orders_v2"),
        ([rule("orders", "only a part matches")], "orders_v2"),
        ([rule(".*", "first"), rule(".*", "second")], "first"),
        ([rule(".*", "no", namespace="gs://*"), rule(".*", "yes", namespace="s3://*")], "yes"),
    ],
)
def test_the_first_rule_that_matches_the_whole_name_wins(rules, expected):
    feed = Feed(rename={"dataset_names": rules})
    assert feed.input(dataset("s3://b", "orders_v2"))["name"] == expected


def test_datasets_renamed_alike_merge_and_their_references_follow():
    replicas = [dataset(f"postgres://replica-{n}:5432", "db.public.t") for n in (1, 2)]
    feed = Feed(rename={"dataset_namespaces": [rule(r"postgres://replica-\d.*", "postgres://db")]})
    sent = feed.send(reading(replicas, replicas))
    assert sent["inputs"] == [dataset("postgres://db", "db.public.t")]
    sources = sent["outputs"][0]["facets"]["columnLineage"]["fields"]["id"]["inputFields"]
    assert sources == [reference(sent["inputs"][0])]


def test_a_job_and_its_parents_are_renamed_alike():
    event, job = run_event(), {"namespace": "orchard", "name": "press_all"}
    event["run"]["facets"]["parent"] = facet(job=job, root={"job": job})
    rules = {"job_namespaces": [rule("orchard", "farm")], "job_names": [rule("press_(.*)", r"\1")]}
    sent = Feed(rename=rules).send(event)
    parent = sent["run"]["facets"]["parent"]
    assert sent["job"] == {"namespace": "farm", "name": "pears"}
    assert parent["job"] == parent["root"]["job"] == {"namespace": "farm", "name": "all"}
    assert sent["inputs"] == event["inputs"]


def test_a_rule_that_leaves_no_name_makes_a_dead_letter():
    with pytest.raises(Unfit, match="leaves nothing of 'press_pears'"):
        Feed(rename={"job_names": [rule("press_pears(.*)", r"\1")]}).send(run_event())


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    one = dataset("s3://b", "a" * 5000 + "!")
    assert Feed(rename={"dataset_names": [rule("(a+)+", "x")]}).input(one) == one


def test_explain_lists_each_setting_that_changed_the_name():
    rules = {"dataset_names": [rule("s3://b/(.*)", r"c.s.\1")]}
    feed = Feed(LAKE, trim_partitions=True, rename=rules)
    (naming,) = feed.explain(dataset("s3://b", "t/day=1"))
    assert (naming.side, naming.old_namespace, naming.old_name) == ("inputs", "s3://b", "t/day=1")
    assert (naming.namespace, naming.name, naming.hint) == ("lake", "c.s.t", None)
    assert naming.rule == "R9 plain path, trim_partitions, rename"

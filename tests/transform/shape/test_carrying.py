import pytest

from gateway.transform.shape.carrying import MAX_SIDE_BYTES
from tests.support.events import corpus, facet, run_event, sample
from tests.transform.rewrite.support import (
    LAKE,
    Feed,
    column_lineage,
    dataset,
    names,
    reference,
    sources_of,
    table,
)

SOURCE = table("db.source")
RESULT = table("db.result", columnLineage=column_lineage(id=[reference(SOURCE)]))
START = run_event(event_type="START", inputs=[SOURCE], outputs=[RESULT])
BARE = run_event(inputs=[], outputs=[])


@pytest.fixture
def feed():
    started = Feed(LAKE, carry_datasets=True)
    started.send(START)
    return started


def test_sample_without_datasets():
    start, running = map(Feed(carry_datasets=True).send, sample("running-without-datasets"))
    assert running["eventType"] == "RUNNING"
    assert (running["inputs"], running["outputs"]) == (start["inputs"], start["outputs"])


@pytest.mark.parametrize(
    ("kind", "settings", "is_on"),
    [
        ("datahub", {}, True),
        ("marquez", {}, True),
        ("marquez", {"carry_datasets": False}, False),
        ("gravitino", {}, False),
        ("openlineage", {}, False),
    ],
)
def test_it_is_on_where_an_empty_side_would_erase_edges(kind, settings, is_on):
    _, end = Feed(type=kind, **settings).send_all([START, BARE])
    assert bool(end["inputs"]) == bool(end["outputs"]) == is_on


def test_an_output_that_is_named_again_keeps_its_column_lineage_and_gives_it_to_no_other(feed):
    again, other = feed.send(run_event(inputs=[], outputs=[table("db.result"), table("db.b")]))[
        "outputs"
    ]
    assert sources_of(again, "id") == ["spark_catalog.db.source"]
    assert "columnLineage" not in other["facets"]
    assert feed.edits["column_lineage_carried"] == 1


@pytest.mark.parametrize(
    "sides", [{}, {"inputs": [], "outputs": []}, {"inputs": [SOURCE]}, {"outputs": [RESULT]}]
)
def test_column_lineage_resolves_whichever_side_is_carried(feed, sides):
    without_sides = {key: value for key, value in BARE.items() if not key.endswith("puts")}
    sent = feed.send({**without_sides, **sides})
    assert sources_of(sent["outputs"][0], "id") == ["spark_catalog.db.source"]
    assert names(sent["inputs"]) == ["spark_catalog.db.source"]
    assert feed.last.run_state is None


def test_a_side_with_datasets_is_sent_as_it_is_and_is_the_next_to_be_carried(feed):
    other = run_event(inputs=[table("db.other")], outputs=[])
    assert names(feed.send(other)["inputs"]) == ["spark_catalog.db.other"]
    assert names(feed.send(BARE)["inputs"]) == ["spark_catalog.db.other"]
    assert feed.edits["datasets_carried"] == 3


def test_another_run_gets_nothing_and_leaves_no_state(feed):
    other = run_event("other_job", inputs=[], outputs=[])
    assert feed.send(other) == other
    assert feed.last.run_state is None


def test_a_wide_table_is_carried_whole_in_little_space(feed):
    wide = table("db.wide", schema=facet(fields=[{"name": f"column_{n}"} for n in range(2000)]))
    sent = feed.send(run_event(inputs=[SOURCE], outputs=[wide]))
    assert len(feed.last.run_state) < 10_000
    assert feed.send(BARE)["outputs"] == sent["outputs"]


def test_statistics_are_not_repeated(feed):
    feed.send(run_event(outputs=[{**RESULT, "outputFacets": {"outputStatistics": facet(size=9)}}]))
    assert feed.send(BARE)["outputs"][0]["outputFacets"] == {}


def test_carried_datasets_go_through_todays_config_also_in_a_rewind(feed):
    feed.send(BARE, position=9)
    fixed = Feed({**LAKE, "catalog_mappings": "spark_catalog:hive"}, carry_datasets=True)
    fixed.states = feed.states
    assert names(fixed.send(BARE, position=1)["inputs"]) == ["hive.db.source"]


def test_an_event_stopped_for_its_type_is_carried_but_not_one_stopped_for_its_key():
    exclude = {"event_types": ["START"], "key_names": ["stranger"]}
    feed = Feed(carry_datasets=True, filter={"exclude": exclude})
    assert feed.send(START) is None
    assert feed.send(run_event(), key="stranger") is None
    assert feed.send(BARE)["inputs"] == [SOURCE]


def test_a_side_with_only_excluded_datasets_counts_as_empty():
    feed = Feed(LAKE, carry_datasets=True, datasets={"exclude": ["*.scratch.*"]})
    feed.send(START)
    for event in (run_event(outputs=[table("scratch.t")]), BARE):
        assert names(feed.send(event)["outputs"]) == ["spark_catalog.db.result"]


@pytest.mark.parametrize(
    ("huge", "left"),
    [
        ("documentation", {"symlinks", "columnLineage"}),
        ("schema", {"symlinks", "columnLineage"}),
        ("columnLineage", {"symlinks"}),
    ],
)
def test_a_side_too_large_to_remember_gives_up_facets_first(feed, huge, left):
    output = {**RESULT, "facets": {**RESULT["facets"], huge: facet(text="x" * MAX_SIDE_BYTES)}}
    assert huge in feed.send(run_event(outputs=[output]))["outputs"][0]["facets"]
    (carried,) = feed.send(BARE)["outputs"]
    assert (carried["name"], set(carried["facets"])) == ("spark_catalog.db.result", left)
    assert feed.edits["carry_reduced"] == 1


def test_a_side_whose_names_alone_are_too_large_is_not_replaced_by_an_older_one(feed):
    feed.send(run_event(outputs=[dataset("s3://b", "x" * MAX_SIDE_BYTES)]))
    assert feed.send(BARE)["outputs"] == []


def test_no_real_run_loses_a_side_that_it_had():
    feed, had = Feed(LAKE, carry_datasets=True), set()
    for event in corpus():
        sent, run = feed.send(event), event.get("run", {}).get("runId")
        for side in ("inputs", "outputs"):
            if run and event.get(side):
                had.add((run, side))
            assert (run, side) not in had or sent[side]
    assert feed.edits["datasets_carried"]

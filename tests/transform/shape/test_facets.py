import json

import pytest

from gateway.events.verdicts import Unfit
from tests.support.events import facet, run_event
from tests.transform.rewrite.support import LAKE, Feed, column_lineage, reference, table


def event_with(**run_facets):
    source = {**table("db.a"), "inputFacets": {"inputStatistics": facet(rowCount=1)}}
    output = table(
        "db.b",
        schema=facet(fields=[{"name": "id"}]),
        columnLineage=column_lineage(id=[reference(source)]),
    )
    event = run_event(inputs=[source], outputs=[output])
    event["run"]["facets"] = {"processing_engine": facet(name="spark"), **run_facets}
    event["job"]["facets"] = {"sql": facet(query="select 1")}
    return event


def facet_names(event):
    owners = [event["run"], event["job"], *event["inputs"], *event["outputs"]]
    return {
        name for owner in owners for key in ("facets", "inputFacets") for name in owner.get(key, {})
    }


def padding(size):
    return facet(text="x" * size)


def size_sent(event, rewrite=None, **settings):
    feed = Feed(rewrite, **settings)
    feed.send(event)
    return len(feed.last.bodies[0])


SPARK = event_with(spark_properties=facet(), spark_version=facet())
ALL = facet_names(SPARK)


@pytest.mark.parametrize(
    ("config", "left"),
    [
        ({"drop": ["spark*", "sql"]}, ALL - {"spark_properties", "spark_version", "sql"}),
        ({"drop": ["*Statistics", "schema"]}, ALL - {"inputStatistics", "schema"}),
        ({"keep": ["schema", "column*"]}, {"schema", "columnLineage"}),
        ({"drop": ["spark*"], "keep": ["*_version"]}, ALL - {"spark_properties"}),
    ],
)
def test_facets_are_chosen_by_name(config, left):
    assert facet_names(Feed(facets=config).send(SPARK)) == left


def test_a_facet_is_also_dropped_from_the_parents_run():
    parent = facet(run={"runId": "1", "facets": {"sql": facet()}})
    feed = Feed(facets={"drop": ["sql"]})
    assert '"sql"' not in json.dumps(feed.send(event_with(parent=parent)))
    assert feed.edits == {"facet_dropped": 2}


def test_a_dropped_symlink_has_already_named_its_table():
    sent = Feed(LAKE, facets={"drop": ["symlinks"]}).input(table("db.a"))
    assert sent == {"namespace": "lake", "name": "spark_catalog.db.a", "facets": {}}


def test_an_event_of_exactly_the_limit_is_untouched():
    assert Feed(max_event_bytes=size_sent(SPARK)).send(SPARK) == SPARK


@pytest.mark.parametrize(
    ("over", "shed"), [(1, {"plan"}), (9000, {"plan"}), (10_000, {"plan", "properties"})]
)
def test_the_largest_facets_are_shed_and_no_more(over, shed):
    event = event_with(small=padding(1000), plan=padding(9000), properties=padding(5000))
    event["outputs"][0]["facets"]["schema"]["fields"] *= 2000
    limit = size_sent(event) - over
    feed = Feed(max_event_bytes=limit)
    assert facet_names(event) - facet_names(feed.send(event)) == shed
    assert len(feed.last.bodies[0]) <= limit
    assert feed.edits == {"facet_shed": len(shed)}


def test_the_limit_holds_for_what_the_adapter_adds_and_its_edits_count_once():
    event = event_with(plan=padding(1000))
    feed = Feed(max_event_bytes=size_sent(event), env="PROD")
    assert facet_names(feed.send(event)) ^ facet_names(event) == {"plan", "tags"}
    assert feed.edits == {"facet_shed": 1, "tags_added": 1}


def test_what_does_not_fit_with_only_its_lineage_is_unfit():
    event = event_with(plan=padding(1000))
    event["outputs"][0]["facets"]["columnLineage"]["fields"]["id"]["inputFields"] *= 200
    with pytest.raises(Unfit, match=r"\d{5} bytes .* max_event_bytes is 5000"):
        Feed(max_event_bytes=5000).send(event)

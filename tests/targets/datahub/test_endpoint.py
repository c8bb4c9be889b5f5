"""`api: openlineage`: every known cause of a permanent 500 is taken out of the event."""

import pytest

from tests.support.events import corpus, run_event, sample
from tests.targets.adapting import (
    LAKE,
    adapted,
    columns,
    dataset,
    deliver,
    names,
    parent,
    status_unadapted,
    with_facet,
)
from tests.targets.examples import spark_event

TABLE = dataset("hive", "db.t")


@pytest.mark.parametrize(
    ("owner", "name", "content"),
    [
        ("run", "parent", parent(_producer="https://example.com/scheduler")),
        ("run", "parent", {"run": parent()["run"]}),
        ("run", "parent", parent(name=".")),
        ("run", "processing_engine", {"name": "Beam (Flink, 2)"}),
        ("run", "nominalTime", {"nominalStartTime": "soon"}),
        ("run", "spark_properties", {"properties": {"a": {"b": None}}}),
        ("run", "spark_jobDetails", {"jobGroup": 7}),
        ("run", "airflow", {"dag": {"schedule": None}}),
        ("run", "airflow", {"dag": {"tags": ["daily"]}}),
        ("run", "airflow", {"dag": {"tags": "['a(b', '']"}}),
        ("run", "airflow", {"task": {"pool": None}}),
        ("run", "unknownSourceAttribute", {"unknownItems": [{"properties": {"a": None}}]}),
        ("run", "unknownSourceAttribute", {"unknownItems": None}),
        ("run", "tags", {"tags": {"a": "b"}}),
        ("job", "gcp_lineage", {"origin": "composer"}),
        ("job", "ownership", {}),
        ("job", "ownership", {"owners": [None]}),
        ("job", "sourceCodeLocation", {"url": "git@example.com:a b"}),
        ("facets", "symlinks", {}),
        ("facets", "symlinks", {"identifiers": [{"namespace": "a", "name": "b"}]}),
        ("facets", "columnLineage", {}),
        ("facets", "columnLineage", {"fields": {}}),
        ("facets", "columnLineage", {"fields": {"a": {}}}),
        ("facets", "columnLineage", columns(**{"f(a": (TABLE, "a,b")})),
        ("facets", "schema", {"fields": [{"name": "id"}, {"name": "id"}]}),
        ("facets", "schema", {"fields": [{"type": "int"}]}),
        ("facets", "dataSource", {"uri": "s3://my bucket"}),
        ("facets", "lifecycleStateChange", {"lifecycleStateChange": "UPSERT"}),
        ("outputFacets", "icebergCommitReport", {"commitMetrics": []}),
        ("outputFacets", "outputStatistics", {"rowCount": 10**30}),
    ],
)
async def test_a_facet_that_fails_the_event(hub, owner, name, content):
    event = with_facet(owner, name, content)
    assert await status_unadapted(hub, event) == 500
    assert await deliver(hub, event)
    assert [len(side) for side in hub.lineage()[:2]] == [1, 1]


@pytest.mark.parametrize(
    "event",
    [
        *sample("unknown-producer"),
        run_event(producer="https://github.com/OpenLineage/OpenLineage/tree/"),
        run_event(event_type="OTHER"),
        {key: value for key, value in run_event().items() if key != "eventType"},
    ],
)
async def test_an_event_that_fails_as_a_whole(hub, event):
    assert await status_unadapted(hub, event) == 500
    assert await deliver(hub, event)
    assert [len(side) for side in hub.lineage()[:2]] == [1, 1]


def test_mending_keeps_the_rest_of_the_facet():
    dag = {"tags": ["daily"], "schedule": None, "owner": {"name": "cider", "mail": None}}
    document, edits = adapted("datahub", with_facet("run", "airflow", {"dag": dag, "other": None}))
    airflow = document["run"]["facets"]["airflow"]
    assert airflow["dag"] == {"tags": '["daily"]', "owner": {"name": "cider"}}
    assert (airflow["other"], edits) == (None, {"facet_mended": 1})


def test_structs_nested_at_any_depth_are_kept_and_checked():
    def schema(innermost):
        fields = [innermost]
        for _ in range(12):
            fields = [{"name": "inner", "fields": fields}]
        return with_facet("facets", "schema", {"fields": fields})

    assert adapted("datahub", schema({"name": "7"})) == (schema({"name": "7"}), {})
    assert adapted("datahub", schema({"name": 7})) == (schema({"name": "7"}), {"facet_mended": 1})


def test_table_symlinks_go_only_where_they_would_override_the_rewrite():
    event = spark_event()
    location = {"namespace": "s3://mirror", "name": "pears", "type": "LOCATION"}
    event["inputs"][0]["facets"]["symlinks"]["identifiers"].append(location)
    assert adapted("datahub", event)[0]["inputs"] == event["inputs"]
    rewritten, edits = adapted("datahub", event, LAKE)
    assert rewritten["inputs"][0]["facets"]["symlinks"]["identifiers"] == [location]
    assert edits["symlink_removed"] == 1


def test_real_events_keep_their_identifiers_under_the_endpoints_own_rules():
    for event in (each for each in corpus() if "run" in each):
        document, _ = adapted("datahub", event, dataset_urns="endpoint")
        for side in ("inputs", "outputs"):
            assert names(document.get(side) or ()) == names(event.get(side) or ())
        assert names([document["job"]]) == names([event["job"]])
        assert document["producer"] == event["producer"]


async def test_without_carry_datasets_datahub_erases_lineage(hub):
    await deliver(hub, *sample("running-without-datasets"), carry_datasets=False)
    assert not any(hub.lineage())

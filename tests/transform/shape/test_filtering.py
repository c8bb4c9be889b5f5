import pytest

from tests.support.events import run_event, sample
from tests.transform.rewrite.support import Feed, dataset, dataset_event

UNTYPED = {key: value for key, value in run_event().items() if key != "eventType"}
EVENTS = {
    "start": run_event("load", event_type="START"),
    "running": run_event("tmp_load", event_type="RUNNING"),
    "untyped": {**UNTYPED, "producer": "https://example.com/mine"},
    "job": sample("job-event")[0] | {"job": {"namespace": "prod", "name": "load"}},
    "dataset": dataset_event(dataset("orchard", "load")),
}


@pytest.mark.parametrize(
    ("config", "passing"),
    [
        ({}, "start running untyped job dataset"),
        ({"include": {"job_namespaces": ["orch*"]}}, "start running untyped"),
        ({"include": {"job_namespaces": ["ORCH*"]}}, ""),
        ({"include": {"job_names": ["*"]}}, "start running untyped job dataset"),
        ({"include": {"job_names": ["load", "tmp_*"], "job_namespaces": ["prod"]}}, "job"),
        ({"include": {"event_types": ["start", "Other"]}}, "start untyped"),
        ({"include": {"producers": ["*/mine"]}}, "untyped"),
        ({"include": {"key_names": ["airflow"]}}, ""),
        ({"exclude": {"key_names": ["sp?rk"]}}, ""),
        ({"exclude": {"event_types": ["JOB", "data*"]}}, "start running untyped"),
        ({"exclude": {"job_names": ["tmp_*"], "event_types": ["START"]}}, "untyped job dataset"),
        ({"include": {"job_names": ["*load"]}, "exclude": {"job_names": ["tmp*"]}}, "start job"),
    ],
)
def test_which_events_pass(config, passing):
    feed = Feed(filter=config)
    assert [name for name, event in EVENTS.items() if feed.send(event)] == passing.split()


@pytest.mark.parametrize("side", ["include", "exclude"])
@pytest.mark.parametrize(
    ("key", "globs"),
    [
        ("job_names", {"include": "other", "exclude": "press*"}),
        ("event_types", {"include": "START", "exclude": "COMPLETE"}),
    ],
)
def test_a_skip_names_the_list_that_caused_it(side, key, globs):
    feed = Feed(filter={side: {key: [globs[side]]}})
    assert feed.send(run_event()) is None
    assert feed.last.skipped == "filtered"
    assert feed.last.detail.endswith(f"filter.{side}.{key}")


def test_the_filter_sees_names_before_they_are_renamed():
    rename = {"job_names": [{"pattern": ".*", "replacement": "renamed"}]}
    feed = Feed(filter={"include": {"job_names": ["press_pears"]}}, rename=rename)
    assert feed.send(run_event())["job"]["name"] == "renamed"

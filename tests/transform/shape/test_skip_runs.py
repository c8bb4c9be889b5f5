import os

import pytest

from gateway.transform.shape.holding import MAX_HELD_BYTES, MAX_HELD_EVENTS
from tests.support.events import facet, number_of, sample
from tests.transform.rewrite.support import Feed, dataset
from tests.transform.shape.runs import JUICE, PEARS, Run, outline


@pytest.fixture(params=["without_datasets", "without_outputs"])
def feed(request):
    return Feed(skip_runs=request.param)


def test_sample_run_without_any_dataset():
    feed = Feed(skip_runs="without_datasets")
    for event in sample("run-without-any-dataset"):
        assert feed.send(event) is None
        assert feed.last.skipped == "without_datasets"


def test_a_run_that_only_reads_has_datasets_but_no_outputs():
    events = Run().whole(outputs=[])
    assert Feed(skip_runs="without_datasets").send_all(events) == events
    assert Feed(skip_runs="without_outputs").send_all(events) == []


def test_a_run_whose_datasets_come_late_arrives_whole(feed):
    run = Run()
    held = [run.event("START"), run.event("RUNNING", after=1)]
    rest = [run.event("RUNNING", [], [JUICE], after=2), run.event("COMPLETE", after=3)]
    assert feed.send_all(held) == []
    assert feed.send_all(rest) == held + rest
    assert feed.edits == {"held_event_sent": 2}


def test_with_carry_datasets_a_held_start_gets_the_outputs():
    start, end = Run().whole()
    feed = Feed(skip_runs="without_outputs", carry_datasets=True)
    assert feed.send_all([start, end]) == [start | {"outputs": [JUICE]}, end]


def test_datasets_that_come_after_the_end_bring_the_start_and_the_end(feed):
    events = [*Run().whole([], []), Run().event("OTHER", [], [JUICE], after=2)]
    assert feed.send_all(events) == events


@pytest.mark.parametrize("end", ["FAIL", "ABORT"])
def test_a_failure_arrives_whole(feed, end):
    events = Run().whole([], [], end)
    assert feed.send_all(events) == events


def test_an_excluded_dataset_is_none():
    feed = Feed(skip_runs="without_datasets", datasets={"exclude": ["pears", "juice"]})
    assert feed.send_all(Run().whole()) == []


def test_lineage_in_a_job_facet_counts(feed):
    event = Run().event("START")
    event["job"]["facets"] = {"lineage": facet(entries=[JUICE | {"inputs": [PEARS]}])}
    assert feed.send(event) == event


@pytest.mark.parametrize("job_type", ["DAG", "TASK", "APPLICATION"])
def test_what_others_hang_from_is_never_held(feed, job_type):
    start = Run(job_type=job_type).event("START")
    assert feed.send(start) == start


def test_a_parent_and_a_root_of_no_known_type_go_ahead_of_their_first_child(feed):
    dag = Run("dag")
    task = Run("task", parent=dag)
    first, second = (Run(name, parent=task, root=dag) for name in ("a", "b"))
    events = [
        *(dag.event("START"), task.event("START")),
        *(*first.whole(), *second.whole()),
        *(task.event("COMPLETE"), dag.event("COMPLETE")),
    ]
    assert feed.send_all(events) == events
    assert feed.send_all(events, first=1) == events


def test_a_child_after_its_parents_end_brings_the_whole_parent(feed):
    parent = Run("app")
    events = [*parent.whole([], []), *Run(parent=parent).whole()]
    assert feed.send_all(events) == events


def test_a_parent_that_reads_follows_its_child_with_its_next_event():
    parent = Run("app")
    start, end = parent.whole(outputs=[])
    child = Run(parent=parent).whole()
    sent = Feed(skip_runs="without_outputs").send_all([start, *child, end])
    assert sent == [*child, start, end]


def test_a_child_that_is_skipped_does_not_keep_its_parent(feed):
    parent = Run("app")
    start, end = parent.whole([], [])
    assert feed.send_all([start, *Run(parent=parent).whole([], []), end]) == []


@pytest.mark.parametrize(
    ("settings", "job_type", "is_sent"),
    [
        ({}, None, False),
        ({}, "SQL_JOB", True),
        ({"filter": {"include": {"event_types": ["COMPLETE"]}}}, "QUERY", False),
    ],
)
def test_an_end_is_sent_if_its_start_may_have_been(settings, job_type, is_sent):
    feed = Feed(skip_runs="without_datasets", **settings)
    assert bool(feed.send(Run(job_type=job_type).event("COMPLETE"))) == is_sent
    assert feed.edits["run_without_start"] == is_sent


def test_a_replay_under_a_stricter_setting_leaves_no_run_open():
    before, after = Feed(skip_runs="without_datasets"), Feed(skip_runs="without_outputs")
    start, end = Run().whole(outputs=[])
    assert before.send(start) == start
    after.states = before.states
    assert after.send_all([start, end], first=1) == [start, end]


def test_held_events_are_sent_under_the_settings_of_the_day():
    rename = {"dataset_names": [{"pattern": "pears", "replacement": "fruit"}]}
    before, after = (Feed(skip_runs="without_outputs", rename=each) for each in ({}, rename))
    start, end = Run().whole()
    before.send(start)
    after.states = before.states
    assert [each["inputs"][0]["name"] for each in after.send_all([end], first=2)] == ["fruit"] * 2


def test_of_many_like_reports_the_newest_are_held(feed):
    run = Run()
    assert feed.send_all([run.event("START")]) == []
    assert feed.send_all([run.event("RUNNING", after=n) for n in range(1, 100)]) == []
    sent = feed.send_all([run.event("COMPLETE", [], [JUICE], after=100)])
    assert [*map(number_of, sent)] == [0, *range(101 - MAX_HELD_EVENTS, 101)]


def test_a_run_that_is_too_much_to_hold_is_sent():
    feed, run = Feed(skip_runs="without_outputs"), Run()
    events = [run.event("RUNNING", [dataset("s3://b", str(n))]) for n in range(MAX_HELD_EVENTS + 1)]
    large = Run("large").event("START") | {"padding": os.urandom(2 * MAX_HELD_BYTES).hex()}
    assert feed.send_all([*events, large]) == [*events, large]
    assert feed.edits["hold_limit_reached"] == 2


def test_an_event_that_cannot_fit_is_refused_before_it_is_held():
    feed = Feed(skip_runs="without_datasets", max_event_bytes=2000)
    start, end = Run().whole([])
    with pytest.raises(Exception, match="max_event_bytes"):
        feed.send(start | {"padding": "x" * 2000})
    assert outline(feed.send_all([end])) == ["COMPLETE press"]

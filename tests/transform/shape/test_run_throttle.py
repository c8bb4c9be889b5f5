import random

import pytest

from tests.support.events import facet, number_of
from tests.transform.rewrite.support import Feed, column_lineage, dataset, reference
from tests.transform.shape.runs import CIDER, JUICE, PEARS, Run

MINUTE = {"runs_seconds": 60}


def batches(seconds, job="press"):
    return [event for second in seconds for event in Run(job, second).whole()]


def test_one_whole_run_per_job_and_interval():
    feed = Feed(throttle=MINUTE)
    assert feed.send_all(batches(range(0, 180, 10))) == batches([0, 60, 120])
    assert feed.last.skipped == "run_throttled"
    assert feed.send_all(batches([171], "other")) == batches([171], "other")


def test_runs_that_report_only_their_end():
    events = [Run(number=n).event("COMPLETE", [PEARS], [JUICE]) for n in (0, 30, 60)]
    assert Feed(throttle=MINUTE).send_all(events) == events[::2]


@pytest.mark.parametrize(
    "changes",
    [
        {"end": "FAIL"},
        {"end": "ABORT"},
        {"outputs": [CIDER]},
        {"outputs": []},
        {"inputs": [PEARS, CIDER]},
        {"outputs": [JUICE | {"facets": {"schema": facet(fields=[{"name": "added"}])}}]},
        {"outputs": [JUICE | {"facets": {"columnLineage": column_lineage(a=[reference(PEARS)])}}]},
        {"outputs": [JUICE | {"facets": {"lifecycleStateChange": facet(state="DROP")}}]},
    ],
)
def test_a_run_that_fails_or_differs_arrives_whole(changes):
    events = batches([0]) + Run(number=10).whole(**changes)
    assert Feed(throttle=MINUTE).send_all(events) == events


def test_lineage_that_changes_back_is_sent_again():
    events = batches([0]) + Run(number=10).whole(outputs=[CIDER]) + batches([20])
    assert Feed(throttle=MINUTE).send_all(events + batches([30])) == events


def test_datasets_are_compared_as_the_target_gets_them():
    runs = [Run(number=n).whole([dataset("s3://b", f"t/hour={n}")]) for n in (0, 1)]
    assert len(Feed(throttle=MINUTE, trim_partitions=True).send_all(runs[0] + runs[1])) == 2


def test_a_run_that_outlasts_the_interval_is_sent_while_it_runs():
    feed, run = Feed(throttle=MINUTE), Run(number=10)
    feed.send_all(batches([0]))
    events = [run.event("START", [PEARS]), run.event("RUNNING", [PEARS], after=60)]
    assert feed.send_all(events) == events


def test_a_time_far_in_the_future_does_not_silence_the_job():
    events = batches([10**8, 0])
    assert Feed(throttle=MINUTE).send_all(events) == events


def test_a_replay_from_any_run_picks_the_same_ones():
    events, feed = batches(range(0, 200, 25)), Feed(throttle=MINUTE)
    sent = feed.send_all(events)
    for first in range(0, len(events), 2):
        again = feed.send_all(events[first:], first + 1)
        assert again == [each for each in sent if number_of(each) >= number_of(events[first])]


def interleaved_runs(chance, job_type=None):
    runs = []
    for second in range(0, 300, 10):
        run = Run(chance.choice("ab"), second, job_type=job_type)
        inputs = chance.choice([[], [PEARS], [PEARS]])
        outputs = chance.choice([[], [CIDER], *[[JUICE]] * 5])
        start, end = run.whole(inputs, outputs, chance.choice(["FAIL", *["COMPLETE"] * 7]))
        runs.append([start, *[run.event("RUNNING", inputs)] * chance.randrange(2), end])
    events = []
    while runs := [each for each in runs if each]:
        events.append(chance.choice(runs[:3]).pop(0))
    return events


def by_run(events):
    runs = {}
    for each in events:
        runs.setdefault(each["run"]["runId"], []).append(each)
    return runs


def edges(events):
    return {(e["job"]["name"], str(e["inputs"]), str(e["outputs"])) for e in events if e["outputs"]}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("more", [{}, {"skip_runs": "without_outputs"}])
def test_overlapping_runs_arrive_whole_or_not_at_all(seed, more):
    events, feed = interleaved_runs(random.Random(seed)), Feed(throttle=MINUTE, **more)
    sent = feed.send_all(events)
    assert len(sent) < len(events)
    assert all(run == by_run(events)[run_id] for run_id, run in by_run(sent).items())
    assert all(each in sent for each in events if each["eventType"] == "FAIL")
    assert edges(sent) == edges(events)
    assert feed.send_all(events, first=1) == sent


@pytest.mark.parametrize("seed", range(10))
def test_no_run_is_left_open_when_the_state_is_lost(seed):
    chance, feed, sent = random.Random(seed), Feed(throttle=MINUTE), []
    for event in interleaved_runs(chance, "SQL_JOB"):
        if chance.random() < 0.1:
            feed.states.clear()
        sent += feed.send_all([event])
    assert {run[-1]["eventType"] for run in by_run(sent).values()} <= {"COMPLETE", "FAIL"}
    assert feed.edits["run_without_start"]

import pytest

from tests.support.events import facet, run_event, sample
from tests.transform.rewrite.support import Feed, column_lineage, dataset, reference

MINUTE = {"running_seconds": 60}
NEW = dataset("s3://b", "new")


def running(second, **overrides):
    return run_event(number=second, event_type="RUNNING", **overrides)


def passing(feed, events):
    return [bool(feed.send(event)) for event in events]


def test_sample_flood_of_checkpoints():
    events, feed = sample("checkpoint-flood"), Feed(throttle={"running_seconds": 3600})
    sent = [each["eventType"] for each in map(feed.send, events) if each]
    assert sent == ["START", "RUNNING", "FAIL"]


def test_one_running_per_run_and_interval_of_event_time():
    feed = Feed(throttle=MINUTE)
    events = [running(0), running(59), running(59, job="other"), running(60), running(119)]
    assert passing(feed, events) == [True, False, True, True, False]
    assert (feed.last.skipped, feed.last.run_state) == ("throttled", None)


@pytest.mark.parametrize("event_type", ["START", "COMPLETE", "FAIL", "ABORT", "OTHER"])
def test_only_running_is_throttled(event_type):
    other = run_event(number=1, event_type=event_type)
    assert passing(Feed(throttle=MINUTE), [running(0), other, running(2)]) == [True, True, False]


@pytest.mark.parametrize(
    "changed",
    [
        dataset("s3://b", "newer"),
        {**NEW, "facets": {"schema": facet(fields=[{"name": "added"}])}},
        {**NEW, "facets": {"columnLineage": column_lineage(id=[reference(NEW)])}},
    ],
)
def test_changed_datasets_always_pass(changed):
    events = [running(n, outputs=[one]) for n, one in enumerate([NEW, changed, changed, NEW])]
    assert passing(Feed(throttle=MINUTE), events) == [True, True, False, True]


def test_datasets_that_another_type_of_event_replaced_pass_again():
    events = [running(0), run_event(number=1, event_type="OTHER", outputs=[NEW]), running(2)]
    assert passing(Feed(throttle=MINUTE), events) == [True, True, True]


def test_order_statistics_empty_sides_and_trimmed_partitions_are_no_change():
    def day(number):
        return dataset("s3://b", f"t/day={number}") | {"inputFacets": {"s": facet(rows=number)}}

    inputs = [[day(1), NEW], [NEW, day(2)], [], [day(3), NEW]]
    events = [running(n, inputs=each) for n, each in enumerate(inputs)]
    assert passing(Feed(throttle=MINUTE, trim_partitions=True), events) == [True] + [False] * 3


def test_a_wild_time_does_not_silence_the_run():
    events = [running(10**9), running(0), running(1, eventTime="2026-03-04T23:59:60Z")]
    assert passing(Feed(throttle=MINUTE), events) == [True, True, True]


def test_a_throttled_event_is_still_carried():
    feed = Feed(throttle=MINUTE, carry_datasets=True)
    documented = {**NEW, "facets": {"documentation": facet(description="new")}}
    assert feed.send(running(0, outputs=[NEW]))
    assert not feed.send(running(1, outputs=[documented]))
    assert feed.send(run_event(outputs=[]))["outputs"] == [documented]


STORY = [
    run_event(number=0, event_type="START"),
    running(1),
    running(2),
    running(70),
    run_event(number=80),
    running(200),
    running(300, outputs=[NEW]),
]


def paced():
    return Feed(throttle=MINUTE, drop_after_terminal=True, carry_datasets=True)


def test_a_retry_or_a_rewind_sends_what_the_first_pass_sent():
    feed = paced()

    def send_from(first):
        return [feed.send(STORY[n], position=n + 1) for n in range(first, len(STORY))]

    first_pass = send_from(0)
    assert list(map(bool, first_pass)) == [True, True, False, True, True, False, True]
    for first in (6, 4, 3, 1, 0):
        assert send_from(first) == first_pass[first:]
    retried = paced()
    for position, event in enumerate(STORY, 1):
        assert retried.send(event, position) == retried.send(event, position)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: None,
        lambda state: b"",
        lambda state: state[:-1],
        lambda state: state[:-1] + bytes([state[-1] ^ 1]),
        lambda state: b"\x02" + state[1:],
    ],
    ids=["lost", "empty", "cut", "flipped", "newer"],
)
def test_unusable_state_errs_toward_sending(damage):
    feed = paced()
    assert passing(feed, [running(0), run_event(), running(1)]) == [True, True, False]
    feed.states = {run: damage(state) for run, state in feed.states.items()}
    assert feed.send(running(1)) == running(1)


def test_state_does_not_grow_with_the_run():
    feed = paced()
    for number in range(1000):
        assert feed.send(running(number, inputs=[dataset("s3://b", f"batch-{number}")]))
    assert len(feed.last.run_state) < 5000

import zlib

import msgspec

from tests.support.events import sample
from tests.transform.rewrite.support import LAKE, Feed
from tests.transform.shape.runs import JUICE, Run


def parent_of(event):
    return event["run"].get("facets", {}).get("parent")


def test_sample_parent_only_on_start():
    feed = Feed(carry_parent=True)
    start, complete = feed.send_all(sample("parent-only-on-start"))
    assert parent_of(complete) == parent_of(start) == parent_of(sample("parent-only-on-start")[0])
    assert feed.edits == {"parent_carried": 1}


def test_another_job_with_the_same_run_id_gets_no_parent():
    start, complete = sample("parent-only-on-start")
    other = complete | {"job": {"namespace": "etl", "name": "cleanup"}}
    assert Feed(carry_parent=True).send_all([start, other]) == [start, other]


def test_an_event_keeps_its_own_parent_and_the_starts_is_carried():
    start, own = Run(parent=Run("dag")).event("START"), Run(parent=Run("other")).event("RUNNING")
    sent = Feed(carry_parent=True).send_all([start, own, Run().event("COMPLETE")])
    assert [*map(parent_of, sent)] == [*map(parent_of, (start, own, start))]


def test_a_replay_gives_no_parent_to_an_event_before_the_start():
    events = [Run().event("OTHER"), Run(parent=Run("dag")).event("START")]
    feed = Feed(carry_parent=True)
    assert feed.send_all(events) == feed.send_all(events, first=1) == events


def test_a_filtered_start_gives_its_parent_which_is_then_renamed():
    feed = Feed(
        carry_parent=True,
        filter={"exclude": {"event_types": ["START"]}},
        rename={"job_names": [{"pattern": "dag", "replacement": "flow"}]},
    )
    (complete,) = feed.send_all(sample("parent-only-on-start"))
    assert parent_of(complete)["job"]["name"] == "flow"


def test_the_state_of_a_release_without_these_settings_is_read():
    feed = Feed(carry_datasets=True, carry_parent=True, skip_runs="without_outputs")
    feed.send(Run().event("START"))
    content = msgspec.msgpack.encode(
        {"carried": {"outputs": msgspec.json.encode({"outputs": [JUICE]})}}
    )
    feed.states = dict.fromkeys(feed.states, b"\x01" + zlib.crc32(content).to_bytes(4) + content)
    assert feed.send(Run().event("COMPLETE"))["outputs"] == [JUICE]


def test_sample_two_airflows_stay_apart_at_gravitino():
    feed = Feed(LAKE, type="gravitino", keep_job_namespace=True)
    sent = feed.send_all(sample("same-parent-id-two-airflows"))
    assert [job for each in sent for job in (parent_of(each)["job"], each["job"])] == [
        {"namespace": "lake", "name": f"airflow-{region}/{name}"}
        for region in ("eu", "us")
        for name in ("dag", "dag.task")
    ]
    assert feed.edits["job_name_adapted"] == 4
    assert [each["job"] for each in feed.send_all(sent)] == [each["job"] for each in sent]

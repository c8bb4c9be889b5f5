import pytest

from gateway.transform.shape.output_names import FACET, LONGEST_NAME
from tests.support.events import sample
from tests.transform.rewrite.support import LAKE, Feed, dataset
from tests.transform.shape.runs import CIDER, JUICE, PEARS, Run, outline


@pytest.fixture
def feed():
    return Feed(job_names_from_output=["orch*"])


def name_for(feed, *outputs):
    return feed.send(Run(number=feed.position).event("COMPLETE", [], outputs))["job"]["name"]


@pytest.mark.parametrize("rewrite", [None, LAKE])
def test_sample_job_per_query(rewrite):
    events = sample("trino-job-per-query")
    sent = Feed(rewrite, job_names_from_output=["trino://*"]).send_all(events)
    assert [each["job"]["name"] for each in sent] == ["hive.mart.t0", "hive.mart.t1"] * 2
    for event, each in zip(events, sent, strict=True):
        assert each["run"]["facets"][FACET].items() >= event["job"].items()


def test_all_of_a_runs_events_have_one_name(feed):
    run = Run()
    assert feed.send(run.event("START")) is None
    assert feed.last.skipped == "awaiting_output"
    later = [run.event("RUNNING", [], [JUICE]), run.event("OTHER", [], [CIDER]), run.event("FAIL")]
    assert outline(feed.send_all(later)) == [
        f"{event_type} juice" for event_type in ("START", "RUNNING", "OTHER", "FAIL")
    ]
    assert feed.edits == {"job_named_from_output": 4, "held_event_sent": 1}


@pytest.mark.parametrize("end", ["COMPLETE", "FAIL"])
def test_a_run_that_writes_nothing_keeps_its_name(feed, end):
    events = [*Run().whole(outputs=[], end=end), Run().event("OTHER", [], [JUICE])]
    assert feed.send_all(events) == events


def test_other_namespaces_are_left_alone():
    start, end = Run().whole()
    feed = Feed(job_names_from_output=["trino*"])
    assert [feed.send(start), feed.send(end)] == [start, end]


def test_different_tables_give_different_names(feed):
    many = [dataset("orchard", f"table_{n:03}") for n in range(100)]
    names = [
        name_for(feed, *outputs)
        for outputs in ([JUICE], [dataset("pg://db", "juice")], [JUICE, CIDER], many, many[:-1])
    ]
    assert names[:3] == ["juice", "pg://db/juice", "cider + juice"]
    assert names[3] != names[4]
    assert len(names[3]) == LONGEST_NAME
    assert name_for(feed, CIDER, JUICE) == names[2]


def test_children_name_their_parent_and_root_as_it_was_sent(feed):
    parent = Run("query")
    feed.send(parent.event("START", [PEARS], [JUICE]))
    child = feed.send(Run(parent=parent, root=parent).event("COMPLETE"))
    reference = child["run"]["facets"]["parent"]
    assert (reference["job"]["name"], reference["root"]["job"]["name"]) == ("juice", "juice")
    assert FACET not in child["run"]["facets"]


def test_a_parent_keeps_the_name_by_which_a_child_has_called_it(feed):
    parent = Run("query")
    start, end = parent.whole([])
    events = [start, Run(parent=parent).event("COMPLETE"), end]
    assert feed.send_all(events) == events


def test_a_task_keeps_its_name(feed):
    events = Run(job_type="TASK").whole()
    assert feed.send_all(events) == events


def test_a_replay_after_a_fix_to_the_names_gives_the_new_name(feed):
    events = Run().whole()
    feed.send_all(events)
    rename = {"dataset_names": [{"pattern": "juice", "replacement": "must"}]}
    fixed = Feed(job_names_from_output=["*"], rename=rename)
    fixed.states = feed.states
    assert outline(fixed.send_all(events, first=1)) == ["START must", "COMPLETE must"]


def test_a_diff_shows_the_name(feed):
    assert feed.pipeline.sent.job(Run().whole()[1], None).name == "juice"

"""With no setting, a streaming job keeps its edges in Marquez, and every run arrives."""

import pytest

from tests.standins.marquez import Marquez
from tests.standins.marquez_graph import MarquezGraph
from tests.support.events import recorded
from tests.transform.rewrite.support import Feed
from tests.transform.shape.runs import CIDER, JUICE, PEARS, Run, outline

EDGES = [("orchard:press", "INPUT", "orchard:pears"), ("orchard:press", "OUTPUT", "orchard:juice")]


def stream(number, integration="SPARK"):
    return Run(number=number, job_type="JOB", processingType="STREAMING", integration=integration)


def states(sent):
    return [run["state"] for run in MarquezGraph(sent).summary()["runs"].values()]


@pytest.fixture
def feed():
    return Feed(type="marquez")


@pytest.mark.parametrize("integration", ["SPARK", "BEAM"])
@pytest.mark.parametrize("known_at_start", [(), ([PEARS],), ([], [JUICE])])
def test_the_edges_stand_at_every_moment_after_the_first_run(feed, integration, known_at_start):
    sent = feed.send_all(stream(0, integration).whole())
    for run in (stream(number, integration) for number in (10, 20)):
        for event in (run.event("START", *known_at_start), run.whole()[1]):
            for each in feed.send_all([event]):
                sent.append(each)
                assert MarquezGraph(sent).edges() == EDGES
    assert outline(sent) == ["START press", "COMPLETE press"] * 3


def test_without_carrying_the_second_run_loses_the_output():
    events = stream(0).whole() + stream(10).whole()
    assert Feed(type="marquez", carry_datasets=False).send_all(events) == events
    assert MarquezGraph(events).edges() == EDGES[:1]


def test_a_gateway_that_knows_nothing_of_the_job_keeps_sparks_output():
    sent = [e for number in (0, 10) for e in Feed(type="marquez").send_all(stream(number).whole())]
    assert MarquezGraph(sent).edges() == EDGES


def test_two_queries_under_one_name_get_none_of_each_others_outputs(feed):
    one, other = stream(0).whole(), stream(10).whole(outputs=[CIDER])
    sent = feed.send_all([*one, *other])
    assert [event["outputs"] for event in sent] == [[JUICE], [JUICE], [CIDER], [CIDER]]


@pytest.mark.parametrize(("end", "state"), [("FAIL", "FAILED"), ("COMPLETE", "COMPLETED")])
def test_a_run_that_ends_without_an_output_shows_and_erases_nothing(feed, end, state):
    runs = [stream(0).whole(), stream(10).whole(outputs=[], end=end)]
    sent = feed.send_all([event for run in runs for event in run])
    assert MarquezGraph(sent).edges() == EDGES
    assert states(sent) == ["COMPLETED", state]
    assert feed.edits["run_sent_as_end_alone"] == 1


def test_a_job_that_never_names_an_output_arrives_whole(feed):
    events = recorded("recordings/stream-no-output")
    sent = feed.send_all(events)
    assert sent == [*events[1:5], events[0], events[5]]
    assert [side for _, side, _ in MarquezGraph(sent).edges()] == ["INPUT"]


def test_a_stream_that_may_never_end_is_held_only_for_a_while_and_for_a_side_that_it_had(feed):
    first, second = stream(0, "FLINK"), stream(10, "FLINK")
    assert feed.send(first.event("START", [PEARS]))
    assert feed.send(first.event("RUNNING", [PEARS], [JUICE]))
    assert feed.send_all([second.event("START", [PEARS]), second.event("RUNNING", after=60)]) == []
    assert feed.last.skipped == "awaiting_datasets"
    assert len(feed.send_all([second.event("RUNNING", after=300)])) == 3
    assert feed.send(stream(20, "FLINK").event("START", [PEARS]))


def test_a_batch_run_is_not_held_and_needs_no_other_state(feed):
    start = Run(job_type="SQL_JOB", processingType="BATCH", integration="SPARK").whole()[0]
    assert feed.send(start) == start
    assert len(feed.states) == 1


def test_a_replay_sends_the_same(feed):
    runs = [stream(0).whole(), stream(10).whole(outputs=[], end="FAIL"), stream(20).whole()]
    events = [event for run in runs for event in run]
    assert feed.send_all(events) == feed.send_all(events, first=1)


async def test_a_held_start_outlasts_a_restart(gateway, backend):
    marquez = await backend(Marquez)
    running = await gateway(targets={"marquez": marquez.target()})
    *events, last = stream(0).whole() + stream(10).whole()
    await running.accept(*events)
    await running.drained()
    await running.stop()
    await running.start()
    await running.accept(last)
    await running.drained()
    assert outline(marquez.events) == ["START press", "COMPLETE press"] * 2
    assert marquez.edges() == EDGES

"""What a replay sends besides the chosen events, in cases that random histories do not draw."""

import asyncio

import pytest

from gateway.buffer.admin import DeadLetterQuery, EventQuery
from tests.order.histories import Runs, table
from tests.standins.marquez import Marquez
from tests.standins.marquez_graph import MarquezGraph
from tests.support.events import facet, number_of
from tests.support.waiting import until


@pytest.fixture
def replay(rig, backend):
    """Delivers the events, replays the first one's run, and gives the result and what was sent."""

    async def replay(events, **settings):
        marquez = await backend(Marquez)
        delivery = await rig(a=marquez.target(**settings))
        await delivery.accept(events)
        await delivery.drained()
        before, count = (marquez.graph()["datasets"], marquez.edges()), len(marquez.events)
        query = EventQuery(run_id=events[0]["run"]["runId"])
        replayed = await delivery.buffer.admin.replay("a", query, False)
        await delivery.drained()
        assert (marquez.graph()["datasets"], marquez.edges()) == before
        return replayed, marquez.events[count:]

    return replay


async def test_a_job_of_the_same_name_in_another_namespace_does_not_stand_in(replay):
    runs = Runs()
    events = [event for name in "abc" for event in runs.whole("load", [], [table(name)])]
    for event in events[4:]:
        event["job"]["namespace"] = "elsewhere"
    _, sent = await replay(events)
    assert [number_of(each) for each in sent] == [1, 2, 4]


async def test_only_marquez_gets_a_follower_without_its_inputs(replay):
    runs = Runs()
    events = runs.whole("load", [], [table("t")]) + runs.whole("copy", [table("s")], [table("t")])
    for kind, inputs in (("marquez", []), ("openlineage", events[3]["inputs"])):
        _, sent = await replay(events, type=kind)
        assert [(number_of(each), each["inputs"]) for each in sent[2:]] == [(4, inputs)]
        for event in events:
            event["run"]["runId"] = event["run"]["runId"].replace("0", "1", 1)


async def test_a_streaming_follower_keeps_its_inputs_and_is_announced(replay):
    runs = Runs()
    events = runs.whole("load", [], [table("t")])
    events += (stream := runs.whole("stream", [table("s")], [table("t")]))
    events += runs.whole("fill", [], [table("s")])
    for event in stream:
        event["job"]["facets"] = {"jobType": facet(processingType="STREAMING", integration="FLINK")}
    replayed, sent = await replay(events)
    assert [(each.job, each.is_certain) for each in replayed.changes] == [("stream", True)]
    assert sent[2]["inputs"] == stream[1]["inputs"]


async def test_an_event_with_too_many_tables_to_tell_may_be_the_newest_of_any(replay):
    runs, many = Runs(), [table(f"{n:0100}") for n in range(2500)]
    events = runs.whole("load", [], [table("t")])
    events += runs.whole("wide", many, [table("t"), table("u")], bare="START")
    events += runs.whole("last", [], [table("u")])
    _, sent = await replay(events)
    assert [number_of(each) for each in sent] == [1, 2, 4, 6]
    assert sent[2]["inputs"] == []


async def test_a_pending_read_gets_its_version_although_a_chosen_write_comes_after_it(rig, backend):
    marquez, runs = await backend(Marquez), Runs()
    sent = runs.whole("load", [], [table("t")]) + runs.whole("both", [], [table("t"), table("u")])
    sent += runs.whole("fill", [], [table("u")])
    pending = runs.whole("report", [table("u")]) + runs.whole("load", [], [table("u")])
    delivery = await rig(a=marquez.target())
    await delivery.accept(sent)
    await delivery.drained()
    await delivery.buffer.admin.set_paused("a", True)
    await delivery.accept(pending)
    await delivery.buffer.admin.replay("a", EventQuery(job="load"), False)
    await delivery.buffer.admin.set_paused("a", False)
    await delivery.drained()
    assert marquez.graph() == MarquezGraph(sent + pending).summary()


async def test_a_read_from_before_a_late_write_is_not_sent_again_with_that_table(rig, backend):
    marquez, runs = await backend(Marquez), Runs()
    events = runs.whole("create", [], [table("t")]) + runs.whole("load", [], [table("t")])
    events += runs.whole("report", [table("t", description="pears")])
    marquez.fault = lambda event: 422 if number_of(event) == 4 else None
    delivery = await rig(a=marquez.target())
    await delivery.accept(events)
    await delivery.drained()
    marquez.fault, report = None, events[4]["run"]["runId"]
    before = marquez.graph()["runs"][report]
    for job in ("load", "create", "load"):
        await delivery.buffer.admin.replay("a", EventQuery(job=job), False)
        await delivery.drained()
        assert marquez.graph()["runs"][report] == before


async def test_a_request_that_is_under_way_is_awaited_and_not_made_again(rig, backend):
    marquez, runs, go = await backend(Marquez), Runs(), asyncio.Event()
    events = runs.whole("load", [], [table("t")]) + runs.whole("merge", [table("t")], [table("t")])

    async def stall(event):
        if number_of(event) == 4:
            await go.wait()

    marquez.fault = stall
    delivery = await rig(a=marquez.target())
    await delivery.accept(events)
    await until(lambda: len(marquez.requests) == 4)
    replay = asyncio.create_task(delivery.buffer.admin.replay("a", EventQuery(job="load"), False))
    await until(lambda: delivery.buffer.queue("a").halted)
    go.set()
    await replay
    await delivery.drained()
    assert len(marquez.graph()["runs"][events[3]["run"]["runId"]]["inputs"]) == 1
    assert [number_of(each) for each in marquez.events] == [1, 2, 3, 4, 1, 2, 4]


async def test_a_dead_letter_that_the_filter_now_excludes_is_ended_by_its_replay(rig, backend):
    target = await backend()
    target.fault = lambda _: 422
    delivery = await rig(a=target.target())
    await delivery.send(["scratch"])
    await delivery.drained()
    delivery = await rig(a=target.target(filter={"exclude": {"job_names": ["scratch"]}}))
    replayed = await delivery.buffer.admin.replay_dead_letters(DeadLetterQuery(), False)
    await delivery.drained()
    assert (replayed.queued, replayed.excluded, await delivery.letters()) == (0, 1, [])

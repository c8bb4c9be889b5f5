"""The order of related events, through a real gateway.

A subclass supplies the fixture `settings`: the config's `buffer` section, naming fresh storage.
"""

import asyncio
import json
import random
import signal

import psycopg
import pytest

from tests.order.random_pipelines import (
    REWRITE,
    are_related,
    derived,
    event,
    first_arrivals,
    out_of_order,
    path_of_table,
    random_events,
    table,
)
from tests.support.events import facet, number_of
from tests.support.waiting import until

ONE_NAME = {"dataset_names": [{"pattern": r"hive\.sales\.old", "replacement": "hive.sales.new"}]}

# The first event, the second, and the target's settings under which they are related.
RELATED = {
    "a table written and read": (event("a", 0, [], [table("t")]), event("b", 1, [table("t")]), {}),
    "the first read of a table": (event("a", 0, [table("t")]), event("b", 1, [table("t")]), {}),
    "two spellings": (event("a", 0, [path_of_table("t")]), event("b", 1, [table("t")]), {}),
    "column lineage": (event("a", 0, [table("t")]), event("b", 1, [], [derived("u", "t")]), {}),
    "a parent first": (event("a", 0), event("b", 1, parent="a"), {}),
    "a child first": (event("b", 0, parent="a"), event("a", 1), {}),
    "a root": (event("a", 0), event("c", 1, parent="b", root="a"), {}),
    "a symlink as sent": (
        event("a", 0, [path_of_table("t")]),
        event("b", 1, [table("t")]),
        {"identifiers": "original"},
    ),
    "renamed tables": (
        event("a", 0, [table("old")]),
        event("b", 1, [table("new")]),
        {"rename": ONE_NAME},
    ),
    "renamed jobs": (
        event("a-1", 0),
        event("a-2", 1),
        {"rename": {"job_names": [{"pattern": r"a-\d", "replacement": "a"}]}},
    ),
}
# A START that is done with, two events that only it relates, and the target's settings.
REMEMBERED = {
    "a carried parent": (
        event("a", 0, parent="dag"),
        event("a", 1),
        event("dag", 2),
        {"carry_parent": True},
    ),
    "a held input": (
        event("a", 0, [table("t")]),
        event("a", 1, [], [table("u")]),
        event("b", 2, [], [table("t")]),
        {"skip_runs": "without_outputs"},
    ),
    "a name from an output": (
        event("a", 0, [], [table("t")]),
        event("a", 1),
        event("b", 2, [], [table("t")]),
        {"job_names_from_output": ["*"]},
    ),
}
UNRELATED = {
    "other tables": (event("a", 0, [table("t")]), event("b", 1, [table("u")]), {}),
    "siblings": (event("a", 0, parent="dag"), event("b", 1, parent="dag"), {}),
    "order: job": (event("a", 0, [table("t")]), event("b", 1, [table("t")]), {"order": "job"}),
}


def numbers(target):
    return [number_of(each) for each in target.events]


def hold(target, number):
    """Leave that event unanswered until the result is set."""
    go = asyncio.Event()

    async def wait(each):
        if number_of(each) == number:
            await go.wait()

    target.fault = wait
    return go


async def ask(running, path, **body):
    async with running.session.post(f"{running.admin_url}/api/{path}", json=body) as response:
        assert response.status == 200, await response.text()
        return await response.json()


async def lines(running, *arguments):
    done = await running.run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


async def accept_all(running, events):
    for start in range(0, len(events), 500):
        batch = json.dumps(events[start : start + 500]).encode()
        assert (await running.post(batch, path="/api/v1/lineage/batch")).status == 200


class OrderContract:
    @pytest.fixture
    def start(self, gateway, settings):
        async def start(**targets):
            buffer = json.loads(json.dumps(settings, default=str))
            return await gateway(buffer=buffer, rewrite=REWRITE, targets=targets)

        return start

    async def test_related_events_wait_for_each_other_and_unrelated_ones_do_not(
        self, start, backend
    ):
        """Each pair has a target of its own, which takes it by its job namespace."""
        cases, targets, releases, events = {**RELATED, **UNRELATED}, {}, [], []
        settings = {}
        for index, (name, (first, second, own)) in enumerate(cases.items()):
            targets[name] = await backend()
            releases.append(hold(targets[name], 0))
            only = {"include": {"job_namespaces": [name]}}
            settings[f"t{index}"] = targets[name].target(filter=only, **own)
            for each in (first, second, event("unrelated", 2)):
                events.append({**each, "job": {**each["job"], "namespace": name}})
        running = await start(**settings)
        await accept_all(running, events)
        await until(lambda: all(2 in numbers(each) for each in targets.values()))
        await until(lambda: all(1 in numbers(targets[name]) for name in UNRELATED))
        for release in releases:
            release.set()
        await running.drained()
        assert [name for name in RELATED if numbers(targets[name]) != [2, 0, 1]] == []

    @pytest.mark.parametrize("case", REMEMBERED)
    async def test_what_a_run_remembers_relates_an_event_that_does_not_name_it(
        self, start, backend, case
    ):
        earlier, first, second, own = REMEMBERED[case]
        target = await backend()
        running = await start(t=target.target(**own))
        await running.accept(earlier | {"eventType": "START"})
        await running.drained()
        go = hold(target, 1)
        await running.accept(first, second, event("unrelated", 3, [], [table("other")]))
        await until(lambda: 3 in numbers(target))
        go.set()
        await running.drained()
        assert [each for each in numbers(target) if each] == [3, 1, 2]

    async def test_a_carried_table_relates_an_event_that_does_not_name_it(self, start, backend):
        target = await backend()
        running = await start(t=target.target(carry_datasets=True))
        await running.accept(event("a", 0, [table("t")]))
        await running.drained()
        go = hold(target, 1)
        await running.accept(event("a", 1), event("b", 2, [], [table("t")]), event("unrelated", 3))
        await until(lambda: 3 in numbers(target))
        go.set()
        await running.drained()
        assert numbers(target) == [0, 3, 1, 2]

    async def test_reads_that_say_the_same_wait_only_for_the_write_before_them(
        self, start, backend
    ):
        target = await backend()
        running = await start(t=target.target())
        described = {**table("t"), "facets": {"documentation": facet(description="pears")}}
        version = {**table("t"), "facets": {"version": facet(datasetVersion="7")}}
        await running.accept(event("writer", 0, [], [table("t")]), event("first", 1, [table("t")]))
        await running.drained()
        go = hold(target, 2)
        await running.accept(
            event("slow", 2, [table("t")]),
            event("same", 3, [version | {"inputFacets": {"inputStatistics": facet(rowCount=9)}}]),
            event("columns", 4, [table("t")], [derived("u", "t")]),
            event("news", 5, [described]),
            event("writer", 6, [], [table("t")]),
            event("unrelated", 7),
        )
        await until(lambda: {3, 4, 7} <= set(numbers(target)))
        # A reload orders the backlog anew, and must not forget that the target knows the table.
        running.write_config(**{**running.config, "targets": {"t": target.target(env="PROD")}})
        running.process.send_signal(signal.SIGHUP)
        await until(lambda: running.metric("config_reloads_total", result="ok"))
        go.set()
        await running.drained()
        assert numbers(target)[5:] == [2, 5, 6]

    async def test_after_a_first_read_that_is_a_dead_letter_the_next_is_the_first(
        self, start, backend
    ):
        target = await backend()
        running = await start(t=target.target())
        go = hold(target, 1)
        wait, target.fault = target.fault, lambda each: wait(each) if number_of(each) else 422
        await ask(running, "targets/t/pause")
        await running.accept(*(event(f"reader-{n}", n, [table("t")]) for n in range(4)))
        await ask(running, "targets/t/resume")
        await until(lambda: len(target.requests) == 2)
        await running.accept(event("unrelated", 4))
        await until(lambda: 4 in numbers(target))
        go.set()
        await running.drained()
        assert numbers(target)[:2] == [4, 1]

    async def test_a_failing_event_is_named_with_what_it_holds_up_and_can_be_skipped(
        self, start, backend
    ):
        target = await backend()
        target.fault = lambda each: None if number_of(each) else 500
        running = await start(t=target.target())
        await running.accept(
            event("bad", 0, [], [table("t")]),
            event("reader", 1, [table("t")], [table("u")]),
            event("other-reader", 2, [table("t")]),
            event("reader", 3),
            event("further", 4, [table("u")]),
            event("unrelated", 5),
        )
        await until(lambda: numbers(target) == [5] and len(target.requests) > 2)
        [status] = await lines(running, "status")
        [failing] = status["targets"]["t"]["failing_events"]
        assert (failing["job"], failing["events_behind"], failing["jobs_behind"]) == ("bad", 4, 3)
        shown = " ".join((await running.run("status")).stdout.split())
        assert f"event {failing['id']} of job bad fails (HTTP 500); it holds up 4 events" in shown

        [skipped] = await lines(running, "skip", failing["id"], "--target", "t")
        await kill_and_start(running)
        await running.drained()
        [letter] = await lines(running, "dead-letters", "list")
        assert (letter["id"], letter["reason"]) == (skipped["dead_letter"], "skipped")
        assert (letter["status"], set(numbers(target))) == (500, {1, 2, 3, 4, 5})
        again = await running.run("skip", failing["id"], "--target", "t")
        assert (again.returncode, "is not pending at t" in again.stderr) == (1, True)

    async def test_a_reload_orders_the_backlog_by_the_new_names(self, start, backend):
        target = await backend()
        running = await start(t=target.target())
        await ask(running, "targets/t/pause")
        await running.accept(*RELATED["renamed tables"][:2], event("unrelated", 2))
        running.write_config(**{**running.config, "targets": {"t": target.target(rename=ONE_NAME)}})
        running.process.send_signal(signal.SIGHUP)
        await until(lambda: running.metric("config_reloads_total", result="ok"))
        go = hold(target, 0)
        await ask(running, "targets/t/resume")
        await until(lambda: 2 in numbers(target))
        go.set()
        await running.drained()
        assert numbers(target) == [2, 0, 1]

    async def test_a_request_to_an_old_url_is_not_awaited_past_its_timeout(self, start, backend):
        old, new = await backend(), await backend()
        hold(old, 0)
        running = await start(t=old.target(timeout_seconds=3))
        await running.accept(event("a", 0))
        await until(lambda: old.requests)
        running.write_config(**{**running.config, "targets": {"t": new.target()}})
        running.process.send_signal(signal.SIGHUP)
        await running.drained()
        assert numbers(new) == [0]
        assert await running.metric("events_retried_total") == 0

    async def test_an_unrelated_event_passes_a_flood_also_after_a_restart(self, start, backend):
        target = await backend()
        hold(target, 0)
        running = await start(t=target.target())
        await accept_all(running, [event("flood", n, [table(f"t{n}")]) for n in range(3000)])
        await running.accept(event("related", 3000, [table("t2999")]), event("live", 3001))
        await until(lambda: 3001 in numbers(target))
        await ask(running, "targets/t/pause")
        await running.accept(event("stored", 3002))
        await kill_and_start(running)
        await ask(running, "targets/t/resume")
        await until(lambda: 3002 in numbers(target))
        assert set(numbers(target)) == {3001, 3002}

    async def test_a_replay_sends_the_newest_of_what_it_sets_back_and_nothing_else(
        self, start, backend
    ):
        target = await backend()
        target.fault = lambda each: 422 if number_of(each) == 1 else None
        running = await start(t=target.target())
        await running.accept(
            event("earlier", 0, [], [table("t")]),
            event("chosen", 1, [table("dim")], [table("t")]),
            event("reader", 2, [table("t")], [table("u")]),
            event("overwritten", 3, [], [table("t")]),
            event("newest", 4, [], [table("t"), table("v")]),
            event("newest-of-v", 5, [], [table("v")]),
            event("readers", 6, [table("t"), table("dim")]),
            event("child", 7, parent="chosen"),
        )
        await until(lambda: running.metric("dead_letters"))
        await running.drained()
        target.fault = None
        for command in (["dead-letters", "replay"], ["replay", "--target", "t", "--job", "chosen"]):
            target.events.clear()
            counts = {"chosen": 1, "queued": 3, "jobs": 3}
            assert await lines(running, *command, "--dry-run") == [{**counts, "dry_run": True}]
            assert await lines(running, *command) == [counts]
            await until(lambda: 5 in numbers(target))
            await running.drained()
            assert numbers(target) == [1, 4, 5]

    async def test_trace_and_status_say_what_an_event_waits_for(self, start, backend):
        running = await start(t=(await backend()).target())
        await ask(running, "targets/t/pause")
        await running.accept(
            event("writer", 0, [], [path_of_table("t")]), event("reader", 1, [table("t")])
        )
        [writer] = await lines(running, "trace", "--job", "writer")
        expected = f"behind event {writer['id']} of job writer, which also uses table hive.sales.t"
        for is_stopped in (False, True):
            if is_stopped:
                await running.stop()
            [reader] = await lines(running, "trace", "--job", "reader")
            assert reader["targets"]["t"]["behind"] == writer["id"]
            assert expected in reader["targets"]["t"]["waits_for"]
            assert expected in " ".join((await running.run("status")).stdout.split())

    async def test_filtered_events_are_not_pending_while_the_target_is_down(self, start, backend):
        down = await backend()
        await down.stop()
        running = await start(t=down.target(filter={"include": {"job_names": ["wanted"]}}))
        await accept_all(running, [event("wanted", 0), *(event("other", n) for n in range(1, 50))])

        async def only_one_is_pending():
            skipped = await running.metric("events_skipped_total", reason="filtered")
            return (await running.metric("backlog_events"), skipped) == (1, 49)

        await until(only_one_is_pending)

    @pytest.mark.parametrize("seed", range(3))
    async def test_any_pipeline_ends_as_if_posted_one_at_a_time(self, start, backend, seed):
        chance, target = random.Random(seed), await backend()
        events = list(random_events(chance, 160))
        rejected = set(chance.sample(range(len(events)), 4))
        trouble = Trouble(random.Random(seed), rejected)
        target.fault = trouble.answer
        running = await start(t=target.target(carry_datasets=seed != 0))
        await running.accept(events[0])
        await until(lambda: target.events)
        faults = ["pause", "500", "503", "kill", "replay", "replay", "letters", "kill"]
        chance.shuffle(faults)
        for step, fault in enumerate(faults):
            await inflict(fault, running, trouble, events[1 + 20 * step : 21 + 20 * step], chance)
        await running.drained()
        trouble.rejected = set()
        await ask(running, "dead-letters/replay")
        await until(lambda: len(set(numbers(target))) == len(events))
        await running.drained()

        assert await running.metric("dead_letters") == 0
        assert trouble.overlaps == []
        assert trouble.most_at_once > 1
        in_turn = [each for each in target.events if number_of(each) not in rejected]
        assert out_of_order(first_arrivals(in_turn)) == []


class Trouble:
    """Answers slowly and fails now and then, and notes related events that it has at once."""

    def __init__(self, chance, rejected):
        self.chance, self.rejected = chance, rejected
        self.outage, self.failures = None, 0
        self.held, self.overlaps, self.most_at_once = [], [], 0

    async def answer(self, event):
        self.overlaps += [
            (number_of(e), number_of(event)) for e in self.held if are_related(e, event)
        ]
        self.held.append(event)
        self.most_at_once = max(self.most_at_once, len(self.held))
        try:
            await asyncio.sleep(self.chance.random() * 0.01)
        finally:
            self.held.remove(event)
        if self.outage or self.chance.random() < 0.05:
            self.failures += 1
            return self.outage or 500
        return 422 if number_of(event) in self.rejected and number_of(event) else None


async def kill_and_start(running):
    await running.kill()
    if (buffer := running.config["buffer"]).get("type") == "postgres":
        with psycopg.connect(buffer["url"]) as db:  # spares the test the wait for the lease's end
            db.execute(f"UPDATE {buffer['schema']}.lease SET expires_at = now()")
    await running.start()


async def inflict(fault, running, trouble, events, chance):
    if fault == "pause":
        await ask(running, "targets/t/pause")
    elif fault.isdigit():
        trouble.outage, trouble.failures = int(fault), 0
    await accept_all(running, events)
    if fault == "pause":
        await ask(running, "targets/t/resume")
    elif fault.isdigit():
        await until(lambda: trouble.failures > 6)
        trouble.outage = None
    elif fault == "kill":
        await kill_and_start(running)
    elif fault == "replay":
        await ask(running, "targets/t/replay", job=chance.choice(events)["job"]["name"])
    else:
        await ask(running, "dead-letters/replay")

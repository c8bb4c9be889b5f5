"""What `status` says of a target that takes no lineage, and what a replay says before it acts."""

import os
import pty
import random
import subprocess

import pytest
from aiohttp import web

from tests.order.histories import Runs, table
from tests.standins.marquez import Marquez
from tests.support.events import number_of, run_event
from tests.support.gateway import COMMAND
from tests.support.waiting import until


async def status_of(cli, running):
    return (await cli(running, "status", "--json")).lines[0]["targets"]["t"]


async def said(cli, running, *arguments):
    return " ".join((await cli(running, *arguments)).stdout.split())


@pytest.mark.parametrize(
    ("delivered", "dead", "problem"),
    [(0, 1, "taken no event yet"), (1, 4, None), (1, 30, "its latest 30 events all became")],
)
async def test_a_target_whose_latest_events_are_all_dead_letters_is_failing(
    cli, gateway, backend, delivered, dead, problem
):
    target = await backend()
    target.fault = lambda event: 422 if delivered <= number_of(event) < 100 else None
    running = await gateway(targets={"t": target.target()})
    await running.accept(*(run_event(number=n) for n in range(delivered + dead)))
    await running.drained()
    await running.stop()
    await running.start()
    assert (await status_of(cli, running))["state"] == ("failing" if problem else "ok")
    assert await running.metric("target_state", state="ok") == (not problem)
    assert (problem or "t openlineage ok") in await said(cli, running, "status")

    await running.accept(run_event(number=100))
    await running.drained()
    assert (await status_of(cli, running))["state"] == "ok"


async def test_a_target_whose_dead_letters_fill_the_buffer_is_failing(cli, gateway, backend):
    target, padding = await backend(), random.Random(0).randbytes(200_000).hex()
    target.fault = lambda event: 422 if "padding" in event else None
    running = await gateway(targets={"t": target.target()}, buffer={"max_bytes": 4_000_000})
    await running.accept(*(run_event(number=n, padding=padding) for n in range(3)), run_event())
    await running.drained()
    status = await status_of(cli, running)
    assert (status["state"], status["delivered"]) == ("failing", 1)
    assert "% of the buffer" in status["problem"]
    await cli(running, "dead-letters", "purge", "--yes")
    assert (await status_of(cli, running))["state"] == "ok"


async def test_a_wait_for_retry_after_is_shown_and_resume_ends_it(cli, gateway, backend):
    target = await backend()
    target.fault = lambda _: web.Response(status=429, headers={"Retry-After": "3000"})
    running = await gateway(targets={"t": target.target()})
    await running.accept(run_event())

    async def end_of_wait():
        return (await status_of(cli, running))["retry_at"]

    assert await until(end_of_wait) > (await status_of(cli, running))["last_error_at"]
    assert "(Retry-After); `resume t` ends the wait" in await said(cli, running, "status")
    assert "asked for no request until" in await said(cli, running, "trace", "--job", "press_pears")
    target.fault = None
    await cli(running, "resume", "t")
    await running.drained()
    assert (len(target.requests), await end_of_wait()) == (2, None)


@pytest.mark.parametrize(
    ("arguments", "exits", "words"),
    [
        (["7", "--target", "t"], 1, "there is no event '7'"),
        (["x/../y", "--target", "t"], 1, "there is no event"),
        (["1", "--target", "other"], 1, "other"),
        (["1"], 2, "--target"),
    ],
)
async def test_skip_names_what_is_wrong(cli, gateway, backend, arguments, exits, words):
    running = await gateway(targets={"t": (await backend()).target()})
    await cli(running, "pause", "t")
    await running.accept(run_event())
    assert words in (await cli(running, "skip", *arguments, exits=exits)).stderr
    assert "dead letter 1" in await said(cli, running, "skip", "1", "-t", "t")


def a_read_of_a_table_that_is_written_later():
    runs = Runs()
    return runs.whole("report", [table("pears")]) + runs.whole("load", [], [table("pears")])


@pytest.mark.parametrize(
    ("kind", "place"), [("marquez", "In t,"), ("openlineage", "If t feeds a Marquez,")]
)
async def test_a_replay_says_which_runs_it_cannot_keep_as_they_are(
    cli, gateway, backend, kind, place
):
    marquez, events = await backend(Marquez), a_read_of_a_table_that_is_written_later()
    running = await gateway(targets={"t": marquez.target(type=kind)})
    await running.accept(*events)
    await running.drained()
    run = events[0]["run"]["runId"]
    warning = (
        f"{place} run {run} of job report will list as an input a version that it did not read"
    )
    replay = "replay", "--target", "t", "--job", "report"

    assert f"{warning}, of pears in postgres:" in await said(cli, running, *replay, "--dry-run")
    assert len(marquez.events) == 4
    assert warning in await said(cli, running, *replay, "--wait")
    assert len(marquez.graph()["runs"][run]["inputs"]) == 2


@pytest.mark.parametrize(("answer", "exits", "sent"), [(b"n\n", 1, 4), (b"y\n", 0, 6)])
async def test_at_a_terminal_such_a_replay_asks_first(gateway, backend, answer, exits, sent):
    marquez = await backend(Marquez)
    running = await gateway(targets={"t": marquez.target()})
    await running.accept(*a_read_of_a_table_that_is_written_later())
    await running.drained()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [*COMMAND, "replay", "-t", "t", "--job", "report", "--url", running.admin_url]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    for each in (keyboard, terminal):
        os.close(each)
    await running.drained()
    assert "did not read" in done.stderr
    assert (done.returncode, len(marquez.events)) == (exits, sent)


async def test_a_replays_counts_leave_out_what_the_filter_excludes(cli, gateway, backend):
    target, runs = await backend(Marquez), Runs()
    excluded = {"exclude": {"job_names": ["scratch"], "event_types": ["START"]}}
    running = await gateway(targets={"t": target.target(filter=excluded)})
    await running.accept(*runs.whole("load", [], [table("t")]), *runs.whole("scratch"))
    await running.drained()
    replay = "replay", "--target", "t", "--wait"

    [counts] = (await cli(running, *replay, "--since", "1h", "--json")).lines
    assert counts == {"chosen": 1, "queued": 1, "jobs": 1, "excluded": 3}
    assert len(target.events) == 2
    assert "excludes 2 matching events" in await said(cli, running, *replay, "--job", "scratch")

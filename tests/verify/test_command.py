"""What `verify` says and asks, and what it does when it cannot tell."""

import itertools
import time

import pytest
import yaml
from aiohttp import web

from gateway.targets.http.catalog_client import REQUESTS_PER_SECOND
from tests.support.waiting import until
from tests.verify.support import (
    AT_ONCE,
    PG,
    RENAMED,
    found,
    last_check,
    night,
    reconfigure,
    step,
    verify,
)

PRESS = step("press", 0, "pears", "juice")
SELL = step("sell", 10, "juice", "sales")
PAGE = {"text": "<html>Not found</html>", "content_type": "text/html"}


async def run(gateway, *options, **more):
    return await gateway.run("verify", "--target", "t", *options, **more)


async def test_it_writes_nothing_until_told_to_heal(started, catalog):
    running = await started(PRESS)
    assert (await run(running)).stdout == "t has no difference in 1 job.\n"
    catalog.restore(None)

    listed = await run(running)
    assert listed.returncode == 1
    assert f"orchard.public.pears in {PG} -> press in orchard" in listed.stdout
    assert "4 differences (1 missing_column_edge, 2 missing_edge, 1 missing_job)" in listed.stdout
    for answer in (b"n\n", b""):
        declined = await run(running, "--heal", stdin=answer)
        assert declined.returncode == 1
        assert "send the latest runs again for 4 differences.\nHeal t?" in declined.stderr
    assert catalog.events == []
    assert {method for method, _ in catalog.pages.requests} == {"GET"}

    agreed = await run(running, "--heal", stdin=b"y\n")
    assert agreed.returncode == 0
    assert agreed.stdout.endswith("Healed 4 differences.\nt has no difference in 1 job.\n")


async def test_a_glob_limits_the_check_and_leaves_the_last_result(started, catalog):
    running = await started(PRESS + SELL)
    catalog.restore(None)
    assert {each["job"] for each in await verify(running, "--job", "se*")} == {"sell"}
    assert await last_check(running) is None
    mistyped = await run(running, "--job", "sel")
    assert mistyped.returncode == 1
    assert "no job of t matches 'sel'" in mistyped.stderr


UNREADABLE = {
    "a proxy's 404": (lambda: web.Response(status=404, **PAGE), "404: a web page"),
    "a login page": (lambda: web.Response(**PAGE), "a web page; check url and auth"),
    "no right": (lambda: web.Response(status=403, text="read only"), "403: read only"),
    "an error": (lambda: web.Response(status=500, text="no database"), "500: no database"),
    "another shape": (lambda: web.json_response([7]), "not as expected"),
}


async def test_a_catalog_that_cannot_be_read_has_nothing_missing(started, catalog):
    running = await started(PRESS)
    for answer, why in UNREADABLE.values():
        catalog.pages.fault = lambda it, answer=answer: answer() if "/jobs" in it.path else None
        done = await run(running, "--heal", "--yes")
        assert (done.returncode, done.stdout) == (1, "")
        assert "t could not be checked" in done.stderr
        assert why in done.stderr
    await catalog.stop()
    assert await verify(running, code=1) == []
    assert len(catalog.events) == len(PRESS)
    assert await running.metric("verify_failed") == 1


async def test_one_job_that_cannot_be_read_leaves_the_others_checked(started, catalog):
    running = await started(PRESS + SELL)
    catalog.restore(None)
    catalog.pages.fault = lambda it: web.Response(status=500) if "press" in it.path else None
    done = await run(running)
    assert "missing_job sell in orchard" in done.stdout
    assert "press in orchard" not in done.stdout
    assert "Not all of t was checked" in done.stdout


async def test_a_busy_catalog_is_asked_again_and_never_quickly(started, catalog):
    running = await started([e for n in range(20) for e in step(f"j{n}", n, f"a{n}", f"b{n}")])
    statuses = itertools.chain([429, 503], itertools.repeat(None))
    catalog.pages.fault = lambda _: (status := next(statuses)) and web.Response(status=status)
    assert (await found(running))[0] == []
    catalog.pages.requests.clear()
    began = time.monotonic()
    await found(running)
    assert (len(catalog.pages.requests) - 1) / (time.monotonic() - began) <= REQUESTS_PER_SECOND


async def test_a_pending_event_is_no_difference(started, catalog):
    running = await started(PRESS + SELL)
    await running.run("pause", "t")
    await running.accept(*step("press", 50, "apples", "cider"), *step("new", 60, "a", "b"))
    differences, result = await found(running)
    assert (differences, result["jobs"], result["not_compared"]) == ([], 1, 2)

    catalog.restore(None)
    done = await run(running, "--heal", "--yes")
    assert done.returncode == 1
    assert "t is paused, and healing sends it events" in done.stderr


async def test_a_dead_letter_is_named_as_the_cause(gateway, catalog):
    catalog.fault = lambda event: 422
    running = await gateway(targets={"t": catalog.target()})
    await running.accept(*PRESS)
    await running.drained()
    assert {each["detail"] for each in await verify(running)} == {"event 2 is a dead letter"}


async def test_what_cannot_be_done_is_refused_with_the_cause(gateway, backend):
    running = await gateway(targets={"t": (await backend()).target()})
    refusals = {
        ("verify", "--target", "t"): "the backend of t cannot be read: its type is openlineage",
        ("verify", "--target", "other"): "other",
        ("verify", "--target", "t", "--yes"): "--yes has no effect without --heal",
        ("replay", "--target", "t", "--latest", "--since", "1h"): "takes no filter",
    }
    for command, why in refusals.items():
        done = await running.run(*command)
        assert (done.returncode > 0, why in done.stderr) == (True, True), done.stderr

    running.write_config(targets={"t": running.config["targets"]["t"] | {"verify_hours": 1}})
    assert "verify_hours: this backend cannot be read" in (await running.run("check")).stderr


async def test_diff_and_status_point_to_what_a_change_needs(gateway, catalog, tmp_path):
    running = await gateway(targets={"t": catalog.target()})
    await running.accept(*PRESS)
    await running.drained()
    targets = {"t": catalog.target(**RENAMED), "new": catalog.target()}
    (draft := tmp_path / "draft.yaml").write_text(yaml.safe_dump({"targets": targets}))
    notes = (await running.run("diff", draft)).stderr
    assert "`verify --target t --heal` removes them" in notes
    assert "replay --target new --latest" in notes

    assert "--heal" not in (await running.run("status")).stdout
    await reconfigure(running, **targets)
    assert "`verify --target t --heal` removes" in (await running.run("status")).stdout


async def test_verify_hours_checks_without_healing(started, catalog):
    running = await started(night(1), verify_hours=1e-4)
    catalog.restore(None)

    async def all_are_missed():
        result = await last_check(running)
        return result and result["differences"].get("missing_job") == 5

    await until(all_are_missed)
    assert await running.metric("verify_differences", target="t", kind="missing_job") == 5
    assert "differences; `verify --target t` lists them" in (await running.run("status")).stdout
    assert catalog.events == []


async def test_a_restart_keeps_the_result_and_the_schedule(gateway, catalog):
    running = await gateway(targets={"t": catalog.target(verify_hours=24)})
    first = await until(lambda: last_check(running))
    await running.stop()
    targets = running.config["targets"] | {"new": catalog.target(verify_hours=24)}
    running.write_config(targets=targets)
    await running.start()
    await until(lambda: last_check(running, "new"))
    assert await last_check(running) == first


@pytest.mark.parametrize("buffer", [{"ephemeral": True}, {"keep_latest_days": 0}], ids=str)
async def test_with_nothing_kept_it_says_that_it_knows_no_job(gateway, catalog, buffer):
    running = await gateway(buffer=AT_ONCE | buffer, targets={"t": catalog.target()})
    await running.accept(*PRESS)
    await running.drained()

    async def is_forgotten():
        return not (await running.run("export")).stdout and not (await found(running))[1]["jobs"]

    await until(is_forgotten)
    assert "The gateway has no events" in (await run(running)).stdout

"""Whose a name is, in the real process: through restarts, replays, an upgrade and the commands."""

import pytest
import yaml

from tests.cli.test_datasets import draft_of
from tests.discovery.support import namesake, path, writing, written
from tests.support.events import facet, number_of
from tests.support.waiting import until

LAKE = {"metalake": "lake"}
OWNED, APART = "spark_catalog.db.t", "hive://dev:9083/db.t"
PROD, DEV = namesake("prod"), namesake("dev")


@pytest.fixture
async def target(backend):
    return await backend()


@pytest.fixture
async def running(gateway, target):
    targets = {"a": target.target(identifiers="gravitino"), "plain": {"type": "file", "path": "a"}}
    targets["plain"]["identifiers"] = "original"
    running = await gateway(rewrite=LAKE, targets=targets)
    await running.accept(writing(PROD, number=0), writing(DEV, number=1))
    await running.accept(writing(path("other", "db.other"), number=2))
    await running.drained()
    assert written(target.events) == [OWNED, APART, "spark_catalog.db.other"]
    target.events.clear()
    return running


@pytest.mark.parametrize("is_upgrade", [False, True])
async def test_the_owner_outlasts_a_kill_and_holds_in_a_replay_and_in_preview(
    cli, running, target, events_file, is_upgrade
):
    await running.kill()
    for file in running.directory.glob("data/learned.db*") if is_upgrade else ():
        file.unlink()
    await running.start()
    # Large enough for the worker process, which must know the owners too.
    large = DEV | {"facets": DEV["facets"] | {"documentation": facet(description="x" * 300_000)}}
    await running.accept(writing(large, number=3))
    await until(lambda: target.events)
    assert written(target.events) == [APART]
    shown = await cli(running, "preview", events_file(writing(DEV)), "--json", "-t", "a")
    assert written([shown.lines[0]["body"]]) == [APART]

    await cli(running, "replay", "--target", "a", "--since", "1h", "--yes")
    await until(lambda: len(target.events) == 5)
    assert written(sorted(target.events[1:], key=number_of))[:2] == [OWNED, APART]


async def test_owners_are_listed_and_the_config_changes_them(cli, running, target):
    for _ in ("running", "stopped"):
        [line] = (await cli(running, "datasets", "--owners", "--json")).lines
        assert line.pop("since").startswith("20")
        assert line == {
            "target": "a",
            "name": OWNED,
            "owner": "hive://prod:9083",
            "refused": ["hive://dev:9083"],
        }
        found = await cli(running, "datasets", "--owners", "--search", "OTHER", "--json")
        assert [each["owner"] for each in found.lines] == ["hive://metastore:9083"]
        assert "hive://dev:9083" in (await cli(running, "datasets", "--owners")).stdout
        assert "No name" in (await cli(running, "datasets", "--owners", "-t", "plain")).stderr
        await cli(running, "datasets", "--owners", "-t", "nope", exits=1)
        await cli(running, "datasets", "--owners", "--suggest", exits=2)

        sources = [{"namespace": "hive://prod", "catalog": "old"}]
        draft = draft_of(running, rewrite=LAKE | {"sources": sources})
        changes = (await cli(running, "diff", draft, "--json")).lines
        assert {each["before"]["name"]: each["after"]["name"] for each in changes} == {
            OWNED: "old.db.t",
            APART: OWNED,
        }
        await running.stop()

    draft.replace(running.config_file)
    assert (await cli(running, "datasets", "--owners", "--json")).lines == []


async def test_a_rewrite_that_is_added_later_keeps_the_backlog_apart(gateway, target):
    running = await gateway(targets={})
    await running.accept(writing(PROD, number=0), writing(DEV, number=1))
    running.write_config(rewrite=LAKE, targets={"a": target.target(identifiers="gravitino")})
    await until(lambda: len(target.events) == 2)
    assert written(target.events) == [OWNED, APART]


async def test_the_suggestion_for_a_target_with_its_own_rewrite_stands_under_it(
    cli, gateway, target, events_file
):
    targets = {"own": target.target(rewrite=LAKE), "a": target.target(identifiers="gravitino")}
    running = await gateway(rewrite=LAKE, targets=targets)
    events = writing(PROD, number=0), writing(DEV, number=1)
    await running.accept(*events)
    printed = (await cli(running, "datasets", "--suggest")).stdout
    suggested = yaml.safe_load(printed.replace("CHANGE_ME", "named"))
    block = {"sources": [{"namespace": "hive://dev:9083", "catalog": "named_1"}]}
    assert suggested == {"rewrite": block, "targets": {"own": {"rewrite": block}}}
    targets["own"]["rewrite"] = LAKE | block
    draft = draft_of(running, rewrite=LAKE | block, targets=targets)
    await cli(None, "preview", events_file(*events), "--fail-on", "unresolved", "--config", draft)

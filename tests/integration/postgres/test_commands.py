"""The commands, through a replica that does not deliver and straight from the database."""

import asyncio
import json
import os

import pytest
import yaml

from tests.discovery.support import path, writing
from tests.standins.gravitino_metadata import MetadataApi
from tests.standins.marquez import Marquez
from tests.support.events import number_of, recorded, run_event
from tests.support.waiting import until


@pytest.fixture
async def hub(backend):
    return await backend()


@pytest.fixture
def replicas(gateway, settings, hub):
    """`await replicas(count)` starts them, and returns them with the one that delivers first."""

    async def start(count=2, **config):
        config = {"buffer": settings, "targets": {"hub": hub.target()}, **config}
        leader = await gateway(**config)
        await until(lambda: leader.metric("delivering"))
        return [leader, *await asyncio.gather(*(gateway(**config) for _ in range(count - 1)))]

    return start


@pytest.fixture(params=[{}, {"token": "quince-and-medlar"}], ids=["open", "token"])
def admin(request):
    return request.param


@pytest.fixture
def status_when(cli):
    async def wait(replica, condition):
        async def met():
            [status] = (await cli(replica, "status", "--json")).lines
            return condition(status) and status

        return await until(met)

    return wait


def line_with(text, shown):
    return next(line for line in shown.stdout.splitlines() if text in line)


def change_config(replica, **changes):
    replica.write_config(**replica.config | changes)


async def test_status_tells_of_every_replica(cli, replicas, hub, admin, status_when):
    hub.fault = lambda _: 503
    leader, follower, third = await replicas(3, admin=admin)
    await third.accept(run_event())
    assert (await third.post({**run_event("stone_plums"), "run": 7})).status == 400
    change_config(third, targets={"other": hub.target()})
    status = await status_when(
        follower,
        lambda status: (
            status["refusals"]
            and status["targets"]["hub"]["state"] == "retrying"
            and any(each["problem"] for each in status["replicas"])
        ),
    )
    assert [each["job"] for each in status["refusals"]] == ["stone_plums"]
    assert (status["targets"]["hub"]["pending"], status["delivery_problem"]) == (1, None)

    shown = await cli(follower, "status")
    assert line_with(f":{leader.port} ", shown).endswith("delivers")
    assert line_with(f":{follower.port} ", shown).endswith("stands by")
    assert "other targets (other)" in line_with(f":{third.port}:", shown)
    assert "503" in line_with("hub: last error", shown)
    assert "stone_plums" in shown.stdout

    urls = ("--url", follower.admin_url, "--url", third.admin_url)
    [both] = (await cli(follower, "status", "--json", *urls)).lines
    assert (both["targets"]["hub"]["pending"], len(both["replicas"])) == (1, 2)
    assert (await cli(follower, "status", *urls)).stdout.count("stone_plums") == 1
    if admin:
        refused = await cli(None, "pause", "hub", "--url", follower.admin_url, exits=1)
        assert "needs its admin.token" in refused.stderr


async def test_a_follower_reads_what_all_accepted(cli, replicas, hub, admin, tmp_path):
    leader, follower = await replicas(admin=admin)
    await cli(follower, "pause", "hub")
    events = [run_event(f"job{n % 2}", n, pad=os.urandom(100_000).hex()) for n in range(30)]
    for number, event in enumerate(events):
        await (leader, follower)[number % 2].accept(event)

    for options in ((), ("--all",), ("--target", "hub")):
        exported = (await cli(follower, "export", *options)).stdout
        assert len(exported) > 5_000_000
        assert [json.loads(line) for line in exported.splitlines()] == events
    traced = (await cli(follower, "trace", "--job", "job1", "--limit", 1)).stdout
    assert "the target is paused" in traced
    assert len((await cli(follower, "trace", "--dataset", "pears", "--json")).lines) == 30
    listed = (await cli(follower, "datasets")).stdout
    assert "orchard.public.pears" in listed
    assert "orchard.public.juice" in listed
    draft = tmp_path / "draft.yaml"
    picky = hub.target(filter={"exclude": {"job_names": ["job0"]}})
    draft.write_text(yaml.safe_dump({"targets": {"hub": picky}}))
    assert "15 events newly skipped" in (await cli(follower, "diff", draft)).stdout

    assert hub.events == []
    await cli(follower, "resume", "hub")
    await follower.drained()
    assert hub.events == events


async def test_a_follower_replays_purges_and_forgets(cli, replicas, hub, admin, status_when):
    hub.fault = lambda _: 422
    leader, follower = await replicas(admin=admin)
    await leader.accept(run_event("press", inputs=[], outputs=[]))
    await follower.accept(run_event("bottle", inputs=[], outputs=[]))
    await follower.drained()
    letters = (await cli(follower, "dead-letters", "list", "--json")).lines
    ids = {letter["job"]: letter["id"] for letter in letters}
    [shown] = (await cli(follower, "dead-letters", "show", ids["press"], "--json")).lines
    assert (shown["status"], shown["event"]["job"]["name"]) == (422, "press")
    assert len((await cli(follower, "export", "--dead-letters")).stdout.splitlines()) == 2

    hub.fault = lambda _: asyncio.sleep(0.5)
    await cli(follower, "dead-letters", "replay", ids["press"], "--wait")
    assert hub.numbers() == {"press": [0]}
    assert (await cli(follower, "dead-letters", "purge", "-y", "--json")).lines == [{"purged": 1}]
    await cli(follower, "replay", "-t", "hub", "--job", "press", "--wait")
    assert hub.numbers() == {"press": [0, 0]}

    await cli(follower, "pause", "hub")
    await follower.accept(run_event("label"))
    for each in (leader, follower):
        change_config(each, targets={"new": hub.target()})
    await status_when(follower, lambda status: status["targets"]["hub"]["removed"])
    forgotten = await cli(follower, "forget-target", "hub", "-y", "--json")
    assert forgotten.lines == [{"target": "hub", "deleted": 1}]
    assert [*(await cli(follower, "status", "--json")).lines[0]["targets"]] == ["new"]


async def test_history_through_a_follower_ends_with_the_live_state(
    cli, replicas, backend, hub, admin, events_file, tmp_path
):
    other, source = await backend(), await backend(Marquez)
    targets = {"hub": hub.target(), "other": other.target()}
    leader, follower = await replicas(admin=admin, targets=targets)
    await leader.accept(run_event(number=9))
    await follower.drained()

    sent = await cli(follower, "send", events_file(run_event(number=1)), "-t", "hub", "--json")
    assert (sent.lines[0]["accepted"], sent.lines[0]["sent_again"]) == (1, 1)
    await follower.drained()
    assert [*map(number_of, hub.events)] == [9, 1, 9]

    source.events = [run_event(number=2), run_event(number=3)]
    state = ("--state", tmp_path / "state")
    await cli(follower, "import", "--from-marquez", source.url, "-t", "other", *state)
    await follower.drained()
    assert [*map(number_of, other.events)] == [9, 2, 3, 9]
    assert len(hub.events) == 3


async def test_preview_has_the_names_that_the_leader_stored(
    cli, replicas, backend, hub, events_file
):
    lake = await backend(
        MetadataApi,
        catalogs={"files": ("fileset", {})},
        objects={"files.raw.landing": {"default": "s3://lake/landing"}},
    )
    rewrite = {"metalake": "lake", "discover": {"url": lake.url}}
    leader, follower = await replicas(rewrite=rewrite)
    await leader.accept(writing(path("t", "db.pears")))
    bare = writing(path("t"), path("landing"), number=1)
    await follower.accept(bare)
    await follower.drained()
    await lake.stop()

    [previewed] = (await cli(follower, "preview", events_file(bare), "--json")).lines
    names = [each["name"] for each in previewed["body"]["outputs"]]
    assert names == ["spark_catalog.db.pears", "files.raw.landing"]
    assert previewed["body"] == hub.events[-1]


async def test_while_none_delivers_the_commands_say_why(cli, gateway, settings, hub, status_when):
    config = {"buffer": settings, "targets": {"hub": hub.target()}}
    first = await gateway(**config)
    await until(lambda: first.metric("delivering"))
    await first.stop()
    config["buffer"] = {**settings, "await_migration": True}
    one, two = await asyncio.gather(gateway(**config), gateway(**config))
    await one.accept(run_event())

    urls = ("--url", one.admin_url, "--url", two.admin_url)
    [status] = (await cli(None, "status", "--json", *urls)).lines
    assert (status["targets"]["hub"]["state"], status["targets"]["hub"]["pending"]) == (
        "stopped",
        1,
    )
    assert "await_migration" in line_with("No replica delivers:", await cli(one, "status"))
    assert "no replica delivers" in (await cli(one, "trace", "--job", "a", exits=1)).stderr

    await asyncio.gather(one.stop(), two.stop())
    assert "no gateway is running" in line_with("No replica", await cli(one, "status"))
    assert json.loads((await cli(one, "export")).stdout) == run_event()
    unsorted = await cli(one, "trace", "--job", "press_pears", exits=1)
    assert "only `status` and `export` cover" in unsorted.stderr


async def test_reading_the_database_does_not_call_a_running_gateway_stopped(
    cli, gateway, replicas, hub, status_when
):
    hub.fault = lambda _: 503
    [leader] = await replicas(1)
    await leader.accept(run_event())
    await until(lambda: hub.requests)
    elsewhere = await gateway(start=False, **leader.config | {"server": {}, "admin": {}})

    asked = await cli(elsewhere, "status", "--json")
    [status] = asked.lines
    assert (status["running"], status["targets"]["hub"]["state"]) == (True, "unknown")
    assert f":{leader.port} delivers" in asked.stderr
    assert "unknown" in line_with("openlineage", await cli(elsewhere, "status"))
    traced = (await cli(elsewhere, "trace", "--job", "press_pears")).stdout
    assert "pending" in traced
    assert "stopped" not in traced
    assert "--url" in (await cli(elsewhere, "pause", "hub", exits=1)).stderr


async def test_with_the_database_away_the_commands_name_it(cli, gateway, own_postgres, hub):
    running = await gateway(buffer=own_postgres.buffer(), targets={"hub": hub.target()})
    await until(lambda: running.metric("delivering"))
    own_postgres.halt()
    assert "PostgreSQL" in (await cli(running, "status", exits=1)).stderr
    await running.kill()
    assert "PostgreSQL" in (await cli(running, "status", exits=1)).stderr


async def test_a_database_that_hangs_up_is_named_and_not_taken_for_a_bug(cli, gateway):
    async def hang_up(reader, writer):
        await reader.read(1000)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"postgresql://lineage@127.0.0.1:{server.sockets[0].getsockname()[1]}/lineage"
        stopped = await gateway(start=False, buffer={"type": "postgres", "url": url})
        said = (await cli(stopped, "status", exits=1)).stderr
    assert "Error: buffer: PostgreSQL" in said
    assert "closed the connection unexpectedly" in said


async def test_jobs_without_outputs_are_the_same_at_every_replica(cli, replicas, status_when):
    leader, follower = await replicas()
    start, end = (run_event("press.append_data", event_type=e) for e in ("START", "COMPLETE"))
    await leader.accept(start)
    await follower.accept(end | {"outputs": []}, *recorded("recordings/stream-no-output"))
    await leader.accept(*recorded("recordings/connector-stock"))

    async def listed(replica):
        def is_whole(status):
            return [each["count"] for each in status["jobs_without_outputs"] or ()] == [5, 1]

        return (await status_when(replica, is_whole))["jobs_without_outputs"]

    found = await listed(follower)
    assert await listed(leader) == found
    assert await leader.metric("jobs_without_outputs") == 6
    await leader.stop()
    await until(lambda: follower.metric("delivering"))
    assert await listed(follower) == found
    await follower.stop()
    assert await listed(follower) == found

"""Finding the gateway: replicas, tokens, and the buffer of one that is stopped."""

import asyncio
import json
import shutil
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry

from gateway.admin.api import Api
from gateway.admin.app import create_admin_app
from gateway.admin.cached_answer import CachedAnswer
from gateway.admin.replies import errors_as_json
from gateway.admin.verify_api import RenamedCounts
from gateway.buffer.admin import Backlog, BufferStatus, Replayed
from gateway.buffer.protocol import Unavailable
from gateway.config.root import Config
from tests.support.events import number_of, run_event
from tests.support.ports import free_port

TOKEN = "quince-and-medlar"


async def test_commands_cover_each_replica_and_say_which(cli, gateway, backend):
    target = await backend()
    target.fault = lambda _: 422
    one, two = [await gateway(targets={"t": target.target()}) for _ in range(2)]
    await one.accept(run_event(number=0))
    await two.accept(run_event(number=1), run_event(number=2))
    await one.drained()
    await two.drained()
    both = ("--url", one.admin_url, "--url", two.admin_url)
    by_event = [one.admin_url, two.admin_url, two.admin_url]

    letters = (await cli(None, "dead-letters", "list", "--json", *both)).lines
    assert [letter["replica"] for letter in letters] == by_event
    traced = (await cli(None, "trace", "--job", "press_pears", "--json", *both)).lines
    assert [event["replica"] for event in traced] == by_event
    ambiguous = await cli(None, "dead-letters", "purge", letters[0]["id"], "-y", *both, exits=2)
    assert "one --url" in ambiguous.stderr

    await cli(two, "pause", "t")
    [status] = (await cli(None, "status", "--json", *both)).lines
    assert [each["targets"]["t"]["state"] for each in (status, *status["replicas"].values())] == [
        "failing",
        "failing",
        "paused",
    ]
    assert status["targets"]["t"]["dead_letters"] == 3
    shown = (await cli(None, "status", *both)).stdout
    assert shown.index(one.admin_url) < shown.index(two.admin_url) < shown.index("paused")

    absent = f"http://127.0.0.1:{free_port()}"
    partly = await cli(None, "resume", "t", "--url", absent, *both, exits=1)
    assert f"cannot reach {absent}" in partly.stderr
    assert f"{two.admin_url}: Resumed t." in partly.stdout

    # Two addresses of one buffer, as with replicas: it counts once and is acted on once.
    shared = ("--url", two.admin_url, "--url", f"http://localhost:{two.admin_port}")
    [status] = (await cli(None, "status", "--json", *shared)).lines
    assert (len(status["replicas"]), status["targets"]["t"]["dead_letters"]) == (2, 2)
    target.fault = None
    replayed = await cli(None, "replay", "-t", "t", "--since", "1h", "--wait", "--json", *shared)
    assert len(replayed.lines) == 1
    assert target.numbers() == {"press_pears": [1, 2]}

    for stranger in (one.url, target.url):
        assert "admin.port?" in (await cli(None, "status", "--url", stranger, exits=1)).stderr


async def test_the_token_comes_from_the_config_a_flag_or_a_variable(cli, gateway):
    running = await gateway(admin={"token": TOKEN})
    by_url = ("status", "--url", running.admin_url)
    await cli(running, "status", env={"LINEAGE_GATEWAY_ADMIN__HOST": "0.0.0.0"})
    await cli(running, *by_url)
    await cli(None, "status", env={"LINEAGE_GATEWAY_CONFIG": str(running.config_file)})
    await cli(None, *by_url, "--token", TOKEN)
    await cli(None, *by_url, env={"LINEAGE_GATEWAY_ADMIN__TOKEN": TOKEN})
    assert "needs its admin.token" in (await cli(None, *by_url, exits=1)).stderr
    assert "refused the token" in (await cli(running, "status", "--token", "no", exits=1)).stderr


async def test_a_stranded_buffer_is_read_and_drained(cli, gateway, backend, tmp_path):
    down, fresh = await backend(), await backend()
    down.fault = lambda event: 503 if number_of(event) else 422
    stranded = await gateway(targets={"t": down.target()})
    await stranded.accept(run_event("rejected"))
    await stranded.drained()
    events = [run_event(job, number, big=10**30) for number in (1, 2, 3) for job in "ab"]
    await stranded.accept(*(json.dumps(event, indent="\t").encode() for event in events))
    await stranded.kill()

    status = await cli(stranded, "status", "--json")
    assert "No gateway is running" in status.stderr
    assert (status.lines[0]["running"], status.lines[0]["targets"]["t"]["pending"]) == (False, 6)
    assert status.lines[0]["targets"]["t"]["type"] == "openlineage"
    assert "the gateway is stopped" in (await cli(stranded, "trace", "--job", "a")).stdout

    volume = shutil.move(stranded.directory / "data", tmp_path / "volume")
    assert "data" in (await cli(stranded, "status", exits=1)).stderr.splitlines()[-1]
    assert not (stranded.directory / "data").exists()
    direct = ("--buffer", volume, "--config", "lost.yaml")
    [status] = (await cli(None, "status", "--json", *direct)).lines
    assert status["buffer"]["max_bytes"] is None
    [letter] = (await cli(None, "dead-letters", "list", "--json", *direct)).lines
    assert "rejected" in (await cli(None, "dead-letters", "show", letter["id"], *direct)).stdout

    successor = await gateway(targets={"t": fresh.target()})
    exported = await successor.run("export", "--buffer", volume)
    assert len(exported.stdout.splitlines()) == 6
    sent = await successor.run("send", stdin=exported.stdout.encode())
    assert (sent.returncode, sent.stdout) == (0, "6 events accepted.\n")
    await successor.drained()
    assert sorted(fresh.events, key=lambda e: e["job"]["name"]) == events[::2] + events[1::2]


@pytest.fixture
def replaying(aiohttp_server):
    """`await replaying(...)` serves a buffer that queues one letter, and has these statuses."""

    async def serve(*statuses):
        admin = SimpleNamespace(
            replay_dead_letters=AsyncMock(return_value=Replayed(chosen=1, queued=1, jobs=1)),
            status=AsyncMock(side_effect=statuses),
        )
        nothing = {"refusals": list, "indexes": list, "health": dict, "receivers": dict}
        runtime = SimpleNamespace(
            config=Config(),
            buffer_admin=admin,
            buffer_identity="one",
            config_problem=None,
            **nothing,
        )
        app = web.Application(middlewares=[errors_as_json])
        no_jobs = CachedAnswer("jobs", lambda: asyncio.sleep(0, []))
        app.add_routes(Api(runtime, None, None, no_jobs, RenamedCounts(runtime)).routes())
        return "--url", (await aiohttp_server(app)).make_url("")

    return serve


@pytest.mark.parametrize(
    "status",
    [BufferStatus(type="sqlite", targets={}, problem="a bad page"), Unavailable("a bad page")],
)
async def test_a_buffer_without_figures_is_not_taken_for_an_empty_one(cli, replaying, status):
    url = await replaying(status, status)
    waited = await cli(None, "dead-letters", "replay", "--wait", *url, exits=1)
    assert "queued, but cannot be followed" in waited.stderr
    assert "a bad page" in waited.stderr
    assert "a bad page" in (await cli(None, "pause", "t", *url, exits=1)).stderr


async def test_a_wait_goes_on_while_no_replica_delivers_and_says_so(cli, replaying):
    behind = {"t": Backlog(pending=1, oldest_pending_seconds=600)}
    url = await replaying(
        BufferStatus(type="postgres", targets=behind, migration="running"),
        BufferStatus(type="postgres", targets={"t": Backlog()}),
    )
    waited = await cli(None, "dead-letters", "replay", "--wait", *url)
    assert "Waiting for t: no replica delivers; `migrate` has not finished" in waited.stderr
    assert "All were sent" in waited.stderr


async def test_an_export_that_breaks_off_is_a_failure(cli, aiohttp_server):
    async def export(target, dead_letters):
        yield b'{"whole": true}'
        raise Unavailable("the disk went away")

    admin = SimpleNamespace(export=export, status=AsyncMock(side_effect=Unavailable))
    runtime = SimpleNamespace(
        config=Config(),
        buffer_admin=admin,
        registry=CollectorRegistry(),
        ask_leader=None,
        buffer_identity="one",
    )
    server = await aiohttp_server(create_admin_app(runtime))
    broken = await cli(None, "export", "--url", server.make_url(""), exits=1)
    assert "no full answer" in broken.stderr
    assert "Exported" not in broken.stderr

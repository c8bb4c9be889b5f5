import asyncio
import json
import signal

import pytest

from tests.standins.gravitino_metadata import MetadataApi
from tests.support.events import run_event
from tests.support.waiting import until


def has_logged(process, message):
    return any(line["event"] == message for line in process.logs())


async def test_sigterm_cuts_a_long_backoff_short_and_drains(gateway, backend):
    target = await backend()
    target.fault = lambda _: 503
    retry = {"initial_seconds": 3600, "max_seconds": 3600}
    process = await gateway(targets={"a": target.target(retry=retry)})
    await process.accept(*(run_event(number=n) for n in range(5)))
    await until(lambda: target.requests)
    process.process.send_signal(signal.SIGTERM)
    await until(lambda: len(target.requests) > 2)
    async with process.session.get(f"{process.admin_url}/readyz") as response:
        assert response.status == 503
    target.fault = None
    assert await process.stop() == 0
    assert target.numbers() == {"press_pears": [0, 1, 2, 3, 4]}
    assert process.logs()[-1]["pending"] == {}


async def test_what_is_left_at_the_deadline_is_logged_and_stays_queued(gateway, backend):
    hanging, well = await backend(), await backend()
    hanging.fault = lambda _: asyncio.Event().wait()
    targets = {"hanging": hanging.target(), "well": well.target()}
    process = await gateway(server={"shutdown_seconds": 0.5}, targets=targets)
    await process.accept(*(run_event(number=n) for n in range(3)))
    await until(lambda: hanging.requests and len(well.events) == 3)
    await process.drained("well")
    assert await process.stop() == 0
    assert process.logs()[-1]["pending"] == {"hanging": 3}
    hanging.fault = None
    await process.start()
    await process.drained()
    assert hanging.numbers() == well.numbers() == {"press_pears": [0, 1, 2]}


async def test_a_request_that_is_half_sent_is_finished_and_delivered(gateway, backend):
    target = await backend()
    process = await gateway(targets={"a": target.target()})
    body = json.dumps(run_event()).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", process.port)
    head = f"POST / HTTP/1.1\r\nHost: gateway\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body[:100])
    await until(lambda: process.metric("in_flight_bytes"))
    process.process.send_signal(signal.SIGTERM)

    async def refuses_connections():
        try:
            (await asyncio.open_connection("127.0.0.1", process.port))[1].close()
        except OSError:
            return True
        return False

    await until(refuses_connections)
    writer.write(body[100:])
    assert (await reader.read()).startswith(b"HTTP/1.1 200")
    writer.close()
    assert await process.stop() == 0
    assert len(target.events) == 1


async def test_ctrl_c_ends_the_drain(gateway, backend):
    target = await backend()
    target.fault = lambda _: 503
    process = await gateway(server={"shutdown_seconds": 3600}, targets={"a": target.target()})
    await process.accept(run_event())
    process.process.send_signal(signal.SIGINT)
    await until(lambda: has_logged(process, "stopping"))
    assert await process.stop(signal.SIGINT) == 0
    assert process.logs()[-1]["pending"] == {"a": 1}


EPHEMERAL = {"ephemeral": True}


def lost(process):
    lines = (line for line in process.logs() if line["event"] == "lost")
    return {(line["target"], line["job"], line["run_id"]): line["events"] for line in lines}


def of_run(job):
    return job, run_event(job)["run"]["runId"]


async def test_an_ephemeral_buffer_names_the_runs_that_it_loses_and_exits_with_1(gateway, backend):
    down, well = await backend(), await backend()
    down.fault = lambda _: 503
    targets = {"down": down.target(), "well": well.target()}
    process = await gateway(server={"shutdown_seconds": 0.5}, buffer=EPHEMERAL, targets=targets)
    of_no_run = {key: run_event("plan")[key] for key in ("eventTime", "producer", "job")}
    await process.accept(run_event("wash", 0), run_event("wash", 1), run_event("press"), of_no_run)
    await process.drained("well")
    assert await process.stop() == 1
    assert lost(process) == {
        ("down", *of_run("wash")): {"pending": 2},
        ("down", *of_run("press")): {"pending": 1},
        ("down", "plan", None): {"pending": 1},
    }
    last = process.logs()[-1]
    assert (last["event"], last["pending"]) == ("stopped; undelivered events are lost", {"down": 4})


@pytest.mark.parametrize("ephemeral", [True, False])
async def test_dead_letters_are_lost_only_with_an_ephemeral_buffer(gateway, backend, ephemeral):
    target = await backend()
    target.fault = lambda event: 400 if event["job"]["name"] == "wash" else None
    process = await gateway(buffer={"ephemeral": ephemeral}, targets={"a": target.target()})
    await process.accept(run_event("wash"), run_event("press"))
    assert await process.stop() == int(ephemeral)
    assert lost(process) == ({("a", *of_run("wash")): {"rejected": 1}} if ephemeral else {})


async def test_so_are_the_events_of_a_gateway_with_no_target(gateway):
    process = await gateway(buffer=EPHEMERAL)
    await process.accept(run_event("wash"))
    assert await process.stop() == 1
    assert lost(process) == {("(no target)", *of_run("wash")): {"pending": 1}}


async def test_so_are_a_paused_targets_events(gateway, backend):
    process = await gateway(buffer=EPHEMERAL, targets={"a": (await backend()).target()})
    assert (await process.run("pause", "a")).returncode == 0
    await process.accept(run_event("wash"))
    assert await process.stop() == 1
    assert lost(process) == {("a", *of_run("wash")): {"pending": 1}}


@pytest.mark.parametrize("comes_back", [True, False])
async def test_an_ephemeral_buffer_waits_for_the_discovery_that_holds_its_events(
    gateway, backend, comes_back
):
    target, gravitino = await backend(), await backend(MetadataApi)
    await gravitino.stop()
    discover = {"url": gravitino.url, "refresh_seconds": 0.5}
    process = await gateway(
        server={"shutdown_seconds": 50 if comes_back else 0.5},
        buffer=EPHEMERAL,
        rewrite={"metalake": "lake", "discover": discover},
        targets={"a": target.target()},
    )
    await process.accept(run_event("wash"))
    process.process.send_signal(signal.SIGTERM)
    await until(lambda: has_logged(process, "stopping"))
    if comes_back:
        failures = await process.metric("discovery_failures_total")

        async def has_failed_again():
            return await process.metric("discovery_failures_total") > failures

        await until(has_failed_again)
        await gravitino.start()
    assert (await process.stop(), len(target.events)) == ((0, 1) if comes_back else (1, 0))
    assert list(lost(process)) == ([] if comes_back else [("a", *of_run("wash"))])

"""What producers see of the real process."""

import asyncio
import contextlib
import gzip
import io
import json
import sys
from pathlib import Path

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, Run, RunEvent, RunState
from openlineage.client.uuid import generate_new_uuid

from tests.ingest.helpers import SECRET, as_bytes, holding, holding_raw, wide_event, without
from tests.support.events import PRODUCER, run_event, sample
from tests.support.waiting import until

KEY = "spark-key"
AUTH = {"api_keys": [{"name": "spark", "key": KEY}]}
MB = 1000 * 1000


def _emit(transport, job):
    client = OpenLineageClient(config={"transport": transport})
    run = Run(str(generate_new_uuid()))
    for state in (RunState.START, RunState.COMPLETE):
        client.emit(
            RunEvent(
                eventType=state,
                eventTime="2026-03-04T05:06:07",
                run=run,
                job=Job("orchard", job),
                producer=PRODUCER,
            )
        )
    client.close()


async def test_the_real_python_client_with_each_backends_documented_settings(gateway, backend):
    sink = await backend()
    running = await gateway(auth={**AUTH, "allow_anonymous": True}, targets={"a": sink.target()})
    keyed = {"url": running.url, "auth": {"type": "api_key", "apiKey": KEY}}
    transports = {
        "sync": keyed,
        "sync gzip": {**keyed, "compression": "gzip"},
        "async": {**keyed, "type": "async_http"},
        "async gzip": {**keyed, "type": "async_http", "compression": "gzip"},
        "gravitino": {**keyed, "endpoint": "/api/lineage"},
        "datahub": {
            "url": f"{running.url}/openapi/openlineage/",
            "endpoint": "api/v1/lineage",
            "auth": {"type": "api_key", "api_key": KEY},
        },
        "ilum": {"url": running.url, "endpoint": "/api/v1/lineage"},
    }
    await asyncio.gather(
        *(asyncio.to_thread(_emit, {"type": "http", **t}, job) for job, t in transports.items())
    )
    await until(lambda: len(sink.events) == 2 * len(transports))
    for job in transports:
        types = [event["eventType"] for event in sink.events if event["job"]["name"] == job]
        assert types == ["START", "COMPLETE"]
    assert await running.metric("events_accepted_total", key="anonymous") == 2
    assert await running.metric("events_refused_total") == 0

    # DataHub's page posts an event that has no schemaURL.
    path = "/openapi/openlineage/api/v1/lineage"
    assert (await running.post(without(run_event(), "schemaURL"), KEY, path)).status == 200


async def test_copies_are_stored_once_also_across_a_crash_but_a_replay_is_not(gateway, backend):
    sink = await backend()
    running = await gateway(targets={"a": sink.target()})
    first, second = sample("duplicates")
    answers = await asyncio.gather(*(running.post(event) for event in [first, second] * 3))
    [receipt] = {await answer.text() for answer in answers}
    assert {answer.status for answer in answers} == {200}
    assert await running.metric("events_duplicate_total") == 5
    await running.drained()
    assert sink.events == [first]

    await running.kill()
    await running.start()
    assert await (await running.post(first)).text() == receipt
    assert await running.metric("events_accepted_total") == 0
    for _ in range(2):
        await running.post(first, headers={"Lineage-Gateway-Replay": "again"})
    assert await running.metric("events_accepted_total") == 1
    await until(lambda: sink.requests[-1].get("Lineage-Gateway-Replay") == "again")


async def test_secrets_reach_no_disk_log_or_target_and_odd_numbers_arrive_whole(gateway, backend):
    sink = await backend()
    archive = {"type": "file", "path": "events.jsonl", "orchestrator": "spark"}
    running = await gateway(targets={"a": sink.target(), "archive": archive})
    await running.accept(*sample("secret-in-sql"), *sample("jdbc-params"))
    forms = ["mysql -p§", "<password>§</password>", "password: §", "mysql://u:123/§@db"]
    await running.accept(holding([form.replace("§", SECRET) for form in forms]))
    assert (await running.post(run_event(eventTime=SECRET))).status == 400
    numbers = b"[1e999,0.1234567890123456789012345,123456789012345678901234567890]"
    await running.accept(holding_raw(numbers))
    await running.drained()
    assert await running.metric("redactions_total") == 3 + len(forms)
    await running.stop()

    assert len(sink.events) == 4
    assert SECRET not in json.dumps(sink.events)
    assert numbers in (running.directory / "events.jsonl").read_bytes()
    for file in running.directory.rglob("*"):
        assert file.is_dir() or SECRET.encode() not in file.read_bytes(), file


def _tree_bytes(pid):
    """The resident memory of a process and all below it."""
    total = 0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_tree_bytes, children.read_text().split()))
    return total


@contextlib.asynccontextmanager
async def _staying_small_and_responsive(running):
    peaks, statuses = [], []

    async def watch():
        while True:
            peaks.append(_tree_bytes(running.process.pid))
            statuses.append((await running.post(run_event("small", len(peaks)))).status)
            await asyncio.sleep(0.05)

    watching = asyncio.create_task(watch())
    yield
    assert not watching.done(), watching.exception()
    watching.cancel()
    assert set(statuses) == {200}
    assert 10 * MB < max(peaks) < 1000 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
async def test_fifty_huge_events_at_once_and_a_gzip_bomb(gateway):
    running = await gateway(targets={"archive": {"type": "file", "path": "events.jsonl"}})
    # One body keeps this quick: a copy takes as much of ingest's time and memory as a new event.
    body = wide_event("wide", 25 * MB)
    bomb = gzip.compress(b" " * (64 * MB)) * 16

    async def post(data, **headers):
        url = f"{running.url}/api/v1/lineage"
        async with running.session.post(url, data=io.BytesIO(data), headers=headers) as response:
            return response.status

    async with _staying_small_and_responsive(running):
        assert set(await asyncio.gather(*(post(body) for _ in range(50)))) == {200, 503}
        assert await post(body) == 200
        assert await post(bomb, **{"Content-Encoding": "gzip"}) == 413
        await until(lambda: (running.directory / "events.jsonl").stat().st_size > 20 * MB)
    await running.drained()
    lines = (running.directory / "events.jsonl").read_bytes().splitlines()
    [delivered] = [line for line in lines if len(line) > MB]
    assert delivered.replace(b" ", b"") == body.replace(b" ", b"")


async def test_broken_http_gets_400_and_stores_nothing(gateway, backend, upload):
    running = await gateway(targets={"a": (await backend()).target()})
    reader, writer = await upload(running.port, {"Content-Length": 5000})
    writer.write(as_bytes(run_event()))
    writer.close()
    reader, writer = await upload(running.port, {"Transfer-Encoding": "chunked"})
    writer.write(f"{SECRET}\r\n".encode())
    assert b" 400 " in await reader.readline()
    reader, writer = await upload(running.port, {"Authorization": f"Bearer {SECRET}\x01"})
    assert b" 400 " in await reader.readline()
    await until(lambda: running.metric("events_refused_total", reason="bad_request"))
    assert await running.metric("events_accepted_total") == 0
    assert SECRET not in running.log_file.read_text()


@pytest.mark.parametrize("rest", [f"{SECRET}\r\n", f"1\r\n{SECRET}\r\n0\r\n\r\n"])
async def test_a_chunk_that_breaks_in_mid_body_gets_one_400_on_either_port(gateway, upload, rest):
    running = await gateway(targets={"archive": {"type": "file", "path": "events.jsonl"}})
    headers = {"Transfer-Encoding": "chunked", "Expect": "100-continue"}
    headers["Content-Type"] = "application/json"
    for port, path in (running.port, "/"), (running.admin_port, "/api/dead-letters/purge"):
        reader, writer = await upload(port, headers, path)
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
        writer.write(f"1\r\n{{\r\n{rest}".encode())
        head, body = (await asyncio.wait_for(reader.read(), 20)).split(b"\r\n\r\n")
        assert b" 400 " in head
        assert "wrongly chunked" in json.loads(body)["error"]
    assert await running.metric("events_refused_total", reason="bad_request") == 1
    assert await running.metric("in_flight_bytes") == 0
    log = running.log_file.read_text()
    assert SECRET not in log
    assert "Traceback" not in log

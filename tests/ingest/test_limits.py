import asyncio
import gc
import gzip
import multiprocessing
import os
import tracemalloc

import pytest

from gateway.ingest import large
from gateway.workers import LARGE_EVENT_BYTES
from tests.ingest.helpers import SECRET, as_bytes, holding, status_of, wide_event
from tests.support.events import run_event
from tests.support.waiting import until

MIB = 1024 * 1024
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(large, "_LONGEST_WAIT_SECONDS", 0)


async def _in_chunks(body):
    for start in range(0, len(body), 1000):
        yield body[start : start + 1000]


@pytest.mark.parametrize("form", ["plain", "chunked", "gzip"])
async def test_the_body_limit_is_exact_however_the_body_comes(port, form):
    p = await port(server={"max_body_bytes": 5000})
    shape = {"plain": bytes, "chunked": _in_chunks, "gzip": gzip.compress}[form]
    body, headers = as_bytes(run_event()), GZIP if form == "gzip" else None
    assert (await p.post(shape(body.ljust(5000)), headers=headers))[0] == 200
    status, answer = await p.post(shape(body.ljust(5001)), headers=headers)
    assert (status, len(p.records)) == (413, 1)
    assert "server.max_body_bytes (5000)" in answer["error"]


@pytest.mark.parametrize("expect", [{}, {"Expect": "100-continue"}])
async def test_a_body_declared_too_large_is_refused_unread(port, upload, expect):
    reader, _ = await upload((await port()).client.port, {"Content-Length": 2**40, **expect})
    assert await status_of(reader) == 413


async def test_a_client_that_sends_everything_before_it_reads_still_gets_the_refusal(port, upload):
    p = await port(server={"max_body_bytes": MIB})
    reader, writer = await upload(p.client.port, {"Content-Length": 20 * MIB})
    writer.write(bytes(20 * MIB))
    await writer.drain()
    assert await status_of(reader) == 413


async def test_a_body_that_stops_coming_gets_408_and_frees_its_bytes(port, upload):
    p = await port(server={"body_timeout_seconds": 0.05})
    reader, writer = await upload(p.client.port, {"Content-Length": MIB})
    writer.write(b"{")
    assert await status_of(reader) == 408
    assert b"server.body_timeout_seconds" in await reader.readuntil(b"}")
    assert p.metric("in_flight_bytes") == 0


async def test_a_client_that_hangs_up_frees_its_bytes(port, upload):
    p = await port()
    _, writer = await upload(p.client.port, {"Content-Length": MIB})
    await until(lambda: p.metric("in_flight_bytes") == MIB)
    writer.close()
    await until(lambda: p.metric("in_flight_bytes") == 0)
    assert p.metric("events_refused_total", reason="internal_error") == 0


async def test_large_bodies_cannot_starve_small_ones(port, upload, impatient):
    p = await port(server={"max_body_bytes": MIB, "max_in_flight_bytes": 4 * MIB})
    for _ in range(3):
        await upload(p.client.port, {"Content-Length": MIB})
    await until(lambda: p.metric("in_flight_bytes") == 3 * MIB)
    body = wide_event("wide", 2 * LARGE_EVENT_BYTES)
    for form, headers in [(body, None), (_in_chunks(body), None), (gzip.compress(body), GZIP)]:
        status, answer = await p.post(form, headers=headers)
        assert (status, p.response.headers["Retry-After"]) == (503, "1")
        assert "server.max_in_flight_bytes" in answer["error"]
    assert (await p.post(run_event()))[0] == 200


async def test_a_large_body_gets_the_room_that_frees_up_while_it_waits(port, upload, monkeypatch):
    monkeypatch.setattr(large, "_LONGEST_WAIT_SECONDS", 600)
    p = await port(server={"max_body_bytes": MIB, "max_in_flight_bytes": 2 * MIB})
    _, first = await upload(p.client.port, {"Content-Length": MIB})
    await until(lambda: p.metric("in_flight_bytes") == MIB)
    second, _ = await upload(p.client.port, {"Content-Length": MIB, "Expect": "100-continue"})
    assert (await p.post(run_event()))[0] == 200
    first.close()
    assert await status_of(second) == 100


@pytest.mark.parametrize("path", ["/api/v1/lineage", "/api/v1/lineage/batch"])
@pytest.mark.parametrize("junk", [b"junk", b"caf\xe9", b"[NaN"])
async def test_refused_bodies_are_freed_without_the_garbage_collector(port, junk, path):
    p, body = await port(), junk + b"junk" * 50_000
    gc.disable()
    tracemalloc.start()
    try:
        assert {(await p.post(body, path=path))[0] for _ in range(30)} == {400}
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 10 * len(body)


async def test_small_bodies_are_bounded_too(port):
    size = len(as_bytes(run_event()))
    p = await port(server={"max_body_bytes": size, "max_in_flight_bytes": 2 * size})
    p.syncing.clear()
    waiting = [asyncio.create_task(p.post(run_event())) for _ in range(2)]
    await until(lambda: p.metric("in_flight_bytes") == 2 * size)
    assert (await p.post(run_event()))[0] == 503
    p.syncing.set()
    assert [status for status, _ in await asyncio.gather(*waiting)] == [200, 200]


async def test_large_bodies_get_the_same_treatment_in_the_helper_process(port):
    p = await port(server={"max_body_bytes": 4 * MIB}, redact={"keys": ["pin"]})
    body = wide_event("wide", 3 * MIB)
    assert (await p.post(body))[0] == 200
    assert (await p.post(gzip.compress(body, 1), headers=GZIP))[0] == 200
    assert p.bodies == [body, body]
    assert p.records[0].digest == p.records[1].digest

    padding = os.urandom(LARGE_EVENT_BYTES).hex()
    batch = [holding({"pin": SECRET, "nan": float("nan"), "padding": padding}), {}]
    _, answer = await p.post(batch, path="/api/v1/lineage/batch")
    assert [failure["index"] for failure in answer["failed_events"]] == [1]
    assert p.events[-1] == holding({"pin": "REDACTED", "nan": None, "padding": padding})
    assert p.metric("redactions_total", reason="secret_key") == 1

    assert (await p.post(body[:-1]))[0] == 400
    status, answer = await p.post(gzip.compress(bytes(4 * MIB + 1)), headers=GZIP)
    assert (status, "once inflated" in answer["error"]) == (413, True)


async def test_a_large_event_that_would_wait_too_long_gets_503_but_never_when_alone(
    port, monkeypatch, impatient
):
    monkeypatch.setattr(large, "_ANSWER_SECONDS", 0.001)
    p, body = await port(), wide_event("wide", MIB)
    answers = await asyncio.gather(*(p.post(body) for _ in range(3)))
    assert sorted(status for status, _ in answers) == [200, 503, 503]
    assert p.metric("events_refused_total", reason="overloaded") == 2


async def test_the_helper_process_dying_costs_only_a_retry(port):
    others = set(multiprocessing.active_children())
    p, body = await port(), wide_event("wide", 3 * MIB)
    posting = asyncio.create_task(p.post(body))
    [helper] = await until(lambda: set(multiprocessing.active_children()) - others)
    helper.kill()
    assert (await posting)[0] == 503
    assert (await p.post(body))[0] == 200
    assert p.bodies == [body]


@pytest.mark.parametrize("validation", ["repair", "strict"])
async def test_an_event_with_too_many_datasets_gets_413(port, validation):
    p = await port(server={"max_event_datasets": 3}, ingest={"validation": validation})
    tables = [{"namespace": "s3://orchard", "name": str(number)} for number in range(3)]
    assert (await p.post(run_event(inputs=tables[:2])))[0] == 200
    status, answer = await p.post(run_event(inputs=tables))
    assert status == 413
    assert "4 inputs and outputs, more than server.max_event_datasets (3)" in answer["error"]
    _, answer = await p.post([run_event(outputs=tables), run_event()], path="/api/v1/lineage/batch")
    assert [failed["index"] for failed in answer["failed_events"]] == [0]

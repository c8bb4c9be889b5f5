from types import SimpleNamespace

import pytest

from gateway.buffer.protocol import Full
from gateway.ingest.http import auth
from tests.ingest.helpers import as_bytes, status_of
from tests.support.events import run_event

BATCH = "/api/v1/lineage/batch"


def keys(rate):
    limited = {"name": "runaway", "key": "r", "max_events_per_second": rate}
    return {"api_keys": [limited, {"name": "calm", "key": "c"}]}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    made = SimpleNamespace(now=0.0, monotonic=lambda: made.now)
    monkeypatch.setattr(auth, "time", made)
    return made


async def statuses(p, count, key="r"):
    return [(await p.post(run_event(number=n), key))[0] for n in range(count)]


async def test_a_key_over_its_rate_is_told_to_retry_and_holds_up_no_other(port, clock):
    p = await port(auth=keys(3))
    clock.now += 3600
    assert await statuses(p, 5) == [200, 200, 200, 503, 503]
    assert p.response.headers["Retry-After"] == "1"
    assert "max_events_per_second (3)" in (await p.response.json())["error"]
    assert await statuses(p, 10, "c") == [200] * 10
    assert p.metric("requests_rate_limited_total", key="runaway") == 2
    assert p.metric("requests_rate_limited_total", key="calm") == 0
    assert p.metric("events_refused_total", reason="rate_limited") == 2
    assert p.receiver.refusals()[0].job == "press_pears"
    clock.now += 0.7
    assert await statuses(p, 3) == [200, 200, 503]


async def test_a_rate_below_one_still_lets_events_in(port, clock):
    p = await port(auth=keys(0.25))
    assert await statuses(p, 2) == [200, 503]
    clock.now += 4
    assert await statuses(p, 2) == [200, 503]


async def test_a_batch_over_the_allowance_is_taken_and_then_paid_off(port, clock):
    p = await port(auth=keys(2))
    batch = [run_event(number=n) for n in range(10)]
    assert (await p.post(batch, "r", BATCH))[1]["summary"]["successful"] == 10
    clock.now += 4
    assert (await p.post(batch, "r", BATCH))[0] == 503
    clock.now += 0.5
    assert (await p.post(batch, "r", BATCH))[0] == 200


async def test_requests_that_were_let_in_together_do_not_overdraw_together(port, upload):
    p = await port(auth=keys(1))
    body = as_bytes(run_event())
    head = {"Authorization": "Bearer r", "Content-Length": len(body), "Expect": "100-continue"}
    connections = [await upload(p.client.port, head) for _ in range(3)]
    assert [await status_of(reader) for reader, _ in connections] == [100] * 3
    for _, writer in connections:
        writer.write(body)
    assert sorted([await status_of(reader) for reader, _ in connections]) == [200, 503, 503]


async def test_only_stored_events_use_the_allowance(port):
    p = await port(auth=keys(1))
    assert (await p.post({}, "r"))[0] == 400
    p.fault = lambda _: Full("the buffer is full")
    assert await p.post([run_event()] * 9, "r", BATCH) == (503, {"error": "the buffer is full"})
    p.fault = lambda _: None
    assert await statuses(p, 2) == [200, 503]


async def test_a_reload_changes_the_rate_and_hands_out_no_new_allowance(port, clock):
    p = await port(auth=keys(1))
    assert await statuses(p, 2) == [200, 503]
    p.reload(auth=keys(4))
    assert await statuses(p, 1) == [503]
    clock.now += 0.5
    assert await statuses(p, 3) == [200, 200, 503]
    p.reload(auth=keys(None))
    assert await statuses(p, 9) == [200] * 9

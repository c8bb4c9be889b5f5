"""What the gateway can say of its senders: who was refused, and when each key last sent."""

import gzip
import json
import time

from gateway.buffer.protocol import Full
from gateway.workers import LARGE_EVENT_BYTES
from tests.ingest.helpers import SECRET, as_bytes, status_of, wide_event, without
from tests.support.events import run_event

AUTH = {"api_keys": [{"name": "spark", "key": "k"}, {"name": "dbt", "key": "d"}]}
BATCH = "/api/v1/lineage/batch"
AGENT = {"User-Agent": "Apache-HttpClient/5.4 (Java/17)"}


def last(p):
    note = p.receiver.refusals()[0]
    return note.reason, note.job


async def test_a_wrong_key_names_the_sender_and_the_job(port):
    p = await port(auth=AUTH)
    body = as_bytes(run_event())

    async def chunks():
        yield body[:50]
        yield body[50:]

    for sent, headers in [
        (body, {}),
        (chunks(), {}),
        (gzip.compress(body), {"Content-Encoding": "gzip"}),
        ([run_event(), "another"], {}),
    ]:
        assert (await p.post(sent, "wrong", headers=AGENT | headers))[0] == 401
        assert last(p) == ("unauthenticated", "press_pears")
        assert p.receiver.refusals()[0].sender == "127.0.0.1 (Apache-HttpClient/5.4 (Java/17))"


async def test_every_kind_of_refusal_names_its_job(port):
    limited = {"name": "dbt", "key": "d", "job_namespaces": ["other"]}
    p = await port(auth={"api_keys": [AUTH["api_keys"][0], limited]})
    await p.post(without(run_event("a"), "eventTime"), "k")
    assert last(p) == ("invalid_event", "a")
    await p.post(wide_event("b", 2 * LARGE_EVENT_BYTES), "d")
    assert last(p) == ("forbidden", "b")
    await p.post(run_event("c"), "k", "/api/v2")
    assert last(p) == ("wrong_url", "c")
    await p.post([run_event(), without(run_event("d"), "eventTime")], "k", BATCH, AGENT)
    assert last(p) == ("invalid_event", "d")
    assert "Java" in p.receiver.refusals()[0].sender
    p.fault = lambda _: Full("full")
    await p.post(run_event("e"), "k")
    assert last(p) == ("buffer_full", "e")


async def test_what_a_sender_says_of_itself_is_cut_and_redacted(port):
    p = await port(auth=AUTH)
    text = f"db://u:{SECRET}@h " + "x" * 5000
    await p.post(run_event(f"\x1b[2J{text}"), "wrong", headers={"User-Agent": text})
    [note] = p.receiver.refusals()
    assert note.job == f"?[2J{text}".replace(SECRET, "REDACTED")[:200]
    assert note.sender == f"127.0.0.1 ({text.replace(SECRET, 'REDACTED')[:80]})"


async def test_a_stranger_gets_401_whatever_its_body(port, upload):
    p = await port(auth=AUTH)
    large = wide_event("large", 2 * LARGE_EVENT_BYTES)
    odd = [b"", b"[]", b"\xff", b'{"job": 1}', b'{"job": {"name": "\xff"}}', b"\x1f\x8b cut"]
    for body in [large, gzip.compress(large), b'{"a":' + b"[" * 100_000, *odd]:
        assert (await p.post(body, "wrong"))[0] == 401
        assert last(p) == ("unauthenticated", None)
    reader, _ = await upload(p.client.port, {"Content-Length": 100})
    assert await status_of(reader) == 401


async def test_the_time_of_each_keys_last_event(port):
    p = await port(auth=AUTH)
    name, before = "last_event_timestamp_seconds", time.time()
    await p.post(run_event(), "k")
    await p.post({}, "d")
    await p.post([{}], "d", BATCH)
    assert before <= (at := p.metric(name, key="spark")) <= time.time()
    assert p.metric(name, key="dbt") == 0
    p.reload(auth={"api_keys": AUTH["api_keys"][:1]})
    assert (p.metric(name, key="spark"), p.metric(name, key="dbt")) == (at, None)


async def test_status_shows_who_was_refused(gateway, backend):
    running = await gateway(auth=AUTH, targets={"a": (await backend()).target()})
    for job in ("peel", "press"):
        await running.post(run_event(job), "wrong", headers={"User-Agent": "curl/8"})
    newest = json.loads((await running.run("status", "--json")).stdout)["refusals"][0]
    assert (newest["sender"], newest["job"]) == ("127.0.0.1 (curl/8)", "press")
    shown = (await running.run("status")).stdout
    assert "127.0.0.1 (curl/8)" in shown
    assert "press and 1 more" in shown

"""Whatever ingest accepts, PostgreSQL must store: one row that it refused would stop them all."""

import json
import random
from functools import partial

import pytest
from aiohttp import web

from gateway.buffer.factory import open_buffer
from gateway.config.root import Config
from gateway.events.model import REPLAY_HEADER, TARGETS_HEADER
from gateway.ingest.records import IngestSettings, Principal, RecordMaker, RequestInfo
from tests.support.events import facet, run_event
from tests.support.waiting import until

RANDOM = random.Random(0)


def noise(letters, length):
    """Text that does not compress, since PostgreSQL compresses what it indexes."""
    return "".join(RANDOM.choices(letters, k=length))


wide = partial(noise, [*map(chr, range(0x20000, 0x2A000))])
AWKWARD = ["a\0b", "c\ud800d", "\\u0000 '\\' {} %s ?", wide(512), wide(5000)]
BLANK = noise(" \t\n\r\u2003\u3000", 20_000)


def awkward_events():
    for text in AWKWARD:
        named = {"namespace": text, "name": text}
        for kind in ("START", "COMPLETE"):
            yield run_event(event_type=kind, inputs=[named], outputs=[named]) | {"job": named}
        yield run_event(run={"runId": text})
        yield run_event(event_type=text)
        yield run_event(eventTime=text)
        no_run = {key: value for key, value in run_event().items() if key not in ("run", "job")}
        no_run |= {"eventType": text, "schemaURL": "https://openlineage.io/spec"}
        yield no_run | {"job": named}
        yield no_run | {"dataset": named}
    for number, run_id in enumerate([*AWKWARD, BLANK]):
        parent = {"run": {"runId": run_id}, "job": {"namespace": wide(512), "name": wide(512)}}
        child = run_event(f"child {number}")
        child["run"]["facets"]["parent"] = facet(**parent, root=parent)
        yield child
    yield run_event(eventTime=f"2026-03-04T05:06:07.{noise('0123456789', 20_000)}Z")


async def all_is_settled(running):
    await running.accept(run_event("the last"))
    await running.drained(seconds=30)
    assert not [line for line in running.logs() if line["level"] == "error"]


@pytest.mark.parametrize("validation", ["repair", "strict"])
async def test_awkward_text_in_any_field_is_delivered_or_refused(
    gateway, backend, settings, validation
):
    plain, shaped = await backend(), await backend()
    running = await gateway(
        buffer=settings,
        ingest={"validation": validation},
        targets={"plain": plain.target(), "shaped": shaped.target(type="marquez")},
    )
    statuses = [(await running.post(event)).status for event in awkward_events()]
    assert set(statuses) == {200, 400}
    await all_is_settled(running)
    assert len(plain.events) == statuses.count(200) + 1


async def test_the_longest_headers_and_a_large_event_are_delivered(gateway, backend, settings):
    sink = await backend()
    names = [f"t{noise('abcdefghijklmnopqrstuvwxyz0123456789', 63)}" for _ in range(48)]
    key = {"name": wide(64), "key": "FAKE-not-a-secret-0123456789"}
    running = await gateway(
        buffer=settings,
        auth={"api_keys": [key], "allow_anonymous": True},
        targets={name: sink.target() for name in names},
    )
    large = run_event("large")
    large["run"]["facets"]["plan"] = facet(text=RANDOM.randbytes(12_500_000).hex())
    for event, chosen in ((run_event(wide(512)), names), (large, names[:1])):
        sink.events.clear()
        headers = {TARGETS_HEADER: ",".join(chosen), REPLAY_HEADER: "\\'\"" * 85}
        assert (await running.post(event, key["key"], headers=headers)).status == 200
        await running.drained(seconds=30)
        assert sink.events == [event] * len(chosen)
    await all_is_settled(running)


async def test_awkward_text_in_an_answer_is_kept_and_can_be_searched_for(
    gateway, backend, cli, settings
):
    answers = {"nul": b"no\0pe \xff", "surrogate": json.dumps({"message": "no\ud800pe"}).encode()}
    sink = await backend()
    sink.fault = lambda event: (
        (body := answers.get(event["job"]["name"]))
        and web.Response(status=400, body=body, content_type="application/json")
    )
    running = await gateway(buffer=settings, targets={"sink": sink.target()})
    await running.accept(run_event("a\0b"), *map(run_event, answers), run_event())
    await until(lambda: len(sink.events) == 2)
    await running.drained(seconds=30)

    async def found(*arguments):
        return len((await cli(running, *arguments, "--json")).lines)

    assert await found("dead-letters", "list") == 2
    assert await found("dead-letters", "list", "--reason", "no\0pe") == 1
    assert await found("dead-letters", "list", "--reason", "9" * 30) == 0
    assert await found("trace", "--search", "A\0B") == 1


async def test_awkward_text_in_a_tokens_claim_is_stored(settings):
    config = Config(buffer=settings)
    sender = Principal("jwt", ("*", *AWKWARD))
    maker = RecordMaker(IngestSettings(config.server, config.ingest, config.redact))
    made = maker.make(json.dumps(run_event()).encode(), RequestInfo(sender, None, False, False))
    buffer = await open_buffer(config)
    try:
        assert len(await buffer.append(made.results)) == 1
    finally:
        await buffer.close()

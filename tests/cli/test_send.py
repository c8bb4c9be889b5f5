import json

import pytest
import trustme
from aiohttp import web

from tests.support.backend import Backend
from tests.support.events import number_of, run_event
from tests.support.ports import free_port

EVENTS = [run_event(number=number) for number in range(3)]


class Verbatim(Backend):
    async def receive(self, request):
        self.events.append(await request.read())
        return web.Response()


async def test_text_arrives_unchanged_and_in_order_across_files(cli, backend, events_file):
    ingest = await backend(Verbatim)
    lines = ['{"n": NaN,  "big": 123456789012345678901234567890.10}', '{"b":1}', '{"c":"梨"}']
    await cli(None, "send", events_file(*lines[:2]), events_file(lines[2]), "--url", ingest.url)
    assert ingest.events == [line.encode() for line in lines]


async def test_an_empty_file_is_a_failure_but_an_empty_array_is_not(cli, backend, events_file):
    url = ("--url", (await backend()).url)
    assert "is empty" in (await cli(None, "send", events_file(), *url, exits=1)).stderr
    assert (await cli(None, "send", events_file("[]"), *url)).stdout == "0 events accepted.\n"


async def test_a_503_is_retried_in_place(cli, backend, events_file):
    ingest = await backend()
    answers = [None, 503]
    ingest.fault = lambda _: answers.pop(0) if answers else None
    sent = await cli(None, "send", events_file(*EVENTS), "--url", ingest.url + ingest.path)
    assert ingest.events == EVENTS
    assert "Trying again after: 503" in sent.stderr


async def test_retries_end_and_say_where_to_go_on(cli, backend, events_file):
    ingest = await backend()
    ingest.fault = lambda event: 503 if number_of(event) == 1 else None
    file = events_file(*EVENTS)
    sent = await cli(None, "send", file, "--url", ingest.url, "--retry-seconds", 0.2, exits=1)
    assert ingest.events == EVENTS[:1]
    assert f"Stopped at {file} line 2" in sent.stderr


async def test_a_failed_connection_is_retried_and_then_named(cli, events_file):
    url = f"127.0.0.1:{free_port()}"
    sent = await cli(None, "send", events_file("{}"), "--url", url, "--retry-seconds", 0.2, exits=1)
    assert "Trying again after: connection refused" in sent.stderr
    assert "gave up" in sent.stderr


async def test_sending_to_the_gateway(cli, gateway, backend, events_file):
    target = await backend()
    running = await gateway(
        server={"max_body_bytes": 20_000},
        auth={"api_keys": [{"name": "spark", "key": "pear-tree-0123456789"}]},
        targets={"t": target.target()},
    )
    huge = run_event(padding="x" * 5_000_000)
    file = events_file(EVENTS[0], '{"eventType": "START"}', "{oops", huge, EVENTS[1])

    keyless = await cli(running, "send", file, exits=1)
    assert "--api-key" in keyless.stderr
    assert await running.metric("events_refused_total") == 1

    key = {"LINEAGE_GATEWAY_API_KEY": "pear-tree-0123456789\n"}
    sent = await cli(running, "send", file, "--json", env=key, exits=1)
    assert sent.lines == [{"accepted": 2, "refused": 2, "unreadable": 1}]
    for fault in ("line 2: refused with 400", "line 3: not JSON", "line 4: refused with 413"):
        assert f"{file} {fault}" in sent.stderr

    again = events_file(EVENTS[1])
    await cli(running, "send", again, env=key)
    assert await running.metric("events_duplicate_total") == 1
    await cli(running, "send", again, "--replay", env=key)
    await running.drained()
    assert target.numbers() == {"press_pears": [0, 1, 1]}

    astray = await cli(None, "send", again, "--url", running.admin_url, exits=1)
    assert "this is the admin port" in astray.stderr


@pytest.mark.parametrize("server", [{}, {"max_batch_events": 7}, {"max_body_bytes": 5000}])
async def test_batches_keep_the_order_and_each_faults_line(
    cli, gateway, backend, events_file, server
):
    target = await backend()
    running = await gateway(server=server, targets={"t": target.target()})
    lines = [run_event(number=number) for number in range(200)]
    lines[50], lines[51], lines[120] = {"eventType": "START"}, "{oops", {"job": 1}
    file = events_file(*lines)

    sent = await cli(running, "send", file, exits=1)
    await running.drained()

    assert target.numbers() == {"press_pears": [n for n in range(200) if n not in (50, 51, 120)]}
    faults = ["line 51: refused with 400", "line 52: not JSON", "line 121: refused with 400"]
    for fault, said in zip(faults, sent.stderr.splitlines(), strict=True):
        assert said.startswith(f"{file} {fault}")
    assert await running.metric("acknowledgement_seconds_count") < 100


async def test_a_tls_listener_is_trusted_by_its_own_certificate(cli, gateway, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    for name, host in (("own", "lineage.example"), ("other", "lineage.example"), ("me", "me")):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    (file := tmp_path / "event.json").write_text(json.dumps(EVENTS[0]))
    tls = {"cert_file": str(tmp_path / "own"), "key_file": str(tmp_path / "own")}
    running = await gateway(server={"tls": {**tls, "ca_file": str(ca)}})
    send = ("send", file, "--retry-seconds", 0)
    me = ("--cert-file", tmp_path / "me")

    await cli(running, *send, *me)
    assert await running.metric("events_accepted_total") == 1
    assert "--cert-file" in (await cli(running, *send, exits=1)).stderr
    assert "PEM" in (await cli(running, *send, "--cert-file", file, exits=2)).stderr
    assert "https" in (await cli(None, *send, "--url", running.url, exits=1)).stderr
    by_url = ("--url", f"https://127.0.0.1:{running.port}", "--ca-file", ca)
    assert "mismatch" in (await cli(None, *send, *me, *by_url, exits=1)).stderr

    impostor = await gateway(
        start=False,
        server={"port": running.port, "tls": dict.fromkeys(tls, str(tmp_path / "other"))},
    )
    assert "verify failed" in (await cli(impostor, *send, *me, exits=1)).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.json"], "does not exist"),
        (["--url", "ftp://127.0.0.1"], "must look like http://HOST:PORT"),
        (["--url", "http://user:secret@127.0.0.1"], "no credentials"),
        (["--url", "http://127.0.0.1:port"], "must look like"),
        (["--url", "127.0.0.1:1", "--url", "127.0.0.1:2"], "one --url"),
        (["--api-key", "secret\r\nX: y"], "control characters"),
    ],
)
async def test_bad_usage_exits_2(cli, gateway, arguments, message):
    refused = await cli(await gateway(start=False), "send", *arguments, exits=2)
    assert message in refused.stderr
    assert "secret" not in refused.stderr

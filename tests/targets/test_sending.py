import asyncio

import pytest
from aiohttp import web
from pydantic import TypeAdapter

from gateway.targets.base import Answer, Verdict
from gateway.targets.registry import Target, make_adapter, open_sender
from tests.clients.servers import Authority, Guarded, TokenServer, answering, never_connecting
from tests.support.events import run_event
from tests.support.waiting import until


@pytest.fixture
async def send():
    async def once(settings, body=b"{}", replay=None):
        target = TypeAdapter(Target).validate_python({"type": "openlineage", **settings})
        sender = open_sender(target, make_adapter(target, None))
        try:
            return await sender.send(body, "job", replay)
        finally:
            await sender.close()

    return once


async def test_a_delivery_has_the_adapters_headers_unless_configured(send, backend):
    server = await backend(type("Lenient", (Guarded,), {"path": "/api/lineage"}), tokens=[""])
    assert await send(server.target(type="gravitino")) == Answer(Verdict.DELIVERED, 200)
    await send(server.target(type="gravitino", headers={"accept": "*/*"}))
    plain, configured = server.requests
    assert plain["Content-Type"] == "application/json"
    assert "vnd.gravitino" in plain["Accept"]
    assert configured.getall("Accept") == ["*/*"]


async def test_only_openlineage_targets_are_told_of_a_replay(send, backend):
    server = await backend()
    for kind, replay in [("openlineage", "r1"), ("openlineage", None), ("marquez", "r1")]:
        await send(server.target(type=kind), replay=replay)
    assert [each.get("Lineage-Gateway-Replay") for each in server.requests] == ["r1", None, None]


@pytest.mark.parametrize(
    ("kind", "status", "text", "verdict"),
    [
        ("openlineage", 422, "no job", Verdict.BAD_EVENT),
        ("openlineage", 429, "", Verdict.UNAVAILABLE),
        ("openlineage", 500, '{"code":400}', Verdict.UNCLEAR),
        ("marquez", 500, '{"code":400}', Verdict.BAD_EVENT),
    ],
)
async def test_the_adapter_judges_an_answer(send, backend, kind, status, text, verdict):
    server = await backend()
    server.fault = lambda _: web.Response(status=status, text=text, headers={"Retry-After": "3"})
    assert await send(server.target(type=kind)) == Answer(verdict, status, text, retry_after=3)


SIGN_IN = '<!DOCTYPE html><html><form><input name="csrf" value="pippin"></form></html>'
WEB_PAGES = [
    ("text/html; charset=utf-8", SIGN_IN.encode()),
    ("application/json", SIGN_IN.encode()),
    (None, b"\r\n  <HTML lang=en>Sign in"),
    ("text/plain", SIGN_IN.encode("utf-8-sig")),
    (None, SIGN_IN.encode("utf-16")),
    (None, b"<!-- portal --><script>location='/login'</script>"),
    ("application/xml", b'<?xml version="1.0"?>\n<html xmlns="http://www.w3.org/1999/xhtml"/>'),
    ("application/xhtml+xml", b"<div>Sign in</div>"),
    ("Text/HTML", b'Please <a href="/login">sign in</a>'),
    ("text/html", b"<!--" + b"licence " * 4000 + b"--><html>"),
    ("text/html", b"Please sign in"),
    ("text/html", b"[Portal] Your session has ended"),
    ("text/html", b" \n" * 20_000 + SIGN_IN.encode()),
    (None, b" \n" * 20_000 + SIGN_IN.encode()),
]
ACKNOWLEDGEMENTS = [
    ("text/html", b""),
    ("text/html; charset=utf-8", b"OK\n"),
    ("text/html", b'{"stored": "<html> in a description"}'),
    ("text/plain", b"stored the job <a>"),
    ("application/xml", b'<?xml version="1.0"?><accepted/>'),
]


def success(content_type, body):
    label = f"Content-Type: {content_type}\r\n" if content_type else ""
    return f"HTTP/1.1 200 OK\r\n{label}Content-Length: {len(body)}\r\n\r\n".encode() + body


@pytest.mark.parametrize(
    "settings",
    [
        *({"type": kind} for kind in ("openlineage", "marquez", "gravitino", "datahub")),
        {"type": "datahub", "api": "ingest"},
    ],
)
async def test_a_web_page_is_no_delivery_whatever_its_label(send, settings):
    for page in WEB_PAGES:
        async with answering(success(*page)) as url:
            answer = await send({"url": url, **settings})
        assert (answer.verdict, answer.status) == (Verdict.UNAVAILABLE, 200), page
        assert "sign-in page" in answer.detail
        assert "pippin" not in answer.detail


@pytest.mark.parametrize(("content_type", "body"), ACKNOWLEDGEMENTS)
async def test_an_acknowledgement_is_a_delivery_whatever_its_label(send, content_type, body):
    async with answering(success(content_type, body)) as url:
        assert await send({"url": url}) == Answer(Verdict.DELIVERED, 200)


async def test_a_redirect_says_where_to(send):
    moved = b"HTTP/1.1 307 X\r\nLocation: /login\xff?state=pippin\r\nContent-Length: 0\r\n\r\n"
    async with answering(moved) as url:
        answer = await send({"url": url})
    assert (answer.verdict, answer.status) == (Verdict.UNAVAILABLE, 307)
    assert answer.detail == "redirects to /login?, and the gateway follows no redirect"


async def test_a_web_servers_400_about_tls_is_not_the_events_fault(send, backend):
    server = await backend()
    words = "No required SSL certificate was sent"
    server.fault = lambda _: web.Response(status=400, text=f"<title>400 {words}</title>")
    assert (await send(server.target())).verdict is Verdict.UNAVAILABLE
    echoed = await send(server.target(), f'{{"error": "{words}"}}'.encode())
    assert echoed.verdict is Verdict.BAD_EVENT


async def test_failing_before_the_event_leaves_is_the_targets_fault(send, backend, tmp_path):
    server, issuer = await backend(), await backend(TokenServer)
    issuer.fault = lambda form: web.Response(status=400)
    answers = [await send(server.target(auth=issuer.auth()))]
    await Authority(tmp_path).secure(server)
    answers.append(await send(server.target()))
    await server.stop()
    answers.append(await send(server.target()))
    with never_connecting() as url:
        answers.append(await send({"url": url, "timeout_seconds": 0.2}))
    assert {(each.verdict, each.status) for each in answers} == {(Verdict.UNAVAILABLE, None)}
    assert len({each.detail for each in answers}) == 4


@pytest.mark.parametrize("hangs", [False, True])
async def test_no_answer_after_sending_is_unclear(send, hangs):
    async with answering(b"", then_hang=hangs) as url:
        answer = await send({"url": url, "timeout_seconds": 0.2})
    assert (answer.verdict, "within 2 s" in answer.detail) == (Verdict.UNCLEAR, hangs)


async def test_cancellation_is_raised(send, backend):
    server = await backend()
    server.fault = lambda _: asyncio.Event().wait()
    sending = asyncio.create_task(send(server.target()))
    await until(lambda: server.requests)
    sending.cancel()
    with pytest.raises(asyncio.CancelledError):
        await sending


async def test_the_process_follows_its_token_file_and_shows_no_token(gateway, backend, tmp_path):
    server = await backend(Guarded, tokens=["second-of-the-season"])
    file = tmp_path / "token"
    file.write_text("first-of-the-season\n")
    auth = {"type": "bearer", "token_file": str(file)}
    process = await gateway(targets={"catalog": server.target(auth=auth)})
    await process.accept(run_event())

    async def last_error():
        async with process.session.get(f"{process.admin_url}/api/status") as response:
            return (await response.json())["targets"]["catalog"]["last_error"]

    assert (await until(last_error)).endswith("who is [redacted]?")
    assert server.requests[0]["Authorization"] == "Bearer first-of-the-season"
    file.write_text("second-of-the-season\n")
    await until(lambda: server.events)
    assert "of-the-season" not in process.log_file.read_text()

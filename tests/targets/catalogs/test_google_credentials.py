"""Google's access tokens."""

import asyncio
import json

import pytest

from gateway.clients import renewal
from gateway.targets.base import Verdict
from tests.clients.proxy import forward_proxy
from tests.clients.servers import Authority
from tests.standins.google import Google
from tests.support.waiting import until


@pytest.fixture
async def server(backend):
    return await backend(Google)


async def test_one_token_serves_all_until_it_is_refused(server, sending):
    send = sending(server)
    answers = await asyncio.gather(*map(send, "abcdefgh"))
    assert ({each.verdict for each in answers}, server.token_requests) == ({Verdict.DELIVERED}, 1)
    server.tokens.clear()
    assert ((await send()).verdict, server.token_requests) == (Verdict.DELIVERED, 2)


async def test_events_flow_while_an_early_renewal_hangs(server, sending, monkeypatch):
    now = 0
    monkeypatch.setattr(renewal, "monotonic", lambda: now)
    send = sending(server)
    await send("first")
    server.issuing.clear()
    now = 3000
    assert (await send("second")).verdict is Verdict.DELIVERED
    await until(lambda: server.token_requests == 2)
    assert (await send("third")).verdict is Verdict.DELIVERED
    server.issuing.set()
    now = 3600
    assert (await send("fourth")).verdict is Verdict.DELIVERED
    assert [each["Authorization"][7:] for each in server.requests[2:]] == [*server.tokens]


async def test_a_token_endpoint_that_hangs_holds_the_target_until_it_is_back(server, sending):
    server.issuing.clear()
    send = sending(server, timeout_seconds=0.3)
    answer = await send()
    assert answer.verdict is Verdict.UNAVAILABLE
    assert answer.detail.startswith("no Google credentials")
    server.issuing.set()

    async def is_delivered():
        return (await send()).verdict is Verdict.DELIVERED

    await until(is_delivered)


async def test_application_default_credentials(server, sending, probing, monkeypatch, tmp_path):
    finding = await probing(server, service_account_key=None)
    assert (finding.stage, "DefaultCredentialsError" in finding.detail) == ("credentials", True)
    key = json.loads(server.key()) | {"quota_project_id": "billing"}
    (path := tmp_path / "key.json").write_text(json.dumps(key))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "billing")
    assert (await sending(server, service_account_key=None)()).verdict is Verdict.DELIVERED
    assert server.requests[0]["X-Goog-User-Project"] == "billing"


async def test_a_withdrawn_key_is_explained_without_the_assertion(server, sending):
    answer = await sending(server, service_account_key=server.key("withdrawn"))()
    assert answer.verdict is Verdict.UNAVAILABLE
    assert answer.detail.endswith("Invalid JWT Signature. [redacted].[redacted].[redacted]")


async def test_tokens_come_through_the_targets_proxy_and_not_the_environments(
    server, sending, tmp_path, monkeypatch
):
    authority = Authority(tmp_path)
    await authority.secure(server)
    async with forward_proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        assert (await sending(server, tls=authority.trust)("a")).verdict is Verdict.DELIVERED
        assert proxy.heads == []
        send = sending(server, proxy=proxy.url, tls=authority.trust)
        assert (await send("b")).verdict is Verdict.DELIVERED
        assert len(proxy.heads) == 2

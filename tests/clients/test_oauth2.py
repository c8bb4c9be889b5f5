import asyncio

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from gateway.clients import renewal
from gateway.clients.failures import Unreachable
from tests.clients.servers import Authority, Guarded, TokenServer
from tests.support.waiting import until


class Clock:
    now = 0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(renewal, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
async def issuer(backend):
    return await backend(TokenServer)


@pytest.fixture
async def api(backend, issuer):
    return await backend(Guarded, tokens=issuer.issued)


def last_token(api):
    return api.requests[-1]["Authorization"].removeprefix("Bearer ")


async def test_concurrent_requests_share_one_token(client, issuer, api):
    post = client(api, auth=issuer.auth(scope="lineage write", audience="catalog"))
    replies = await asyncio.gather(*(post() for _ in range(20)))
    assert [reply.status for reply in (*replies, await post())] == [200] * 21
    assert issuer.forms == [
        {"grant_type": "client_credentials", "scope": "lineage write", "audience": "catalog"}
    ]


async def test_a_server_that_wants_the_secret_in_the_form_is_remembered(client, issuer, api, clock):
    issuer.secret_in = "form"
    post = client(api, auth=issuer.auth())
    assert (await post()).status == 200
    clock.now = 2000
    assert (await post()).status == 200
    assert ["client_secret" in form for form in issuer.forms] == [False, True, True]


@pytest.mark.parametrize("expires_in", [1000, "1000"])
async def test_early_renewal_holds_up_no_request(client, issuer, api, clock, expires_in):
    issuer.expires_in = expires_in
    post = client(api, auth=issuer.auth())
    await post()
    issuer.open.clear()
    clock.now = 800
    assert (await post()).status == 200
    await until(lambda: len(issuer.forms) == 2)
    issuer.open.set()

    async def new_token_in_use():
        return (await post()).status == 200 and last_token(api) != issuer.issued[0]

    await until(new_token_in_use)
    assert len(issuer.forms) == 2


async def test_a_token_outlives_the_issuer_until_it_expires(client, issuer, api, clock):
    post = client(api, auth=issuer.auth())
    await post()
    issuer.fault = lambda form: web.Response(status=503, text="resting")
    clock.now = 800
    with capture_logs() as logs:
        await post()
        await until(lambda: logs)
    assert "HTTP 503 resting" in logs[0]["error"]
    assert [(await post()).status for _ in range(5)] == [200] * 5
    assert len(issuer.forms) == 2, "a failed renewal is not repeated for every request"
    clock.now = 1000
    with pytest.raises(Unreachable, match="HTTP 503 resting"):
        await post()
    issuer.fault = None
    assert (await post()).status == 200


async def test_a_token_with_no_lifetime_is_kept(client, issuer, api, clock):
    issuer.expires_in = None
    post = client(api, auth=issuer.auth())
    await post()
    clock.now = 1e9
    await post()
    assert len(issuer.forms) == 1


async def test_a_revoked_token_is_replaced_once_for_all(client, issuer, api):
    post = client(api, auth=issuer.auth())
    await post()
    issuer.issued[0] = "revoked"
    replies = await asyncio.gather(*(post() for _ in range(20)))
    assert [reply.status for reply in replies] == [200] * 20
    assert len(issuer.forms) == 2


async def test_a_second_401_is_the_answer_and_shows_no_token(client, issuer, api):
    api.tokens = []
    post = client(api, auth=issuer.auth())
    reply = await post()
    assert (reply.status, len(api.requests), len(issuer.forms)) == (401, 2, 2)
    assert post.client.excerpt(reply.body) == "who is [redacted]?"


async def test_a_cancelled_request_does_not_take_the_token_from_the_others(client, issuer, api):
    issuer.open.clear()
    post = client(api, auth=issuer.auth())
    first, second = asyncio.create_task(post()), asyncio.create_task(post())
    await until(lambda: issuer.forms)
    first.cancel()
    issuer.open.set()
    assert (await second).status == 200


async def test_closing_fails_the_requests_that_wait_for_a_token(client, issuer, api):
    issuer.open.clear()
    post = client(api, auth=issuer.auth())
    waiting = asyncio.create_task(post())
    await until(lambda: issuer.forms)
    await post.client.close()
    with pytest.raises(Unreachable, match="the client is closed"):
        await waiting


async def test_a_wrong_secret_is_explained_and_not_repeated(client, issuer, api):
    with pytest.raises(Unreachable, match=r"no token from .*/token: HTTP 401.*invalid_c") as caught:
        await client(api, auth=issuer.auth(client_secret="sloe/é-gin"))()
    assert caught.value.stage == "credentials"
    assert "sloe" not in str(caught.value)
    assert api.requests == []


@pytest.mark.parametrize(
    "body", ["<html>", "[]", "{}", '{"access_token": 7}', r'{"access_token": "damson\r\nX: y"}']
)
async def test_an_unusable_grant(client, issuer, api, body):
    issuer.fault = lambda form: web.Response(text=body)
    with pytest.raises(Unreachable, match=r"not a JSON object|no usable access_token") as caught:
        await client(api, auth=issuer.auth())()
    assert "damson" not in str(caught.value)


async def test_a_silent_issuer_is_not_a_timeout_of_the_request(client, issuer, api):
    issuer.open.clear()
    with pytest.raises(Unreachable, match=r"no token from .*no answer"):
        await client(api, auth=issuer.auth(), timeout_seconds=0.2)()


async def test_the_issuer_has_the_targets_tls_or_its_own(client, issuer, api, tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    await theirs.secure(issuer)
    assert (await client(api, auth=issuer.auth(), tls=theirs.trust)()).status == 200
    await ours.secure(api)
    assert (await client(api, auth=issuer.auth(tls=theirs.trust), tls=ours.trust)()).status == 200

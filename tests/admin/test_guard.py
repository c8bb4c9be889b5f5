import hashlib
from types import SimpleNamespace
from unittest import mock

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from pydantic import ValidationError

from gateway.admin.guard import guard
from gateway.config.root import Config
from tests.support.waiting import until

TOKEN, KEY = "quince-and-medlar", "pear-tree-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
OPEN = ("/metrics", "/healthz", "/readyz")


async def status_of(running, path, headers=None, method="GET"):
    url = running.admin_url + path
    async with running.session.request(method, url, headers=headers) as response:
        return response.status


@pytest.mark.parametrize(
    ("peer", "own", "token", "status"),
    [
        ("127.0.0.1", "127.0.0.1", None, 200),
        ("::ffff:127.0.0.1", "::ffff:127.0.0.1", None, 200),
        ("192.0.2.9", "192.0.2.1", None, 403),
        ("127.0.0.6", "192.0.2.1", None, 403),
        ("192.0.2.9", "127.0.0.1", None, 403),
        ("192.0.2.9", "192.0.2.1", "another-token", 401),
        ("192.0.2.9", "192.0.2.1", TOKEN, 200),
    ],
)
async def test_off_loopback_only_the_token_opens_the_api(peer, own, token, status):
    """The connection is made up, since a test machine need have no address but loopback."""
    ends = {"peername": (peer, 40_000), "sockname": (own, 5081)}
    transport = mock.Mock(get_extra_info=lambda name, default=None: ends.get(name, default))
    check = guard(SimpleNamespace(config=Config(admin={"host": "0.0.0.0", "token": token})))

    async def answer(path):
        headers = {"Host": "localhost", **BEARER}
        request = make_mocked_request("GET", path, headers, transport=transport)
        return await check(request, mock.AsyncMock(return_value=web.Response()))

    response = await answer("/api/status")
    assert response.status == status
    assert status == 200 or b"admin.token" in response.body
    assert [(await answer(path)).status for path in OPEN] == [200] * 3


async def test_without_a_token_only_this_machines_own_requests_are_served(gateway):
    running = await gateway(targets={"t": {"type": "file", "path": "out.jsonl"}})
    forwarded_port = {"Host": "localhost:8123", "Origin": "http://localhost:8123"}
    for headers in ({}, forwarded_port, {"Host": "[::1]:1"}, {"Sec-Fetch-Site": "same-origin"}):
        assert await status_of(running, "/api/status", headers) == 200, headers
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[broken"},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "192.0.2.9"},
    ):
        assert await status_of(running, "/api/targets/t/pause", headers, "POST") == 403, headers
        assert await status_of(running, "/", headers) == 403, headers
        assert await status_of(running, "/metrics", headers) == 200
    assert await running.metric("target_state", state="paused") == 0

    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    assert await status_of(running, "/", link) == 200
    assert await status_of(running, "/api/export", link) == 403


async def test_a_token_is_needed_once_set_and_changes_on_reload(gateway):
    auth = {"api_keys": [{"name": "spark", "key": KEY}]}
    running = await gateway(admin={"token": TOKEN}, auth=auth)
    for path in ("/", *OPEN):
        assert await status_of(running, path) == 200
    for offered in ("", f"Bearer {KEY}", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer 梨"):
        assert await status_of(running, "/api/status", {"Authorization": offered}) == 401
    assert await status_of(running, "/api/status", {**BEARER, "Host": "gateway.example"}) == 200
    assert (await running.post({}, key=TOKEN)).status == 401

    running.write_config(admin={"token": "rotated-token"}, auth=auth)

    async def old_token_is_refused():
        return await status_of(running, "/api/status", BEARER) == 401

    await until(old_token_is_refused)
    assert await status_of(running, "/api/status", {"Authorization": "bearer rotated-token"}) == 200


@pytest.mark.parametrize(
    "key", [{"key": TOKEN}, {"key_sha256": hashlib.sha256(TOKEN.encode()).hexdigest().upper()}]
)
def test_an_ingest_key_cannot_be_the_token(key):
    with pytest.raises(ValidationError, match="same as the API key 'spark'"):
        Config(admin={"token": TOKEN}, auth={"api_keys": [{"name": "spark", **key}]})


@pytest.mark.parametrize("token", ["", "two words", "梨"])
def test_a_token_that_no_browser_could_send_is_refused(token):
    with pytest.raises(ValidationError, match="printable ASCII"):
        Config(admin={"token": token})

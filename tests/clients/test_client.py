import asyncio
import base64
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization

from gateway.clients.failures import TimedOut, Unreachable
from tests.clients.servers import Authority

TOKEN = 'eyJ/bramley+"russet"&pippin=='


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        (None, None),
        ({"type": "bearer", "token": "pippin"}, "Bearer pippin"),
        ({"type": "basic", "username": "ada"}, "Basic YWRhOg=="),
        ({"type": "basic", "username": "zoë", "password": "a:梨"}, "Basic em/DqzphOuaiqA=="),
    ],
)
async def test_credentials_and_headers_are_sent(client, backend, auth, header):
    server = await backend()
    await client(server, auth=auth, headers={"X-Tenant": "42", "user-agent": "ours"})()
    (sent,) = server.requests
    assert (sent.get("Authorization"), sent["X-Tenant"]) == (header, "42")
    assert sent.getall("User-Agent") == ["ours"]


@pytest.mark.parametrize(
    "echo", [TOKEN, json.dumps(TOKEN)[1:-1], quote(TOKEN, safe=""), TOKEN[:15], TOKEN + TOKEN[:12]]
)
@pytest.mark.parametrize(
    "settings",
    [
        {"auth": {"type": "bearer", "token": TOKEN}},
        {"auth": {"type": "basic", "username": "ada", "password": TOKEN}},
        {"headers": {"Authorization": f"Key {TOKEN}"}},
    ],
)
async def test_an_echo_of_our_secret_is_masked(client, backend, settings, echo):
    said = client(await backend(), **settings).client.excerpt(f"bad: {echo}!".encode())
    assert said.replace("[redacted]", "") == "bad: !"


async def test_masking_spares_the_rest_and_comes_before_cutting(client, backend):
    auth = {"type": "basic", "username": "ada", "password": "ad"}
    excerpt = client(await backend(), auth=auth, headers={"X-Key": TOKEN}).client.excerpt
    pair = base64.b64encode(b"ada:ad")
    assert excerpt(b"bad: ad, %s \xff" % pair) == "bad: [redacted], [redacted] \ufffd"
    assert excerpt(b"." * 1995 + TOKEN.encode()) == "." * 1995 + "[reda"


@pytest.mark.parametrize("size", [2, 3_000_000])
async def test_a_tls_connection_that_ends_or_hangs_is_replaced(client, backend, authority, size):
    server = await authority.secure(await backend())
    request = client(server, tls=authority.trust, timeout_seconds=1).client.request

    def post():
        return request("POST", server.url + server.path, body=b"{}".ljust(size), max_bytes=10)

    server.fault = lambda _: web.Response(text="pears" * 100_000)
    assert not (await post()).complete
    server.fault = lambda _: web.Response(headers={"Connection": "close"})
    assert (await post()).complete
    server.fault = lambda _: asyncio.Event().wait()
    with pytest.raises(TimedOut):
        await post()
    server.fault = None
    assert (await post()).status == 200


async def test_a_private_authority_and_a_client_certificate(client, backend, authority):
    server = await authority.secure(await backend(), client_certificates=True)
    assert (await client(server, tls=authority.trust | authority.identity)()).status == 200
    with pytest.raises(Unreachable):
        await client(server, tls=authority.trust)()
    assert len(server.events) == 1


@pytest.mark.parametrize(
    ("name", "trusted", "cause"),
    [("127.0.0.1", False, "tls.ca_file"), ("other.example", True, "mismatch")],
)
async def test_the_server_is_verified(client, backend, authority, name, trusted, cause):
    server = await authority.secure(await backend(), name)
    with pytest.raises(Unreachable, match=cause) as caught:
        await client(server, tls=authority.trust if trusted else None)()
    assert (caught.value.stage, server.requests) == ("tls", [])


@pytest.mark.parametrize("key", ["ca_file", "cert_file", "key_file"])
@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("pears", "PEM form")])
async def test_an_unusable_tls_file_is_named(client, backend, authority, key, content, cause):
    server = await authority.secure(await backend())
    tls = authority.trust | authority.identity
    file = Path(tls[key])
    file.write_text(content) if content else file.unlink()
    with pytest.raises(ValueError, match=f"{key} {file}.*{cause}"):
        client(server, tls=tls)


async def test_an_encrypted_key_is_refused_without_a_prompt(client, backend, authority):
    file = Path(authority.identity["key_file"])
    file.write_bytes(
        serialization.load_pem_private_key(file.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"pears"),
        )
    )
    with pytest.raises(ValueError, match="key_file is encrypted"):
        client(await authority.secure(await backend()), tls=authority.identity)

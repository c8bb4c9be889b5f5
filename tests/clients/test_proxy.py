import asyncio
import ssl
import sys

import pytest
import trustme
from pydantic import ValidationError

from gateway.clients.failures import Unreachable
from gateway.config.sections.clients import Remote
from gateway.config.sections.ingest import Jwt
from gateway.ingest.http.tokens import KeySet
from tests.clients.proxy import BASIC, PASSWORD, forward_proxy
from tests.clients.servers import Authority, TokenServer, answering, resolve_nothing
from tests.support.events import run_event
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.fixture
async def proxy():
    async with forward_proxy() as running:
        yield running


@pytest.fixture(params=["http", "https"])
async def target(request, backend, tmp_path):
    """A server, and the `tls` that it needs."""
    if request.param == "http":
        return await backend(), None
    authority = Authority(tmp_path)
    return await authority.secure(await backend()), authority.trust


async def test_each_side_gets_only_its_own_credentials(client, proxy, target):
    server, tls = target
    own = {"auth": {"type": "bearer", "token": "pippin"}, "headers": {"X-Key": "russet"}}
    post = client(server, proxy=proxy.url, tls=tls, **own)
    assert [(await post()).status, (await post()).status] == [200, 200]
    for sent in server.requests:
        assert (sent["Authorization"], sent.get("Proxy-Authorization")) == ("Bearer pippin", None)
    if tls:
        (head,) = proxy.heads
        assert head.startswith(f"CONNECT 127.0.0.1:{server.port} ")
        assert "pippin" not in head
        assert "russet" not in head
    else:
        assert [head.split()[1] for head in proxy.heads] == [server.url + server.path] * 2


async def test_a_proxy_behind_tls(client, target, tmp_path):
    server, _ = target
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with (tmp_path / "ca.pem").open("ab") as file:
        file.write(authority.cert_pem.bytes())
    async with forward_proxy(context) as proxy:
        reply = await client(server, proxy=proxy.url, tls={"ca_file": file.name})()
    assert (reply.status, len(proxy.heads)) == (200, 1)


async def test_every_failure_names_the_proxy(client, proxy, target, monkeypatch):
    server, tls = target
    dead = f"127.0.0.1:{free_port()}"
    resolve_nothing(monkeypatch)
    async with answering(b"") as mute:
        for address, stage, words in [
            (proxy.address, "credentials", f"the proxy {proxy.address} answered HTTP 407"),
            (dead, "connection", f"the proxy {dead}: Connection refused"),
            ("proxy.invalid", "dns", "cannot resolve the proxy proxy.invalid"),
            (mute[7:], "connection" if tls else "answer", f"the proxy {mute[7:]}"),
        ]:
            with pytest.raises(Unreachable, match=words) as caught:
                await client(server, proxy=f"http://ada:damson@{address}", tls=tls)()
            assert (caught.value.stage, "damson" in str(caught.value)) == (stage, False)
    assert server.requests == []


async def test_a_refused_tunnel(client, proxy, backend, tmp_path):
    server = await Authority(tmp_path).secure(await backend())
    await server.stop()
    with pytest.raises(Unreachable, match=f"proxy {proxy.address} answered HTTP 502 .* tunnel"):
        await client(server, proxy=proxy.url)()


@pytest.mark.parametrize(
    ("beside", "inside", "proxied"),
    [
        (True, None, ["/token", "/lineage"]),
        (True, "direct", ["/lineage"]),
        (False, True, ["/token"]),
    ],
)
async def test_the_token_endpoints_proxy(client, backend, proxy, beside, inside, proxied):
    server, issuer = await backend(), await backend(TokenServer)
    auth = issuer.auth(proxy=proxy.url if inside is True else inside)
    assert (await client(server, auth=auth, proxy=proxy.url if beside else None)()).status == 200
    assert ["/" + head.split()[1].rpartition("/")[2] for head in proxy.heads] == proxied


async def test_the_key_set_is_fetched_through_its_proxy(proxy):
    async with answering(b'HTTP/1.1 200 OK\r\n\r\n{"keys": []}') as url:
        keys = KeySet(Jwt(jwks_url=f"{url}/keys", issuer="i", audience="a", proxy=proxy.url))
        assert await keys.find("any") == []
    assert [head.split()[:2] for head in proxy.heads] == [["GET", f"{url}/keys"]]


async def test_the_environment_is_not_read(client, proxy, target, monkeypatch, tmp_path):
    server, tls = target
    (tmp_path / "netrc").write_text("default login ada password damson\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url)
    await client(server, tls=tls)()
    assert (proxy.heads, server.requests[0].get("Authorization")) == ([], None)


async def test_an_echo_of_the_proxys_password_is_masked(client, backend, proxy):
    excerpt = client(await backend(), proxy=proxy.url).client.excerpt
    assert excerpt(f"{PASSWORD}, {BASIC}".encode()) == "[redacted], [redacted]"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "proxy.example:3128",
        "socks5://ada:damson@proxy.example:1080",
        "http://ada:damson@proxy.example/proxy.pac",
        "http://ada:damson/x@proxy.example",
        "http://damson:12/x@proxy.example",
        "http://damson:12#x@proxy.example",
        "http://ada:dam\nson@proxy.example",
    ],
)
def test_a_bad_proxy_is_refused_without_being_repeated(text):
    with pytest.raises(ValidationError, match=r"without a path|line break") as caught:
        Remote(url="http://catalog.example", proxy=text)
    assert "damson" not in str(caught.value)


async def test_the_process_holds_events_until_the_proxy_lets_it_in(
    gateway, backend, proxy, tmp_path
):
    server, file = await backend(), tmp_path / "proxy"
    file.write_text(f"http://ada:medlar-of-last-year@{proxy.address}\n")
    discover = {"url": server.url, "proxy": proxy.url, "hold_seconds": 0}
    process = await gateway(
        targets={"catalog": server.target(proxy_file=str(file))},
        rewrite={"metalake": "lake", "discover": discover},
    )
    await process.accept(run_event())

    async def last_error():
        async with process.session.get(f"{process.admin_url}/api/status") as response:
            return (await response.json())["targets"]["catalog"]["last_error"]

    assert f"the proxy {proxy.address} answered HTTP 407" in await until(last_error)
    file.write_text(f"{proxy.url} \n  \n")
    await until(lambda: server.events)
    await until(lambda: any(head.startswith(f"GET {server.url}/api/") for head in proxy.heads))
    assert "medlar" not in process.log_file.read_text()


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_check_shows_the_proxys_address_alone(gateway, backend, proxy, flags):
    target = (await backend()).target(proxy=proxy.url)
    process = await gateway(start=False, targets={"catalog": target})
    checking = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gateway", "check", "--probe", *flags),
        *("--config", process.config_file),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    shown = (await checking.communicate())[0].decode()
    assert (checking.returncode, len(proxy.heads)) == (0, 1), shown
    assert f"http://{proxy.address}" in shown
    assert "medlar" not in shown

import pytest
from aiohttp import web
from pydantic import TypeAdapter

from gateway.targets.registry import Target, make_adapter, probe
from tests.clients.servers import Authority, TokenServer, answering, resolve_nothing
from tests.standins.datahub import DataHub
from tests.standins.gravitino import Gravitino
from tests.standins.marquez import Marquez
from tests.support.backend import Backend

KINDS = [(Gravitino, {}), (DataHub, {}), (DataHub, {"api": "ingest"}), (Marquez, {}), (Backend, {})]


async def find(settings):
    target = TypeAdapter(Target).validate_python({"type": "openlineage", **settings})
    finding = await probe(target, make_adapter(target, None))
    assert finding.ok == (finding.stage == "ok")
    return finding


@pytest.mark.parametrize(("kind", "settings"), KINDS)
async def test_each_type_is_reached_and_given_no_lineage(backend, kind, settings):
    server = await backend(kind)
    assert (await find(server.target(**settings))).ok
    assert (len(server.requests), server.events) == (1, [])
    assert (await find(server.target(url=f"{server.url}/wrong", **settings))).stage == "path"
    await server.stop()
    assert (await find(server.target(**settings))).stage == "connection"


@pytest.mark.parametrize(
    ("settings", "status", "rest", "stage", "advice"),
    [
        ({}, 401, "\r\n", "credentials", "set auth"),
        (
            {"auth": {"type": "bearer", "token": "pippin"}},
            403,
            "\r\nnot\npippin",
            "credentials",
            "refused (HTTP 403 not [redacted])",
        ),
        (
            {"type": "gravitino", "auth": {"type": "bearer", "token": "pippin"}},
            401,
            "\r\n",
            "credentials",
            "type basic",
        ),
        ({}, 302, "Location: /login\r\n\r\n", "path", "redirects to /login"),
        ({}, 405, "\r\n", "path", "check url"),
        ({}, 200, "Content-Type: text/html\r\n\r\n<html>", "path", "a web page"),
        ({}, 200, "\r\n <!doctype html>", "path", "a web page"),
        ({}, 200, "Content-Type: text/html\r\n\r\nOK", "ok", "without reading"),
        ({}, 400, "\r\nThe plain HTTP request was sent to HTTPS port", "tls", "https://"),
        ({}, 503, "\r\nstarting", "answer", "HTTP 503 starting"),
        ({"type": "marquez"}, 500, "\r\n", "answer", "HTTP 500"),
        ({"type": "datahub", "api": "ingest"}, 500, "\r\n", "answer", "HTTP 500"),
        ({"type": "datahub"}, 500, "\r\n", "ok", "does not show"),
        ({}, 202, "\r\n", "ok", "without reading"),
    ],
)
async def test_what_an_answer_shows(settings, status, rest, stage, advice):
    async with answering(f"HTTP/1.1 {status} X\r\n{rest}".encode()) as url:
        finding = await find({"url": url, **settings})
    assert (finding.stage, advice in finding.detail) == (stage, True), finding


async def test_an_unknown_name(monkeypatch):
    resolve_nothing(monkeypatch)
    assert (await find({"url": "http://catalog.invalid"})).stage == "dns"


async def test_a_server_that_hangs_or_is_not_http():
    async with answering(b"", then_hang=True) as url:
        assert (await find({"url": url, "timeout_seconds": 1})).stage == "answer"
    async with answering(b"-ERR unknown command\r\n") as url:
        assert (await find({"url": url, "timeout_seconds": 1})).stage == "connection"


async def test_a_refused_token_request(backend):
    server, issuer = await backend(), await backend(TokenServer)
    assert (await find(server.target(auth=issuer.auth()))).ok
    issuer.fault = lambda form: web.Response(status=400, text="invalid_scope")
    finding = await find(server.target(auth=issuer.auth()))
    assert (finding.stage, "invalid_scope" in finding.detail) == ("credentials", True)


async def test_every_mistake_about_tls_is_called_that(backend, tmp_path):
    authority = Authority(tmp_path)
    plain, server = await backend(), await backend()
    await authority.secure(server, client_certificates=True)
    assert (await find(server.target(tls=authority.trust | authority.identity))).ok
    for settings, advice in [
        (server.target(), "tls.ca_file"),
        (server.target(tls=authority.trust), "cert_file"),
        (server.target(tls={"ca_file": tmp_path / "absent"}), "No such file"),
        (server.target(url=server.url.replace("https", "http")), "use an https://"),
        (plain.target(url=plain.url.replace("http", "https")), "use an http://"),
    ]:
        finding = await find(settings)
        assert (finding.stage, advice in finding.detail) == ("tls", True), finding


async def test_a_file_target_is_checked_without_touching_it(tmp_path):
    assert (await find({"type": "file", "path": tmp_path / "new/lineage.jsonl"})).ok
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "plain").touch()
    for path, cause in [
        (tmp_path, "not a regular file"),
        (tmp_path / "plain/a", "not a directory"),
    ]:
        finding = await find({"type": "file", "path": path})
        assert (finding.stage, cause in finding.detail) == ("path", True)

"""Every `tls` block is checked before it is needed, and its files may be replaced."""

import ssl

import pytest
import trustme
from aiohttp import web

from tests.standins.gravitino_filesets import FilesetApi
from tests.support.backend import Backend
from tests.support.events import run_event
from tests.support.waiting import until

URL = "https://127.0.0.1:1"
OAUTH2 = {"type": "oauth2", "client_id": "gateway", "client_secret": "a-client-secret"}
PLACES = (
    "server",
    "auth.jwt",
    "receivers.in",
    "rewrite.discover",
    "rewrite.discover.auth",
    "targets.a",
    "targets.a.auth",
    "targets.a.rewrite.discover",
)


def with_tls_at(place, tls):
    def remote():
        return {"url": URL, "auth": {**OAUTH2, "token_url": URL}}

    own = {"metalake": "own", "discover": remote()}
    config = {
        "server": {},
        "auth": {"jwt": {"jwks_url": URL, "issuer": "us", "audience": "gateway"}},
        "receivers": {"in": {"type": "kafka", "bootstrap_servers": ["127.0.0.1:1"], "topic": "t"}},
        "rewrite": {"metalake": "lake", "discover": remote()},
        "targets": {"a": {"type": "gravitino", **remote(), "rewrite": own}},
    }
    section = config
    for key in place.split("."):
        section = section[key]
    section["tls"] = tls
    return config


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
@pytest.mark.parametrize("place", PLACES)
async def test_check_refuses_junk_in_any_tls_block(cli, gateway, tmp_path, place, key):
    authority, tls = trustme.CA(), {name: str(tmp_path / name) for name in ("ca_file", "cert_file")}
    authority.cert_pem.write_to_path(tls["ca_file"])
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tls["cert_file"])
    unstarted = await gateway(start=False, **with_tls_at(place, tls))
    await cli(unstarted, "check")
    (tmp_path / key).write_text("junk")
    said = (await cli(unstarted, "check", exits=2)).stderr
    assert f"gateway.yaml: {place}" in said
    assert tls[key] in said


async def test_serve_refuses_what_check_refuses(gateway):
    config = with_tls_at("auth.jwt", {"ca_file": __file__})
    done = await (await gateway(start=False, **config)).run("serve")
    assert (done.returncode, "auth.jwt: tls.ca_file" in done.stderr) == (2, True)


class TokenEndpoint(Backend):
    async def receive(self, request):
        return web.json_response({"access_token": "a-token", "token_type": "Bearer"})


async def test_a_corrected_ca_for_a_token_endpoint_takes_effect(gateway, backend, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    tokens, target = await backend(TokenEndpoint), await backend()
    await tokens.stop()
    await tokens.start(context)
    known = {"files.raw.landing": {"unknown": "s3a://b/x"}}
    filesets = await backend(FilesetApi, filesets=known, token="a-token")
    ca_file = tmp_path / "ca.pem"
    trustme.CA().cert_pem.write_to_path(ca_file)
    token_url = f"https://127.0.0.1:{tokens.port}{tokens.path}"
    auth = {**OAUTH2, "token_url": token_url, "tls": {"ca_file": str(ca_file)}}
    process = await gateway(
        rewrite={
            "metalake": "lake",
            "discover": {"url": filesets.url, "auth": auth, "hold_seconds": 0},
        },
        targets={"a": target.target(auth=auth, identifiers="gravitino")},
    )
    await process.accept(run_event())
    await until(lambda: process.metric("target_state", state="retrying"))
    authority.cert_pem.write_to_path(ca_file)
    await until(lambda: target.events)
    await until(lambda: "governs has changed" in process.log_file.read_text())

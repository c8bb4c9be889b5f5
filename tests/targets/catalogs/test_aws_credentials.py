"""Signatures, and the sources of AWS credentials."""

import json
import os
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from gateway.clients import renewal
from gateway.targets.base import Verdict
from tests.clients.proxy import forward_proxy
from tests.clients.servers import Authority
from tests.standins.datazone import KEY_ID, SECRET, DataZone
from tests.support.backend import Backend
from tests.support.events import run_event
from tests.support.waiting import until

SESSION_TOKEN = "IQoJb3JpZ2luX2VjEOrchard/Test+Only/0123456789=="


class Sts(Backend):
    """Exchanges a pod's token for a role's keys."""

    path = "/"

    async def receive(self, request):
        self.events.append(parse_qs(await request.text()))
        expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        keys = {"AccessKeyId": "ROLE", "SecretAccessKey": SECRET, "SessionToken": SESSION_TOKEN}
        xml = "".join(f"<{k}>{v}</{k}>" for k, v in (keys | {"Expiration": expiry}).items())
        for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "Response"):
            xml = f"<{tag}>{xml}</{tag}>"
        return web.Response(text=xml)


@pytest.fixture
async def server(backend):
    return await backend(DataZone)


@pytest.fixture
def aws_config(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path := tmp_path / "aws-config"))
    return path


def profile(key_id=KEY_ID):
    return f"[profile lineage]\naws_access_key_id={key_id}\naws_secret_access_key={SECRET}\n"


async def test_the_signature_covers_a_query_and_the_headers_that_aws_wants(
    server, aws_keys, sending
):
    headers = {"Host": "datazone.example", "X-Amz-Trace": "a  b", "X-Team": "pears"}
    send = sending(server, url=f"{server.url}?via=vpce-1", headers=headers)
    assert (await send()).verdict is Verdict.DELIVERED


async def test_a_wrong_secret_holds_the_target_and_the_echoed_token_is_masked(
    server, aws_keys, monkeypatch, sending
):
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION_TOKEN)
    server.keys[KEY_ID] = ("another secret", SESSION_TOKEN)
    answer = await sending(server)()
    assert (answer.verdict, answer.status) == (Verdict.UNAVAILABLE, 403)
    assert "x-amz-security-token:[redacted]" in answer.detail


async def test_the_probe_names_what_is_wrong_with_the_credentials(server, aws_config, probing):
    aws_config.write_text(profile())
    for settings, words in [
        ({}, "no AWS credentials: NoCredentialsError"),
        ({"profile": "typo"}, "(typo) could not be found"),
        ({"profile": "lineage", "region": "us-east-1"}, "check region"),
    ]:
        finding = await probing(server, **settings)
        assert (finding.ok, finding.stage) == (False, "credentials")
        assert words in finding.detail


async def test_a_replaced_key_is_read_when_the_old_one_is_refused(server, aws_config, sending):
    aws_config.write_text(profile())
    send = sending(server, profile="lineage")
    assert (await send("before")).verdict is Verdict.DELIVERED
    server.keys = {"NEWKEY": (SECRET, None)}
    aws_config.write_text(profile("NEWKEY"))
    assert (await send("after")).verdict is Verdict.DELIVERED


async def test_a_pods_role_is_assumed_through_the_proxy_and_renewed_early(
    server, backend, sending, monkeypatch, tmp_path
):
    authority = Authority(tmp_path)
    sts = await authority.secure(await backend(Sts))
    await authority.secure(server)
    server.keys = {"ROLE": (SECRET, SESSION_TOKEN)}
    (token_file := tmp_path / "token").write_text("first")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/lineage")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token_file))
    now = 0
    monkeypatch.setattr(renewal, "monotonic", lambda: now)
    async with forward_proxy() as proxy:
        send = sending(server, proxy=proxy.url, tls=authority.trust)
        for job in ("one", "two"):
            assert (answer := await send(job)).verdict is Verdict.DELIVERED, answer
        token_file.write_text("second")
        now = 700
        assert (await send("three")).verdict is Verdict.DELIVERED
        await until(lambda: len(sts.events) == 2)
    assert [each["WebIdentityToken"] for each in sts.events] == [["first"], ["second"]]
    tunnels = {head.split()[1] for head in proxy.heads}
    assert tunnels == {f"127.0.0.1:{each.port}" for each in (sts, server)}


async def test_a_source_that_hangs_delays_no_other_target_and_no_shutdown(
    server, backend, gateway, aws_config, tmp_path
):
    os.mkfifo(pipe := tmp_path / "keys")
    aws_config.write_text(f"[default]\ncredential_process = timeout 60 cat {pipe}\n")
    other = await backend()
    running = await gateway(
        targets={"zone": server.target(timeout_seconds=0.2), "other": other.target()},
        server={"shutdown_seconds": 0.1},
    )
    await running.accept(run_event())
    await until(lambda: "none came within 0.2 s" in running.log_file.read_text())
    await running.accept(run_event(number=1))
    await running.drained("other")
    assert (len(other.events), server.events) == (2, [])
    assert await running.stop() == 0
    pipe.write_text("")  # ends the source that was left waiting

    pipe.unlink()
    pipe.write_text(json.dumps({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}))
    await running.start()
    await running.drained()
    assert server.numbers() == {"press_pears": [0, 1]}


async def test_a_key_in_a_sources_error_is_masked(server, aws_config, sending):
    aws_config.write_text(f"[default]\ncredential_process = sh -c 'echo bad {SECRET} >&2; false'\n")
    answer = await sending(server)()
    assert answer.verdict is Verdict.UNAVAILABLE
    assert answer.detail.endswith("bad [redacted]")

import signal
import ssl

import aiohttp
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from gateway.config.sections.base import Tls
from gateway.ingest.http.tls import ListenerTls
from tests.support.events import run_event
from tests.support.waiting import until


def write_files(directory, authority):
    files = {name: directory / f"{name}.pem" for name in ("cert_file", "key_file", "ca_file")}
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(files["cert_file"])
    certificate.private_key_pem.write_to_path(files["key_file"])
    authority.cert_pem.write_to_path(files["ca_file"])
    return {name: str(path) for name, path in files.items()}


async def gets_through(running, trusts, signed_by=None):
    context = ssl.create_default_context()
    trusts.configure_trust(context)
    if signed_by:
        signed_by.issue_cert("spark.example").configure_cert(context)
    url = f"https://127.0.0.1:{running.port}/api/v1/lineage"
    try:
        async with running.session.post(url, json=run_event(), ssl=context) as response:
            return response.status == 200
    except aiohttp.ClientConnectionError:
        return False


async def test_https_then_client_certificates_and_new_files_without_a_restart(
    gateway, backend, tmp_path
):
    old, new = trustme.CA(), trustme.CA()
    files, targets = write_files(tmp_path, old), {"sink": (await backend()).target()}
    server_only = {"cert_file": files["cert_file"], "key_file": files["key_file"]}
    running = await gateway(server={"tls": server_only}, targets=targets)
    assert await gets_through(running, trusts=old)
    with pytest.raises(aiohttp.ClientError):
        await running.post(run_event())

    running.write_config(server={"tls": write_files(tmp_path, new)}, targets=targets)
    running.process.send_signal(signal.SIGHUP)

    async def demands_a_certificate():
        with_one = await gets_through(running, trusts=new, signed_by=new)
        return with_one and not await gets_through(running, trusts=new)

    await until(demands_a_certificate)
    assert not await gets_through(running, trusts=new, signed_by=old)
    assert not await gets_through(running, trusts=old, signed_by=new)


async def test_client_certificates_from_the_start_and_a_replaced_authority(
    gateway, backend, tmp_path
):
    old, new = trustme.CA(), trustme.CA()
    files = write_files(tmp_path, old)
    running = await gateway(server={"tls": files}, targets={"sink": (await backend()).target()})
    assert await gets_through(running, trusts=old, signed_by=old)
    assert not await gets_through(running, trusts=old)
    assert not await gets_through(running, trusts=old, signed_by=new)

    new.cert_pem.write_to_path(files["ca_file"])
    running.process.send_signal(signal.SIGHUP)
    await until(lambda: gets_through(running, trusts=old, signed_by=new))
    assert not await gets_through(running, trusts=old, signed_by=old)


def _encrypted(pem):
    return serialization.load_pem_private_key(pem, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"passphrase"),
    )


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("cert_file", lambda pem: b"text", "cert_file.pem.*not in PEM form"),
        ("key_file", lambda pem: trustme.CA().private_key_pem.bytes(), "mismatch"),
        ("key_file", _encrypted, "encrypted"),
        ("ca_file", lambda pem: b"", "server.tls.ca_file"),
    ],
)
def test_an_unusable_file_is_named(tmp_path, name, damage, cause):
    tls = Tls(**write_files(tmp_path, trustme.CA()))
    listener = ListenerTls(tls)
    getattr(tls, name).write_bytes(damage(getattr(tls, name).read_bytes()))
    with pytest.raises(ValueError, match=cause):
        listener.prepare(tls)

"""The settings, and a buffer whose brokers are away."""

from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from gateway.buffer.admin import EventQuery
from gateway.buffer.opening import open_buffer, open_inspector
from gateway.buffer.protocol import CannotOpen, Unavailable
from gateway.config.sections.kafka import KafkaSettings
from tests.buffer.support import config_for, record
from tests.support.ports import free_port


@pytest.fixture
def settings():
    return {"type": "kafka", "bootstrap_servers": [f"127.0.0.1:{free_port()}"]}


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"bootstrap_servers": []}, "at least 1"),
        ({"bootstrap_servers": ["kafka"]}, "host:port"),
        ({"bootstrap_servers": ["SSL://kafka:9093"]}, "no scheme"),
        ({"bootstrap_servers": ["kafka:70000"]}, "host:port"),
        ({"topic": "my topic"}, "letters, digits"),
        ({"sasl": {"mechanism": "GSSAPI", "username": "u", "password": "p"}}, "SCRAM-SHA-512"),
    ],
)
def test_wrong_settings_name_the_right_ones(settings, wrong, message):
    with pytest.raises(ValidationError, match=message):
        KafkaSettings(**settings | wrong)


def test_servers_may_be_one_text():
    parsed = KafkaSettings(type="kafka", bootstrap_servers="a:1, [::1]:2")
    assert parsed.bootstrap_servers == ("a:1", "[::1]:2")


def test_risky_settings_are_warned_about(settings):
    sasl = {"mechanism": "PLAIN", "username": "u", "password": "p"}
    assert KafkaSettings(**settings, sasl=sasl, tls={}).warnings() == []
    clear, slow = KafkaSettings(**settings, sasl=sasl, write_timeout_seconds=9).warnings()
    assert "unencrypted" in clear
    assert "5 s" in slow


async def test_unusable_tls_files_stop_start_up(settings, tmp_path):
    (junk := tmp_path / "ca.pem").write_text("not a certificate")
    with pytest.raises(CannotOpen, match=r"buffer\.tls"):
        await open_buffer(config_for(settings | {"tls": {"ca_file": junk}}))


async def test_the_buffer_opens_unready_and_says_why(settings):
    [address] = settings["bootstrap_servers"]
    buffer = await open_buffer(config_for(settings))
    try:
        await buffer.configure(config_for(settings, ["a", "b"]))
        assert address in buffer.problem
        with pytest.raises(Unavailable, match=address):
            await buffer.append([record()])
        with pytest.raises(Unavailable, match=address):
            await buffer.admin.search(EventQuery(), 1)
        status = await buffer.admin.status()
        assert (list(status.targets), status.problem) == (["a", "b"], buffer.problem)
        assert buffer.queue("b").take() is None
    finally:
        await buffer.close()


async def test_a_cluster_that_lists_no_broker_is_waited_for(settings, monkeypatch):
    """A broker answers so while it is fenced."""

    async def empty_metadata(*_):
        return SimpleNamespace(brokers=[], topics=[], controller_id=-1)

    monkeypatch.setattr("gateway.buffer.kafka.cluster.Cluster.ask_any", empty_metadata)
    monkeypatch.setattr("gateway.buffer.kafka.buffer._OPENING_SECONDS", 0)
    buffer = await open_buffer(config_for(settings))
    assert "no broker of the cluster is ready" in buffer.problem
    await buffer.close()


async def test_the_inspector_fails_and_says_why(settings):
    with pytest.raises(CannotOpen, match="is not available"):
        await open_inspector(config_for(settings))

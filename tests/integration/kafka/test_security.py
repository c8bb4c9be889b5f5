"""SASL and TLS of the receivers and the target, against the real broker."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from gateway.clients.kafka.brokers import Brokers
from gateway.config.sections.kafka import KafkaConnection
from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka.support import (
    GROUP,
    READ,
    TOPIC,
    WRITE,
    allow,
    becomes,
    login,
    status_of,
)
from tests.integration.kafka_broker import PASSWORD
from tests.support.events import number_of, run_event
from tests.support.waiting import until


@pytest.fixture
async def out(broker):
    return await Topic(broker).create()


@pytest.fixture
def copying(gateway, broker, topic, out):
    """Starts a gateway that reads `topic` and writes `out`, both through that listener."""

    def start(protocol, **security):
        secured = {"bootstrap_servers": broker.addresses[protocol], **security}
        return gateway(
            receivers={"spark": topic.receiver(**secured)},
            targets={"out": out.settings(**secured, retry={"max_seconds": 0.5})},
        )

    return start


@pytest.fixture
async def _allowed(topic, out):
    """The permissions that the manual asks for, and no others."""
    for where, kind, operation in ((topic, TOPIC, READ), (topic, GROUP, READ), (out, TOPIC, WRITE)):
        await allow(where, kind, operation)


@pytest.fixture
def tls(authority, tmp_path):
    files = {key: str(tmp_path / key) for key in ("ca_file", "cert_file", "key_file")}
    authority.cert_pem.write_to_path(files["ca_file"])
    issue(authority, files)
    return files


def issue(authority, files, **validity):
    own = authority.issue_cert("gateway.example", **validity)
    own.cert_chain_pems[0].write_to_path(files["cert_file"])
    own.private_key_pem.write_to_path(files["key_file"])


async def arrive(out, *numbers):
    async def all_are_there():
        return [number_of(json.loads(each.value)) for each in await out.records()] == [*numbers]

    await until(all_are_there)


async def problems(running):
    """What `status` says of the receiver and of the target, once an event waits for that."""
    await running.accept(run_event(number=0))

    async def of_the_target():
        return (await status_of(running))["targets"]["out"]["last_error"]

    return (await becomes(running, state="retrying"))["problem"], await until(of_the_target)


@pytest.mark.usefixtures("_allowed")
@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_SSL", "PLAIN"),
    ],
)
async def test_events_pass_a_secured_listener(copying, topic, out, tls, protocol, mechanism):
    trust = {"SSL": tls, "SASL_SSL": {"ca_file": tls["ca_file"]}}.get(protocol)
    await topic.write(run_event(number=0))
    await copying(protocol, tls=trust, sasl=mechanism and login(mechanism))
    await arrive(out, 0)


async def test_missing_permissions_are_named_and_work_once_given(copying, topic, out):
    running = await copying("SASL_PLAINTEXT", sasl=login("PLAIN"))
    for problem in await problems(running):
        assert "TopicAuthorizationFailed" in problem
        assert "ACLs" in problem
    await allow(out, TOPIC, WRITE)
    await arrive(out, 0)
    await allow(topic, TOPIC, READ)

    async def the_group_is_named():
        return "GroupAuthorizationFailed" in (await becomes(running, state="retrying"))["problem"]

    await until(the_group_is_named)
    await allow(topic, GROUP, READ)
    await topic.write(run_event(number=1))
    await arrive(out, 0, 1)


@pytest.mark.usefixtures("_allowed")
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_password_is_named_but_not_shown_and_a_reload_mends_it(
    copying, topic, out, tmp_path, mechanism
):
    (password := tmp_path / "password").write_text("wrong-secret")
    sasl = login(mechanism) | {"password_file": str(password)}
    del sasl["password"]
    running = await copying("SASL_PLAINTEXT", sasl=sasl)
    for problem in await problems(running):
        assert "refused the login" in problem
        assert problem.endswith("check sasl")
    assert "wrong-secret" not in str([await status_of(running), running.logs()])
    password.write_text(PASSWORD)
    await topic.write(run_event(number=1))
    await arrive(out, 0, 1)


@pytest.mark.usefixtures("_allowed")
async def test_a_renewed_certificate_is_used_after_the_old_one_expires(
    copying, broker, topic, out, tls, authority
):
    issue(authority, tls, not_after=(expiry := datetime.now(UTC) + timedelta(seconds=20)))
    await topic.write(run_event(number=0))
    running = await copying("SSL", tls=tls)
    await arrive(out, 0)
    await running.drained()
    issue(authority, tls)
    await until(lambda: datetime.now(UTC) > expiry + timedelta(seconds=1))
    await asyncio.to_thread(broker.restart)
    await topic.write(run_event(number=1))
    await arrive(out, 0, 1)


@pytest.mark.usefixtures("_allowed")
async def test_a_running_consumer_reconnects_with_the_credentials_of_that_moment(
    broker, topic, tls
):
    def reaching(mechanism):
        servers, trust = broker.addresses["SASL_SSL"], {"ca_file": tls["ca_file"]}
        return Brokers(KafkaConnection(bootstrap_servers=servers, tls=trust, sasl=login(mechanism)))

    brokers, renewed = reaching("PLAIN"), reaching("SCRAM-SHA-256")
    async with brokers.new_group_consumer(topic.name, 6) as consumer:
        await consumer.end_offsets(topic.partitions)
        brokers.use_credentials(renewed.security)
        connections = consumer._client._conns
        for each in list(connections.values()):
            each.close()
        await consumer.end_offsets(topic.partitions)
        used = {
            (each._sasl_mechanism, each._ssl_context)
            for each in connections.values()
            if each.connected()
        }
    assert used == {("SCRAM-SHA-256", renewed.security["ssl_context"])}


async def test_an_untrusted_broker_is_named(copying, tls):
    trustme.CA().cert_pem.write_to_path(tls["ca_file"])
    for problem in await problems(await copying("SSL", tls=tls)):
        assert "certificate verify failed" in problem
        assert problem.endswith("check tls")


@pytest.mark.parametrize(
    ("protocol", "with_tls"),
    [("SSL", False), ("SSL", True), ("SASL_PLAINTEXT", False), ("PLAINTEXT", True)],
)
async def test_a_mismatched_listener_names_the_settings(copying, tls, protocol, with_tls):
    trust = {"ca_file": tls["ca_file"]} if with_tls else None
    for problem in await problems(await copying(protocol, tls=trust)):
        assert "check tls" in problem or "tls and sasl do not match" in problem

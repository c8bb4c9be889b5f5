"""SASL and TLS against the real broker."""

from datetime import UTC, datetime, timedelta

import pytest
import trustme
from aiokafka.protocol.admin import CreateAclsRequest, DescribeAclsRequest

from gateway.buffer.protocol import CannotOpen
from tests.buffer.support import DEAD, backlog_becomes, consume, plan_for, record
from tests.integration.kafka_broker import PASSWORD, USER
from tests.support.waiting import until

TOPIC, GROUP, PREFIXED, ALLOW = 2, 3, 4, 3
READ, WRITE, CREATE, DELETE, DESCRIBE, DESCRIBE_CONFIGS = 3, 4, 5, 6, 8, 10
AS_DOCUMENTED = {
    TOPIC: [READ, WRITE, DESCRIBE, DESCRIBE_CONFIGS, CREATE],
    GROUP: [READ, DESCRIBE, DELETE],
}


@pytest.fixture
def allow(admin, settings):
    async def allow(kind):
        for operation in AS_DOCUMENTED[kind]:
            acl = (kind, settings["topic"], PREFIXED, f"User:{USER}", "*", operation, ALLOW)
            await admin._send_request(CreateAclsRequest(*acl))

        async def the_last_is_in_force():
            return (await admin._send_request(DescribeAclsRequest(*acl))).resources

        await until(the_last_is_in_force)

    return allow


def login(mechanism, password=PASSWORD):
    return {"mechanism": mechanism, "username": USER, "password": password}


@pytest.fixture
def tls(authority, tmp_path):
    files = {key: tmp_path / key for key in ("ca_file", "cert_file", "key_file")}
    own = authority.issue_cert("gateway.example")
    authority.cert_pem.write_to_path(files["ca_file"])
    own.cert_chain_pems[0].write_to_path(files["cert_file"])
    own.private_key_pem.write_to_path(files["key_file"])
    return files


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_SSL", "PLAIN"),
    ],
)
async def test_events_pass_a_secured_listener(replica, broker, tls, allow, protocol, mechanism):
    await allow(TOPIC)
    await allow(GROUP)
    trust = {"SSL": tls, "SASL_SSL": {"ca_file": tls["ca_file"]}}.get(protocol)
    secured = {
        "bootstrap_servers": [broker.addresses[protocol]],
        "tls": trust,
        "sasl": mechanism and login(mechanism),
    }
    buffer = await replica(**secured)
    await buffer.append([record()])
    assert await consume(buffer.queue("a"), 1, lambda *_: DEAD) == {"job": [0]}
    await backlog_becomes(buffer, pending=0, dead_letters=1)
    await buffer.close()
    buffer = await replica([], **secured)
    assert await buffer.admin.forget_target("a") == 1


async def test_missing_permissions_are_named(replica, broker, allow):
    secured = {"bootstrap_servers": [broker.addresses["SASL_PLAINTEXT"]], "sasl": login("PLAIN")}
    with pytest.raises(CannotOpen, match=r"TopicAuthorizationFailed.*ACLs"):
        await replica(**secured)
    await allow(TOPIC)
    buffer = await replica(**secured)
    await buffer.append([record()])

    async def problem():
        return (await buffer.admin.status()).problem

    assert "GroupAuthorizationFailed" in await until(problem)
    await allow(GROUP)
    assert await consume(buffer.queue("a"), 1) == {"job": [0]}


async def test_a_reload_changes_the_login_of_new_connections(replica, broker, allow, settings):
    await allow(TOPIC)
    await allow(GROUP)
    secured = {"bootstrap_servers": [broker.addresses["SASL_PLAINTEXT"]], "sasl": login("PLAIN")}
    buffer = await replica(**secured)
    await buffer.configure(plan_for(settings | secured | {"sasl": login("PLAIN", "stale")}))
    buffer._cluster.close()
    await until(lambda: "refused the login" in (buffer.problem or ""))
    await buffer.configure(plan_for(settings | secured))
    await until(lambda: buffer.problem is None)


async def works_after_reconnecting(buffer):
    """Return the new connections, having shown that the same producer and consumer use them."""
    member = buffer.queue("a")._member
    clients = buffer._event_producer._client.client, member._consumer._client
    for client in clients:
        for connection in client._conns.values():
            connection.close()
    await buffer.append([record(number=1)])
    assert await consume(buffer.queue("a"), 1) == {"job": [1]}
    assert buffer.queue("a")._member is member
    return [each for client in clients for each in client._conns.values() if each.connected()]


async def test_running_clients_reconnect_with_a_renewed_certificate(
    replica, broker, allow, settings, tls, authority
):
    def issue(**validity):
        own = authority.issue_cert("gateway.example", **validity)
        own.cert_chain_pems[0].write_to_path(tls["cert_file"])
        own.private_key_pem.write_to_path(tls["key_file"])

    await allow(TOPIC)
    await allow(GROUP)
    issue(not_after=(expiry := datetime.now(UTC) + timedelta(seconds=10)))
    secured = {"bootstrap_servers": [broker.addresses["SSL"]], "tls": tls}
    buffer = await replica(**secured)
    await buffer.append([record()])
    await consume(buffer.queue("a"), 1)
    issue()
    await buffer.configure(plan_for(settings | secured))
    await until(lambda: datetime.now(UTC) > expiry + timedelta(seconds=1))
    assert await works_after_reconnecting(buffer)


async def test_running_clients_reconnect_with_a_new_login(replica, broker, allow, settings):
    await allow(TOPIC)
    await allow(GROUP)
    secured = {"bootstrap_servers": [broker.addresses["SASL_PLAINTEXT"]], "sasl": login("PLAIN")}
    buffer = await replica(**secured)
    await buffer.append([record()])
    await consume(buffer.queue("a"), 1)
    await buffer.configure(plan_for(settings | secured | {"sasl": login("SCRAM-SHA-256")}))
    connections = await works_after_reconnecting(buffer)
    assert {each._sasl_mechanism for each in connections} == {"SCRAM-SHA-256"}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_password_stops_start_up(replica, broker, mechanism):
    with pytest.raises(CannotOpen, match=r"refused the login.*buffer\.sasl") as caught:
        await replica(
            bootstrap_servers=[broker.addresses["SASL_PLAINTEXT"]],
            sasl=login(mechanism, "wrong-secret"),
        )
    assert "wrong-secret" not in str(caught.value)


async def test_an_untrusted_broker_stops_start_up(replica, broker, tls):
    trustme.CA().cert_pem.write_to_path(tls["ca_file"])
    with pytest.raises(CannotOpen, match=r"certificate verify failed.*buffer\.tls"):
        await replica(bootstrap_servers=[broker.addresses["SSL"]], tls=tls)


@pytest.mark.parametrize(
    ("protocol", "with_tls"),
    [("SSL", False), ("SSL", True), ("SASL_PLAINTEXT", False), ("PLAINTEXT", True)],
)
async def test_a_mismatched_listener_names_the_settings(replica, broker, tls, protocol, with_tls):
    trust = {"ca_file": tls["ca_file"]} if with_tls else None
    buffer = await replica(bootstrap_servers=[broker.addresses[protocol]], tls=trust)
    assert "buffer.tls" in buffer.problem

"""How to reach the brokers, whether a topic may be used there, and what to say when that fails.

The checks create and change nothing. They send single requests, because the library's clients
create a topic that they are asked about, and cannot say why a login failed.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from aiokafka import AIOKafkaConsumer, errors

from gateway.clients.failures import NoAnswer, Stage
from gateway.clients.kafka import internals
from gateway.clients.tls import client_context
from gateway.config.sections.kafka import KafkaConnection

CLIENT_ERRORS = (errors.KafkaError, OSError)
"""What a call to the brokers may raise; timeouts and TLS errors are among the OSErrors."""

_NEVER_MILLISECONDS = 2**31 - 1
_LOGIN_ERRORS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_TIMEOUTS = (TimeoutError, errors.RequestTimedOutError, errors.KafkaTimeoutError)
_PERMISSION_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)

# The library logs each retry, many times a second in an outage. The gateway reports changes.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

_CHECK_SECONDS = 5


class Brokers:
    """A cluster's addresses, and the credentials that each new connection uses."""

    def __init__(self, settings: KafkaConnection, prefix: str = "") -> None:
        """`prefix` goes before the names of settings in messages.

        Raises ValueError, naming the file at fault.
        """
        self.servers = settings.bootstrap_servers
        self._prefix = prefix
        self._clients: WeakSet[Any] = WeakSet()
        self.security = _security(settings)

    def use_credentials(self, security: dict[str, Any]) -> None:
        self.security = security
        for client in self._clients:
            internals.renew_credentials(client, self.security)

    def new_client(self, kind: Callable[..., Any], **options: Any) -> Any:
        """Make a producer or a consumer that reconnects with the credentials of that moment."""
        servers = list(self.servers)
        self._clients.add(client := kind(bootstrap_servers=servers, **self.security, **options))
        return client

    def new_group_consumer(self, group: str, session_seconds: float, **options: Any) -> Any:
        """It commits and seeks only when told to, and stays a member however long it pauses."""
        session = round(session_seconds * 1000)
        return self.new_client(
            AIOKafkaConsumer,
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="none",
            session_timeout_ms=session,
            rebalance_timeout_ms=session,
            request_timeout_ms=session + 5000,
            heartbeat_interval_ms=min(1000, session // 10),
            max_poll_interval_ms=_NEVER_MILLISECONDS,
            fetch_max_wait_ms=250,
            **options,
        )

    def explain(self, error: BaseException) -> str:
        servers = ", ".join(self.servers)
        if isinstance(error, _LOGIN_ERRORS):
            said = error.args[0] if error.args and isinstance(error.args[0], str) else None
            return (
                f"Kafka at {servers} refused the login ({said or type(error).__name__}): "
                f"check {self._prefix}sasl"
            )
        if isinstance(error, ssl.SSLError):
            return f"TLS with Kafka at {servers} failed ({error}): check {self._prefix}tls"
        if isinstance(error, _PERMISSION_ERRORS):
            return f"Kafka at {servers} denied access ({error}): check the ACLs of the gateway"
        # A timeout closes the connection, which fails the other requests on it.
        if isinstance(error, _TIMEOUTS) or isinstance(error.__cause__, _TIMEOUTS):
            return f"Kafka at {servers} does not answer"
        if isinstance(error, errors.KafkaConnectionError | ConnectionResetError):
            return (
                f"Kafka at {servers} does not keep a connection: it is down, "
                f"or {self._prefix}tls and {self._prefix}sasl do not match its listener"
            )
        return f"Kafka at {servers} is not available ({error})"


def is_misconfiguration(error: BaseException) -> bool:
    """Whether waiting will not help."""
    return isinstance(error, (*_LOGIN_ERRORS, *_PERMISSION_ERRORS, ssl.SSLCertVerificationError))


def _security(settings: KafkaConnection) -> dict[str, Any]:
    protocol = "PLAINTEXT" if settings.tls is None else "SSL"
    options: dict[str, Any] = {"client_id": "lineage-gateway", "security_protocol": protocol}
    if settings.tls is not None:
        options["ssl_context"] = client_context(settings.tls)
    if sasl := settings.sasl:
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": sasl.mechanism,
            "sasl_plain_username": sasl.username,
            "sasl_plain_password": sasl.password.get_secret_value(),
        }
    return options


async def partitions_of(brokers: Brokers, topic: str) -> list[int]:
    """Raises `NoAnswer`, as the other checks do."""
    request = internals.MetadataRequest([topic], allow_auto_topic_creation=False)
    [(code, _, _, partitions)] = (await _ask(brokers, request)).topics
    if code == errors.UnknownTopicOrPartitionError.errno:
        servers = ", ".join(brokers.servers)
        raise NoAnswer(Stage.PATH, f"Kafka at {servers} has no topic {topic}: create it")
    if code:
        raise _failure(brokers, errors.for_code(code)(topic))
    return sorted(partition[1] for partition in partitions)


async def check_writing(brokers: Brokers, topic: str) -> None:
    """Write no records: a broker checks the permission before it objects to that."""
    request = internals.ProduceRequest(None, 1, _CHECK_SECONDS * 1000, [(topic, [(0, b"")])])
    [(_, [(_, code, *_)])] = (await _ask(brokers, request)).topics
    _check_permission(brokers, code, topic)


async def check_reading(brokers: Brokers, topic: str, group: str) -> None:
    """Any broker checks the permissions, before whether it is the one to ask."""
    request = internals.FetchRequest(0, 0, 1, 0, [(topic, [(0, 2**62, 1)])])
    [(_, [(_, code, *_)])] = (await _ask(brokers, request)).topics
    _check_permission(brokers, code, topic)
    response = await _ask(brokers, internals.HeartbeatRequest(group, -1, "probe"))
    _check_permission(brokers, response.error_code, group)


def _check_permission(brokers: Brokers, code: int, about: str) -> None:
    if is_misconfiguration(error := errors.for_code(code)(about)):
        raise _failure(brokers, error)


async def _ask(brokers: Brokers, request: Any) -> Any:
    failures = []
    for host, port, _ in internals.collect_hosts(list(brokers.servers)):
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                connection = await internals.create_conn(host, port, **brokers.security)
                try:
                    return await connection.send(request)
                finally:
                    connection.close()
        except CLIENT_ERRORS as error:
            failures.append(error)
    raise _failure(brokers, max(failures, key=is_misconfiguration))


def _failure(brokers: Brokers, error: BaseException) -> NoAnswer:
    if isinstance(error, socket.gaierror):
        stage = Stage.DNS
    elif isinstance(error, ssl.SSLError):
        stage = Stage.TLS
    elif is_misconfiguration(error):
        stage = Stage.CREDENTIALS
    elif isinstance(error, OSError | errors.KafkaConnectionError):
        stage = Stage.CONNECTION
    else:
        stage = Stage.ANSWER
    return NoAnswer(stage, brokers.explain(error))

"""Whether a topic is there and may be used, found without creating or changing anything.

The library's clients create a topic that they are asked about, and cannot say why a login failed.
"""

import asyncio
import socket
import ssl
from typing import Any

from aiokafka import errors

from gateway.clients.failures import NoAnswer, Stage
from gateway.clients.kafka import internals
from gateway.clients.kafka.brokers import (
    CLIENT_ERRORS,
    Brokers,
    is_misconfiguration,
    is_unreachable,
)

_SECONDS = 5


async def partitions_of(brokers: Brokers, topic: str) -> list[int]:
    """Raises `NoAnswer`, as the others here do."""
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
    request = internals.ProduceRequest(None, 1, _SECONDS * 1000, [(topic, [(0, b"")])])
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
            async with asyncio.timeout(_SECONDS):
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
    else:
        stage = Stage.CONNECTION if is_unreachable(error) else Stage.ANSWER
    return NoAnswer(stage, brokers.explain(error))

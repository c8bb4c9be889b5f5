"""How to reach Kafka, and the topics that receivers read and targets write."""

import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from itertools import combinations
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from gateway.config.sections.base import Misplaced, Section, Tls

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})")
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    """How to log in; the brokers' listener must have it enabled."""
    username: str = Field(min_length=1)
    """The Kafka user."""
    password: SecretStr
    """That user's password."""


class KafkaConnection(Section):
    bootstrap_servers: tuple[str, ...] = Field(min_length=1)
    """Brokers to ask first, each as host:port."""
    sasl: Sasl | None = None
    """Logs in to the brokers."""
    tls: Tls | None = None
    """Connects with TLS; `{}` trusts the system's certificate authorities."""

    @field_validator("bootstrap_servers", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _split_at_commas(cls, servers: object) -> object:
        return (
            [part.strip() for part in servers.split(",")] if isinstance(servers, str) else servers
        )

    @field_validator("bootstrap_servers")
    @classmethod
    def _are_addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        for server in servers:
            match = _ADDRESS.fullmatch(server)
            if not match or not 0 < int(match[2]) < 65536:
                raise ValueError("each must be host:port with no scheme, such as kafka:9092")
        return servers

    def warnings(self) -> list[str]:
        found = super().warnings()
        if self.sasl and self.sasl.mechanism == "PLAIN" and self.tls is None:
            found.append("SASL PLAIN without tls sends the password unencrypted")
        return found


class KafkaTopic(KafkaConnection):
    topic: str
    """The topic's name. It must exist: the gateway does not create it."""

    @property
    def url(self) -> str:
        return f"kafka://{','.join(self.bootstrap_servers)}/{self.topic}"

    @field_validator("topic")
    @classmethod
    def _is_a_topic_name(cls, topic: str) -> str:
        if not _TOPIC.fullmatch(topic):
            raise ValueError("must name one topic, in up to 249 letters, digits, '.', '_' and '-'")
        return topic

    @model_validator(mode="after")
    def _has_the_library(self) -> Self:
        if find_spec("aiokafka") is None:
            raise Misplaced(
                ("type",), "install the gateway with its `kafka` extra: pip install '.[kafka]'"
            )
        return self


class KafkaReceiver(KafkaTopic):
    type: Literal["kafka"]
    """Reads events from a topic, as OpenLineage's Kafka transport writes them."""
    group: str | None = Field(default=None, min_length=1, max_length=249)
    """The consumer group, which replicas share. Unset: lineage-gateway-NAME."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a group that has never read the topic begins."""
    job_namespaces: tuple[str, ...] = ("*",)
    """Globs of the job namespaces that records may report on. A DatasetEvent needs "*"."""
    session_timeout_seconds: float = Field(default=45, ge=1, le=1800)
    """How long after a replica falls silent the others take over its partitions."""

    def group_for(self, name: str) -> str:
        return self.group or f"lineage-gateway-{name}"

    @field_validator("job_namespaces")
    @classmethod
    def _allows_something(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if not globs:
            raise ValueError('is empty, so every record would be refused; ["*"] allows everything')
        return globs


def check_topics(receivers: Mapping[str, KafkaReceiver], targets: Mapping[str, object]) -> None:
    """Refuse what would send events round in a circle, or take them from another reader."""
    for path, one, other, problem in _same_names(receivers, targets):
        if _share_a_broker(one, other):
            raise Misplaced(path, problem)


def topic_warnings(
    receivers: Mapping[str, KafkaReceiver], targets: Mapping[str, object]
) -> Iterator[str]:
    """One cluster may go by several addresses, which the config cannot tell."""
    for path, _, _, problem in _same_names(receivers, targets):
        yield f"{'.'.join(path)}: unless their bootstrap_servers are different clusters, {problem}"


def _same_names(
    receivers: Mapping[str, KafkaReceiver], targets: Mapping[str, object]
) -> Iterator[tuple[tuple[str, ...], KafkaConnection, KafkaConnection, str]]:
    writers = {name: each for name, each in targets.items() if isinstance(each, KafkaTopic)}
    for target, writer in writers.items():
        for name, receiver in receivers.items():
            if writer.topic == receiver.topic:
                problem = f"receiver {name} reads this topic, so events would go round in a circle"
                yield ("targets", target, "topic"), writer, receiver, problem
    for (first, one), (name, other) in combinations(receivers.items(), 2):
        if (one.topic, one.group_for(first)) == (other.topic, other.group_for(name)):
            problem = f"receiver {first} reads this topic in the same group, so each gets a part"
            yield ("receivers", name, "group"), one, other, problem


def _share_a_broker(one: KafkaConnection, other: KafkaConnection) -> bool:
    return not _addresses(one).isdisjoint(_addresses(other))


def _addresses(connection: KafkaConnection) -> set[tuple[str, int]]:
    found = set()
    for server in connection.bootstrap_servers:
        host, _, port = server.lower().rpartition(":")
        found.add(("localhost" if host in ("127.0.0.1", "[::1]") else host.rstrip("."), int(port)))
    return found

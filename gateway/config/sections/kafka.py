"""How to reach Kafka, and the Kafka buffer."""

import re
from typing import Literal

from pydantic import Field, PositiveFloat, SecretStr, field_validator

from gateway.config.sections.base import Section, Tls

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})")
# Kafka allows 249 characters, and the names of the other two topics start with this one.
_TOPIC = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


def order_warning(targets: list[str]) -> str:
    """Say what a topic of several partitions means for targets with `order: related`."""
    return (
        f"only each job's own events reach {', '.join(targets)} in order, so a backlog can leave "
        "a wrong graph there; use a topic of one partition, or set `order: job`"
    )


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


class KafkaSettings(KafkaConnection):
    type: Literal["kafka"]
    """Keeps everything in Kafka, so that any number of replicas can share the work."""
    topic: str = "lineage-gateway"
    """The topic of events. The other topics' and the consumer groups' names start with it."""
    partitions: int = Field(default=12, ge=1, le=1000)
    """For a topic that the gateway creates. Only 1 keeps related events of all jobs in order."""
    replication_factor: int | None = Field(default=None, ge=1, le=32767)
    """For topics that the gateway creates. Unset: 3, or as many brokers as there are."""
    retention_hours: PositiveFloat = 168
    """For a topic that the gateway creates. Events older than this are lost, delivered or not."""
    max_message_bytes: int = Field(default=8 * 1024**2, ge=64 * 1024, le=96 * 1024**2)
    """For topics that the gateway creates. It limits an event's size after compression."""
    read_ahead_bytes: int = Field(default=32 * 1024**2, ge=1024)
    """Memory for each target's pending events, which lets other jobs pass a stuck one."""
    session_timeout_seconds: float = Field(default=45, ge=1, le=1800)
    """How long after a replica falls silent the others take over its partitions."""
    write_timeout_seconds: PositiveFloat = 3.5
    """How long an event may wait for the brokers before it gets 503."""

    @property
    def topics(self) -> tuple[str, str, str]:
        """Those of events, of state and of dead letters."""
        return self.topic, f"{self.topic}.state", f"{self.topic}.dead-letters"

    @field_validator("topic")
    @classmethod
    def _is_a_topic_name(cls, topic: str) -> str:
        if not _TOPIC.fullmatch(topic):
            raise ValueError(
                "must be up to 200 letters, digits, '.', '_' and '-', "
                "starting with a letter or digit"
            )
        return topic

    def warnings(self) -> list[str]:
        found = super().warnings()
        if self.write_timeout_seconds >= 5:
            found.append("write_timeout_seconds is past the 5 s after which producers give up")
        return found

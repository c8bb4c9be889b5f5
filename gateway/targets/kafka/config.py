from typing import Literal

from pydantic import PositiveFloat

from gateway.config.sections.kafka import KafkaTopic
from gateway.config.sections.target import BaseTarget


class KafkaTarget(KafkaTopic, BaseTarget):
    type: Literal["kafka"]
    """A Kafka topic, written as OpenLineage's Kafka transport writes it."""
    timeout_seconds: PositiveFloat = 10
    """How long the brokers may take to acknowledge a record."""

    def auth_type(self) -> str | None:
        return self.sasl.mechanism if self.sasl else None

"""The buffer's brokers, and its names there."""

from gateway.buffer.protocol import CannotOpen
from gateway.clients.kafka.brokers import Brokers
from gateway.config.sections.kafka import KafkaConnection, KafkaSettings


class KafkaAccess(Brokers):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings, "buffer.")
        self.settings = settings
        self.events, self.state, self.letters = settings.topics
        self.topics = list(settings.topics)

    def group(self, target: str) -> str:
        return f"{self.events}.{target}"

    def renew_credentials(self, settings: KafkaConnection) -> None:
        try:
            super().renew_credentials(settings)
        except ValueError as error:
            raise CannotOpen(f"buffer.{error}") from error

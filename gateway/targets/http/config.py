from gateway.config.sections.clients import Remote
from gateway.config.sections.kafka import KafkaSettings
from gateway.config.sections.target import BaseTarget


class HttpTarget(BaseTarget, Remote):
    """A target that takes events by POST."""

    def warning_with_kafka(self, buffer: KafkaSettings) -> str | None:
        if 3 * self.timeout_seconds <= 2 * buffer.session_timeout_seconds:
            return None
        return (
            "a request may still be under way when another replica takes over, and so arrive out "
            "of order; keep timeout_seconds within two thirds of buffer.session_timeout_seconds"
        )

    def auth_type(self) -> str | None:
        return self.auth.type if self.auth else None

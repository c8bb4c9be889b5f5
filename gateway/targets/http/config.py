from gateway.config.sections.clients import Remote
from gateway.config.sections.target import BaseTarget


class HttpTarget(BaseTarget, Remote):
    """A target that takes events by POST."""

    def auth_type(self) -> str | None:
        return self.auth.type if self.auth else None

"""Where claims on paths are kept: a file beside one buffer, or a topic that replicas share."""

from collections.abc import Callable, Mapping
from typing import Protocol


class ClaimsLost(OSError):
    """The store has started afresh, so every claim must be saved again."""


class ClaimStore(Protocol):
    """Durable keys and values. A value of None stands for a deletion."""

    def watch(self, put: Callable[[str, bytes | None], None]) -> None:
        """Call `put` with all that is stored, and later with what others store."""

    async def save(self, claims: Mapping[str, bytes | None]) -> None: ...

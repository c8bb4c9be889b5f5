"""Following the retained events as one target gets them."""

from collections.abc import AsyncIterator
from typing import Protocol

from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.events.relations import EventHead


class RetainedEvent(Struct, gc=False):
    head: EventHead
    accepted_at: float
    record: Record
    """Without its digest, and without its body if it is for some targets only."""


class RetainedReader(Protocol):
    def read_on(self) -> AsyncIterator[list[RetainedEvent]]:
        """Yield pages of the events that the target got or is to get, and that no call has yet.

        They are in the order accepted; with Kafka, within each partition.
        """

    async def lost_until(self) -> float | None:
        """Return a time after which no event was accepted that the target got and that is gone.

        None if there is no such event. Where that cannot be told, there is taken to be one.
        """

    async def history_may_be_passed(self) -> bool:
        """Tell whether an event accepted now could arrive before related history that waits."""

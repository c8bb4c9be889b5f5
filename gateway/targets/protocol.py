"""What delivery knows of a target."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Protocol

from msgspec import Struct

from gateway.events.model import Event


class Verdict(StrEnum):
    DELIVERED = "delivered"
    BAD_EVENT = "bad_event"
    UNWELL = "unwell"
    UNCLEAR = "unclear"
    """The event or the target may be at fault; delivery decides from evidence."""


class Answer(Struct, frozen=True, gc=False):
    verdict: Verdict
    status: int | None = None
    detail: str = ""
    """The start of the response body, or what kept us from getting one. Never a secret."""
    retry_after: float | None = None
    timed_out: bool = False


class Adapter(Protocol):
    """A backend's dialect. Pure: no I/O, and nothing remembered between events."""

    @property
    def url(self) -> str:
        """Where documents go: the full URL, or a file target's path."""

    @property
    def headers(self) -> Mapping[str, str]:
        """What the backend needs besides Content-Type and credentials."""

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        """Return the JSON documents to send, in order; nearly always one.

        May change `event` in place, except inside a facet, and counts what it changes in `edits`.
        Raises `Skip` or `Unfit`.
        """

    def classify(self, status: int, body: bytes) -> Verdict: ...


class Sender(Protocol):
    async def send(self, body: bytes, replay: str | None) -> Answer:
        """Make one attempt. Every failure is an `Answer`; only cancellation is raised."""

    async def close(self) -> None: ...

"""What the rest of the gateway knows of a type of target."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, Protocol, Self, TypeVar

from msgspec import Struct

from gateway.config.sections.rewrite import Rewrite
from gateway.config.sections.target import BaseTarget
from gateway.events.identifiers import Identifier
from gateway.events.model import Dataset, Event
from gateway.events.sent_name import SentName

NO_EDGES = "no_edges"
BACKEND_REASONS = (NO_EDGES,)
"""The reasons for a dead letter that prove that the backend itself read the event."""


class Verdict(StrEnum):
    DELIVERED = "delivered"
    BAD_EVENT = "bad_event"
    UNAVAILABLE = "unwell"
    UNCLEAR = "unclear"
    """The event or the target may be at fault; delivery decides from evidence."""


class Answer(Struct, frozen=True, gc=False):
    verdict: Verdict
    status: int | None = None
    detail: str = ""
    """The start of the response body, or what kept us from getting one. Never a secret."""
    retry_after: float | None = None
    timed_out: bool = False
    reason: str = "rejected"
    """For a bad event's dead letter. Only `rejected` may be a proxy's doing; others are proof."""


class Adapter(Protocol):
    """A backend's dialect. Pure: no I/O, and nothing remembered between events."""

    @property
    def url(self) -> str:
        """Where documents go: the full URL, or a file target's path."""

    def name_of(self, dataset: Dataset) -> Identifier:
        """Return the name under which the backend will keep a dataset, or a reference to one."""

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        """Return what `adapt` calls each of the event's own datasets, or None for one left out.

        Like `sent_job`, it must need no more of the event than a footprint has.
        """

    def sent_job(self, event: Event) -> SentName: ...

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        """Return the JSON documents to send, in order; nearly always one.

        Leaves `event` as it is, and counts in `edits` how the documents differ from it.
        Raises `Skip` or `Unfit`.
        """


class Sender(Protocol):
    async def send(self, body: bytes, job: str, replay: str | None) -> Answer:
        """Make one attempt. Every failure is an `Answer`; only cancellation is raised.

        `job` is the key by which the buffer keeps the event in order.
        """

    async def close(self) -> None: ...


class Finding(Struct, frozen=True):
    """What a probe found."""

    ok: bool
    stage: str
    """`ok`, or where it failed: dns, connection, tls, credentials, path or answer."""
    detail: str

    @classmethod
    def passed(cls, detail: str) -> Self:
        return cls(True, "ok", detail)

    @classmethod
    def failed(cls, stage: str, detail: str) -> Self:
        return cls(False, str(stage), detail)


_Config = TypeVar("_Config", bound=BaseTarget)
_Adapter = TypeVar("_Adapter", bound=Adapter)


@dataclass(frozen=True)
class TargetType(Generic[_Config, _Adapter]):
    """Each type's folder has one of these, named `TYPE`."""

    config: type[_Config]
    adapter: Callable[[_Config, Rewrite | None], _Adapter]
    """Is given the rewrite that events have been through when the adapter gets them."""
    sender: Callable[[_Config, _Adapter], Sender]
    """Raises OSError or ValueError if a file that the target names cannot be used."""
    probe: Callable[[_Config, _Adapter], Awaitable[Finding]]
    """Finds how far a request gets, without writing lineage."""

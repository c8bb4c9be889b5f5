"""The status report: what the API serves, and what `status` makes from a stopped buffer."""

from typing import Literal
from urllib.parse import urlsplit, urlunsplit

from msgspec import Struct, structs

from gateway.buffer.admin import Backlog, BufferStatus, BufferUsage
from gateway.delivery.health import Health, State
from gateway.discovery.summary import IndexSummary
from gateway.ingest.kafka.status import ReceiverStatus

ReportedState = State | Literal["stopped"]


class TargetStatus(Backlog, frozen=True, kw_only=True):
    state: ReportedState
    type: str | None = None
    url: str | None = None
    last_error: str | None = None
    last_error_at: float | None = None
    last_success_at: float | None = None
    suspects: int = 0
    """Events that keep failing while it is not yet clear whether they or the target are bad."""
    waiting: str | None = None
    """Why the gateway holds its events, or else one of them that waits for another job's."""


class RefusedRequest(Struct, frozen=True, kw_only=True):
    at: float
    key_name: str | None
    status: int
    reason: str
    detail: str
    sender: str | None = None
    """The peer's address and its User-Agent, or a record's topic, partition and offset."""
    job: str | None = None


class Status(Struct, frozen=True, kw_only=True):
    targets: dict[str, TargetStatus]
    buffer: BufferUsage
    running: bool = True
    version: str | None = None
    now: float | None = None
    """The gateway's clock, for readers whose own is off."""
    config_problem: str | None = None
    refusals: list[RefusedRequest] = []
    discovery: list[IndexSummary] = []
    receivers: dict[str, ReceiverStatus] = {}


def summarize_buffer(stored: BufferStatus) -> Status:
    """Report what the buffer alone knows."""
    space = structs.asdict(stored)
    targets = {
        name: TargetStatus(**structs.asdict(backlog), state=_without_delivery(backlog))
        for name, backlog in space.pop("targets").items()
    }
    return Status(targets=targets, buffer=BufferUsage(**space), running=False)


def _without_delivery(backlog: Backlog) -> ReportedState:
    state = Health().state(backlog)
    return "stopped" if state == "ok" else state


def without_secrets(url: str) -> str:
    """Drop the places where a URL can hold a credential: its user info and its query."""
    parts = urlsplit(url)
    if not parts.netloc:
        return url
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))

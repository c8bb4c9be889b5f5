"""How a target is doing, as seen by this process."""

from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct

from gateway.buffer.admin import Backlog

if TYPE_CHECKING:  # `status` needs this module, and starts quicker without the config's models
    from gateway.buffer.protocol import Entry
    from gateway.targets.base import Answer

State = Literal["ok", "waiting", "retrying", "failing", "paused", "removed"]

_DEAD_IN_A_ROW = 5
_DEAD_SHARE_OF_BUFFER = 0.1
_JOBS_NAMED = 3


class FailingEvent(Struct, frozen=True):
    """A pending event that may be bad, and what waits behind it."""

    id: str
    job: str
    error: str
    events_behind: int
    jobs_behind: int
    some_jobs_behind: list[str]

    @classmethod
    def of(cls, entry: "Entry", error: str, behind: Counter[str]) -> Self:
        some = [job for job, _ in behind.most_common(_JOBS_NAMED)]
        return cls(str(entry.position), entry.job, error, behind.total(), len(behind), some)


class Health(Struct):
    retrying: bool = False
    last_error: str | None = None
    last_error_at: float | None = None
    last_success_at: float | None = None
    retry_at: float | None = None
    """The end of a wait that the target has asked for with Retry-After."""
    suspects: int = 0
    """Events that failed in a way that may be their own fault, and are being watched."""
    failing_jobs: dict[str, "Answer"] = {}
    """The target's last answer to each of those, by its job."""
    unavailable: bool = False
    """Whether the fault is plainly the target's."""
    held_for: str | None = None
    """Why the gateway itself begins no attempt."""

    def state(self, backlog: Backlog, max_bytes: int | None) -> State:
        if backlog.removed:
            return "removed"
        if backlog.paused:
            return "paused"
        if self.held_for:
            return "waiting"
        if self.retrying:
            return "retrying"
        return "failing" if dead_letter_problem(backlog, max_bytes) else "ok"


def dead_letter_problem(backlog: Backlog, max_bytes: int | None) -> str | None:
    """Say why the target's dead letters are more than the odd bad event."""
    if max_bytes and (share := backlog.dead_letter_bytes / max_bytes) >= _DEAD_SHARE_OF_BUFFER:
        return f"its dead letters take {share:.0%} of the buffer, and never expire"
    latest = min(backlog.dead_in_a_row, backlog.dead_letters)
    if latest and not backlog.delivered:
        return "it has taken no event yet, and has only dead letters"
    if latest >= _DEAD_IN_A_ROW:
        return f"its latest {latest:,} events all became dead letters"
    return None

"""How a target is doing, as seen by this process."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from gateway.buffer.admin import Backlog

if TYPE_CHECKING:  # `status` needs this module, and starts quicker without the config's models
    from gateway.targets.base import Answer

State = Literal["ok", "waiting", "retrying", "paused", "removed"]


class Health(Struct):
    retrying: bool = False
    last_error: str | None = None
    last_error_at: float | None = None
    last_success_at: float | None = None
    suspects: int = 0
    """Events that failed in a way that may be their own fault, and are being watched."""
    failing_jobs: dict[str, "Answer"] = {}
    """The target's last answer to each of those, by its job."""
    unavailable: bool = False
    """Whether the fault is plainly the target's."""
    held_for: str | None = None
    """Why the gateway itself begins no attempt."""

    def state(self, backlog: Backlog) -> State:
        if backlog.removed:
            return "removed"
        if backlog.paused:
            return "paused"
        if self.held_for:
            return "waiting"
        return "retrying" if self.retrying else "ok"

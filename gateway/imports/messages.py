"""What the gateway tells the command that imports events."""

from msgspec import Struct


class ImportReport(Struct, frozen=True, kw_only=True):
    id: str
    lost_until: float | None = None
    """When the import began, live events accepted up to this time may have been gone."""
    no_live_until: float | None = None
    """Set while the import has seen no live event for the target: when it last looked."""
    waits_for: str | None = None
    """Why the import should wait, or what the live events that go again are waiting for."""
    sent_again: int = 0
    is_over: bool = False
    problem: str | None = None

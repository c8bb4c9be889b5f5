"""The SQLite buffer."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from gateway.config.sections.base import Section


class SqliteSettings(Section):
    type: Literal["sqlite"] = "sqlite"
    """Keeps events in a database file on this machine."""
    path: Path = Path("data")
    """The directory that holds the buffer; one gateway at a time may use it."""
    max_bytes: PositiveInt = 10 * 1024**3
    """At this size history gives way, and then new events are refused with 503."""
    retention_hours: NonNegativeFloat = 24
    """How long after acceptance a delivered event is kept for `trace` and `replay`."""
    ephemeral: bool = False
    """The directory ends with the process, as a sidecar's does. Events that are undelivered when
    the gateway stops are then logged as lost, and it exits with 1."""

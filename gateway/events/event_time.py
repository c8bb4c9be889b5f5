"""An event's `eventTime` as a number."""

from datetime import datetime
from typing import TypeVar

_Unknown = TypeVar("_Unknown")


def epoch_seconds(event_time: str, unknown: _Unknown) -> float | _Unknown:
    try:
        return datetime.fromisoformat(event_time.upper()).timestamp()
    except (ValueError, OverflowError):
        return unknown

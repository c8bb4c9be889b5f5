import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

MAX_SECONDS = 3600.0
"""One mistaken header must not silence a target for days."""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait, if it says so in a way that can be read."""
    value = headers.get("Retry-After")
    if value is None:
        return None
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), MAX_SECONDS)
    if (then := _timestamp(value)) is None:
        return None
    # Measured on the server's own clock where it shows one, since ours may differ.
    now = _timestamp(headers.get("Date", "")) or time.time()
    return min(max(then - now, 0.0), MAX_SECONDS)


def _timestamp(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None

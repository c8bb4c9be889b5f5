"""URIs and times as Java parses them. All three catalogs refuse an event for one that it cannot."""

import re
from datetime import UTC, datetime
from urllib.parse import quote

_PLAIN = r"A-Za-z0-9_\-!.~'()*,;:$&+=/?@"
_BEYOND_ASCII = r"\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
_BEYOND_ASCII += r"\u3001-\U0010ffff"
_RUN = rf"(?:[{_PLAIN}{_BEYOND_ASCII}]++|%[0-9A-Fa-f]{{2}})"
# Java also allows brackets in a few places. They are rare, and escaping them there does no harm.
URI_PATTERN = (
    rf"\A(?:[A-Za-z][A-Za-z0-9+.\-]*+:(?=[^#])|(?![^/?#:]*+:))(?!//\Z){_RUN}*+(?:#{_RUN}*+)?\Z"
)
_URI = re.compile(URI_PATTERN)
_ILLEGAL = re.compile(rf"[^{_PLAIN}{_BEYOND_ASCII}%]|%(?![0-9A-Fa-f]{{2}})")

_CLOCK = r"T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)\Z"
TIME_PATTERN = (
    r"(?a)\A\d{4}-(?!02-(?:29|3)|(?:0[469]|11)-31)(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
    + _CLOCK
)
"""Matches only valid times, and all but those on a leap day."""
_TIME = re.compile(TIME_PATTERN)
_ON_LEAP_DAY = re.compile(r"(?a)\d{4}-02-29" + _CLOCK)


def is_uri(text: str) -> bool:
    return _URI.match(text) is not None


def as_uri(text: str) -> str:
    """Return the text with whatever keeps it from being a URI percent-encoded."""
    if is_uri(text):
        return text
    parts = [_ILLEGAL.sub(lambda found: quote(found[0]), part) for part in text.split("#", 1)]
    escaped = "#".join(parts)
    return escaped if is_uri(escaped) else quote(text, safe="")


def as_time(text: str) -> str | None:
    """Return an ISO 8601 time in the spelling that Java takes, in UTC if it names no zone."""
    if _TIME.match(text):
        return text
    try:
        time = datetime.fromisoformat(text.upper())
        in_utc = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return text if _ON_LEAP_DAY.match(text) else in_utc.isoformat()

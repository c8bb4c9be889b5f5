"""What is taken from a server's reply: how long to wait, and its words without our credentials."""

import html
import json
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import quote, quote_plus

_LONGEST_WAIT_SECONDS = 3600.0
"""One mistaken header must not silence a target for days."""

MASK = "[redacted]"
EXCERPT_CHARACTERS = 2000
_TELLING_LENGTH = 12


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait, if it says so in a way that can be read."""
    value = headers.get("Retry-After")
    if value is None:
        return None
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return min(float(value), _LONGEST_WAIT_SECONDS)
    if (then := _timestamp(value)) is None:
        return None
    # Measured on the server's own clock where it shows one, since ours may differ.
    now = _timestamp(headers.get("Date", "")) or time.time()
    return min(max(then - now, 0.0), _LONGEST_WAIT_SECONDS)


def _timestamp(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None


def excerpt(body: bytes, secrets: Iterable[str]) -> str:
    """The start of a body as text, with each secret masked in the spellings that servers use."""
    text = body.decode(errors="replace").strip()
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    hidden = sorted(span for spelling in spellings for span in _occurrences(spelling, text))
    parts: list[str] = []
    position = 0
    for start, end in hidden:
        if start >= position:
            parts += (text[position:start], MASK)
        position = max(position, end)
    return ("".join(parts) + text[position:])[:EXCERPT_CHARACTERS]


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        in_json,
        in_json.replace("/", r"\/"),
        html.escape(secret),
        quote(secret, safe=""),
        quote_plus(secret),
    }


def _occurrences(secret: str, text: str) -> list[tuple[int, int]]:
    if len(secret) < _TELLING_LENGTH // 2:
        # Masking "1" or "dev" inside other words would ruin the message and hide nothing.
        pattern = rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"
        return [match.span() for match in re.finditer(pattern, text)]
    # A long secret counts from its first characters on, since an echo may be cut short.
    spans = []
    start = text.find(secret[:_TELLING_LENGTH])
    while start >= 0:
        echo = text[start : start + len(secret)]
        end = start + next((n for n, each in enumerate(echo) if each != secret[n]), len(echo))
        spans.append((start, end))
        start = text.find(secret[:_TELLING_LENGTH], end)
    return spans

"""Keeps our own credentials out of what we repeat of a server's answer."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
EXCERPT_CHARACTERS = 2000
_TELLING_LENGTH = 12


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

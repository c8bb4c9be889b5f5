"""Fitting a name to a backend's limits. A digest of the original keeps different names apart.

Backends keep what these functions return as identities, so their results must never change.
"""

import hashlib
from collections.abc import Callable

_DIGEST_LENGTH = 12
SHORTEST = _DIGEST_LENGTH + 1


def with_digest(readable: str, original: str) -> str:
    return f"{readable}-{hashlib.sha256(original.encode()).hexdigest()[:_DIGEST_LENGTH]}"


def not_blank(name: str) -> str:
    return name if name.strip() else with_digest("unnamed", name)


def utf8_length(text: str) -> int:
    return len(text.encode())


def shortened(name: str, limit: int, measure: Callable[[str], int] = utf8_length) -> str:
    """Return the name if it measures no more than the limit, else as much of its start as fits."""
    if len(name) <= limit and measure(name) <= limit:
        return name
    room, kept = limit - SHORTEST, 0
    while (room := room - measure(name[kept])) >= 0:
        kept += 1
    return with_digest(name[:kept], name)

"""Reading how many edges OpenMetadata made of an event.

Patterns, not a parser: an answer that lists many unresolved datasets is cut off.
"""

import re

_COUNT = re.compile(rb'"lineageEdgesCreated"\s*:\s*(\d{1,9})\b')
_MESSAGE = re.compile(rb'"message"\s*:\s*"(?:Created (\d{1,9}) lineage edge|No lineage edges)')


def edges_created(status: int, body: bytes) -> int | None:
    """None if this is not the answer to an event that was read.

    For no edge, older servers answer 200 and `success`, and newer ones 400 and `failure`.
    """
    found = status in (200, 400) and (_COUNT.search(body) or _MESSAGE.search(body))
    return int(found[1] or 0) if found else None

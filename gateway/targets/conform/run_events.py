"""What the backends need that take only run events, and parse them strictly."""

from collections import Counter

from gateway.events.model import Event
from gateway.targets.conform.mending import mend_top_level
from gateway.targets.conform.spec import EVENT_SCHEMA, require_run
from gateway.targets.reasons import Edit


def as_run_event(event: Event, backend: str, edits: Counter[str]) -> Event:
    """Return the event with a schemaURL, and with URIs and a time that parse. Raises `Skip`."""
    require_run(event, backend)
    event = mend_top_level(event, edits)
    if event.get("schemaURL"):
        return event
    edits[Edit.SCHEMA_URL_SET] += 1
    return {**event, "schemaURL": EVENT_SCHEMA + "RunEvent"}

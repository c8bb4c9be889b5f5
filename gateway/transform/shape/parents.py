"""A run's parent: `carry_parent`, and which runs others hang from."""

from collections import Counter

from gateway.events.codec import decode, encode
from gateway.events.facets import facet, facets_of, objects, text
from gateway.events.identifiers import PARENT_FACETS, identifier_of, is_named
from gateway.events.model import Event
from gateway.events.relations import run_key
from gateway.transform.shape.reasons import ShapeEdit
from gateway.transform.shape.state import Parent, RunState

MAX_PARENT_BYTES = 64 * 1024


def carry_parent(event: Event, position: int, state: RunState, edits: Counter[str]) -> Event:
    """Remember the START's parent, or else the first one, and give it to events that have none."""
    run, known = event["run"], state.parent
    if own := {name: found for name in PARENT_FACETS if (found := facet(run, name))}:
        if known is None or position <= known.position or event.get("eventType") == "START":
            if len(facets := encode(own)) <= MAX_PARENT_BYTES:
                state.parent = Parent(position, facets)
            else:
                edits[ShapeEdit.CARRY_REDUCED] += 1
    elif known and position > known.position:
        edits[ShapeEdit.PARENT_CARRIED] += 1
        return {**event, "run": {**run, "facets": {**facets_of(run), **decode(known.facets)}}}
    return event


def ancestors_of(event: Event) -> dict[str, str]:
    """Return the run id by state key of the run's root, and then of its parent."""
    parents = [found for name in PARENT_FACETS if (found := facet(event["run"], name))]
    ancestors = {}
    for each in objects([parent.get("root") for parent in parents]) + parents:
        run_id = text(each.get("run"), "runId")
        if is_named(each.get("job")) and (key := run_key(run_id, *identifier_of(each["job"]))):
            ancestors[key] = run_id
    return ancestors

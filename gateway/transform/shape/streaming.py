"""Keeps a streaming job's edges in Marquez.

Marquez ends a job's edges on each side that an event leaves empty. It draws a streaming job's edges
only when it first sees that set of datasets, so those never come back. The one event that leaves
them alone is a COMPLETE or FAIL with no datasets at all.
"""

from collections import Counter
from collections.abc import Sequence

from gateway.events.job_types import is_micro_batch
from gateway.events.model import ENDS, SIDES, Event
from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeEdit, ShapeSkip
from gateway.transform.shape.state import Held, RunState

LONGEST_WAIT_SECONDS = 300


def why_it_would_erase(event: Event, run: Sequence[Held], job: RunState) -> Skip | None:
    """A micro-batch is sure to end soon. Any other run may not, so its wait is limited."""
    if any(each.event_type in ENDS for each in run):
        return None
    expected = set(job.sides)
    if is_micro_batch(event):
        expected.add("outputs")
    elif (run[-1].time or 0) - (run[0].time or 0) >= LONGEST_WAIT_SECONDS:
        return None
    if missing := expected.difference(*(each.lineage for each in run)):
        sides = " and ".join(sorted(missing))
        detail = f"held back, and sent when its streaming run names its {sides} or ends"
        return Skip(ShapeSkip.AWAITING_DATASETS, detail)
    return None


def without_erasing(events: list[Event], job: RunState, edits: Counter[str]) -> list[Event]:
    """Of a run that ends with no output, and without a side that its job has, send only the end."""
    event = events[-1]
    named = [side for side in SIDES if event.get(side)]
    is_final = event.get("eventType") in ("COMPLETE", "FAIL")
    if not is_final or "outputs" in named or set(job.sides) <= set(named):
        job.sides = named
        return events
    if named or len(events) > 1:
        edits[ShapeEdit.SENT_AS_END_ALONE] += 1
    return [{**event, "inputs": []}]

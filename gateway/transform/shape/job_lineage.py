"""Repeats a job's lineage for DataHub, where each event replaces all of it.

The job's state mirrors what the target was last sent. Only an event that knows all of its run's
datasets takes that away. Any other adds to it, so a bare START or an early failure erases nothing.
"""

from collections import Counter

from gateway.events.identifiers import identifier_of
from gateway.events.job_types import describes_a_whole_stream
from gateway.events.model import SIDES, Dataset, Event, datasets
from gateway.transform.shape.carrying import (
    EDGE_FACETS,
    recall,
    remember,
    with_earlier_columns,
    with_only,
)
from gateway.transform.shape.reasons import ShapeEdit
from gateway.transform.shape.state import RunState


def with_job_lineage(event: Event, job: RunState, edits: Counter[str]) -> Event:
    given = event
    if job.carried and not (event.get("eventType") == "COMPLETE" and datasets(event)):
        event = _added_to(event, {side: recall(job, side) for side in SIDES})
    if event is not given:
        edits[ShapeEdit.JOB_LINEAGE_REPEATED] += 1
    if datasets(event):
        for side in SIDES:
            # A schema or a drop was news once, and must not be sent again by a later run.
            remember(job, side, [with_only(it, EDGE_FACETS) for it in event.get(side, ())], edits)
        job.day = event["eventTime"][:10]
    return event


def _added_to(event: Event, known: dict[str, list[Dataset]]) -> Event:
    unnamed = {}
    for side in SIDES:
        named = set(map(identifier_of, event.get(side, ())))
        unnamed[side] = [each for each in known[side] if identifier_of(each) not in named]
    if describes_a_whole_stream(event) and any(unnamed.values()):
        return event
    event = with_earlier_columns(event, known["outputs"])
    for side, others in unnamed.items():
        if others:
            event = {**event, side: [*event.get(side, ()), *others]}
    return event

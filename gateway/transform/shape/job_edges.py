"""Follows an event with a summary, where the event alone would leave its job with the wrong edges.

Spark gives one job name to all statements of a kind that write one table, and Marquez and DataHub
draw a job from its last run. So a job is drawn from all its runs under one parent run.
"""

from collections import Counter

from gateway.events.codec import decode, encode
from gateway.events.datasets import merged_by_name
from gateway.events.facets import text, with_only
from gateway.events.identifiers import (
    column_sources,
    identifier_of,
    lifecycle_change,
    parent_of,
)
from gateway.events.jobs import is_snapshot, is_streaming
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.packing import pack_quickly, unpack
from gateway.events.summaries import summary_of
from gateway.transform.shape.reasons import ShapeEdit
from gateway.transform.shape.state import RunState, Statement, keep_fresh
from gateway.transform.shape.throttle import lineage_digest

MAX_STATEMENTS = 64
MAX_STATEMENT_BYTES = 1024 * 1024

_Sides = dict[str, list[Dataset]]


def application_of(event: Event) -> str:
    """Return the id of the parent run, or "" if the event's job is drawn from its run alone.

    A stream's runs follow each other without end, so each stands for the job as it is now.
    """
    if is_streaming(event) or is_snapshot(event):
        return ""
    return text((parent_of(event) or {}).get("run"), "runId")


def summary_of_statements(
    event: Event, position: int, state: RunState, kept: frozenset[str], edits: Counter[str]
) -> Event | None:
    """`state` is that of the job under its parent run. Only completed runs are remembered."""
    run, is_complete = event["run"]["runId"], event.get("eventType") == "COMPLETE"
    stored = [unpack(e.packed) for e in state.statements if e.position < position and e.run != run]
    if not (stored or is_complete):
        return None
    own = {
        side: [with_only(e, kept) for e in event.get(side, ()) if lifecycle_change(e) != "DROP"]
        for side in SIDES
    }
    body = encode(own)
    if is_complete and any(own.values()) and body not in stored:
        _remember(Statement(position, run, pack_quickly(body)), state, edits)
    if all(each == body for each in stored):
        return None
    earlier: list[_Sides] = [*map(decode, stored)]
    if set().union(*map(_edges, earlier)) <= _edges(own):
        return None
    newest_first = own, *reversed(earlier)
    inputs, outputs = (
        merged_by_name([e for it in newest_first for e in it[side]]) for side in SIDES
    )
    return summary_of(event, inputs, outputs, kept)


def _remember(new: Statement, state: RunState, edits: Counter[str]) -> None:
    if any(e.packed == new.packed and e.position <= new.position for e in state.statements):
        return
    others = (each for each in state.statements if each.position != new.position)
    kept = state.statements = sorted([*others, new], key=lambda each: each.position)
    while len(kept) > MAX_STATEMENTS or sum(len(e.packed) for e in kept) > MAX_STATEMENT_BYTES:
        del kept[0]
        edits[ShapeEdit.CARRY_REDUCED] += 1


def _edges(sides: _Sides) -> set[object]:
    tables = {(side, *identifier_of(each)) for side in SIDES for each in sides[side]}
    columns = {(*identifier_of(e), *edge) for e in sides["outputs"] for edge in column_sources(e)}
    return {*tables, *columns}


def summary_of_snapshot(event: Event, job: RunState, kept: frozenset[str]) -> Event | None:
    """Marquez draws a stream's edges only for datasets that are new to it.

    So an edge that one snapshot has ended would not return with the next.
    """
    named = {side: lineage_digest(event[side], ()) for side in SIDES if event.get(side)}
    before, job.snapshot = job.snapshot, named
    keep_fresh(job, event)
    if before is None or named.items() <= before.items():
        return None
    return summary_of(event, event.get("inputs", ()), event.get("outputs", ()), kept)

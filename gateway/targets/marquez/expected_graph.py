"""What Marquez makes of the events that it is sent, as far as its current graph shows it."""

from gateway.events.codec import decode
from gateway.events.facets import facet, facets_of, objects
from gateway.events.graph import RUN, ColumnEdge, Part, Parts
from gateway.events.identifiers import Identifier, column_sources, identifier_of
from gateway.events.jobs import is_streaming
from gateway.events.model import ENDS, SIDES, Dataset, Event, datasets, epoch_seconds
from gateway.targets.marquez.names import full_name

_STATES = {"COMPLETE": "COMPLETED", "FAIL": "FAILED", "ABORT": "ABORTED"}
# Every event about a job sets these, also if it lacks them.
_OF_THE_JOB = ("documentation", "sourceCodeLocation", "jobType")


def expect(keeps_streams: bool, body: bytes, parts: Parts) -> None:
    """Without `keeps_streams`, a stream's edges depend on runs that are long gone."""
    event = decode(body)
    if "job" not in event:
        return
    name = event["job"]["namespace"], full_name(event)
    job = parts.get("job", name)
    job.job = name
    described = {key: each for key, each in facets_of(event["job"]).items() if key in _OF_THE_JOB}
    job.notes = {"facets": described, "producer": event["producer"], "time": event["eventTime"]}
    if "run" in event:
        _take_run_event(event, job, parts)
        if is_streaming(event) and not keeps_streams:
            job.edges, job.whole_sides = set(), set()
        for output, columns in _column_edges(event):
            part = parts.get("columns", name, output)
            part.job, part.dataset, part.columns = name, output, part.columns | columns
            parts.put(part, "columns", name, output)
    else:
        for side in filter(event.get, SIDES):
            job.draw(side, set(map(identifier_of, event[side])))
    parts.put(job, "job", name)


def _take_run_event(event: Event, job: Part, parts: Parts) -> None:
    """A run's datasets add up, and become its job's edges when it ends, or at once in a stream."""
    job.run, kind = event["run"]["runId"].lower(), event.get("eventType")
    run = parts.get(RUN, job.run)
    named = {(side, identifier_of(each)) for side in SIDES for each in event.get(side) or ()}
    has_grown, run.edges = not named <= run.edges, run.edges | named
    run.state = _STATES.get(kind, "RUNNING") if kind else run.state
    run.time = epoch_seconds(event["eventTime"], 0.0)
    parts.put(run, RUN, job.run)
    if is_streaming(event) and kind in ("COMPLETE", "FAIL") and not datasets(event):
        return
    for side in SIDES:
        is_drawn = (has_grown or event.get(side)) if is_streaming(event) else kind in ENDS
        if is_drawn and run.side(side):
            job.draw(side, run.side(side))
        elif not event.get(side):
            job.draw(side, set())


def _column_edges(event: Event) -> list[tuple[Identifier, set[ColumnEdge]]]:
    """Marquez keeps only those between columns that the run's schemas list."""
    read = {(identifier_of(e), name) for e in event.get("inputs") or () for name in _columns(e)}
    found = []
    for output in event.get("outputs") or ():
        name, own = identifier_of(output), _columns(output)
        if edges := {
            (source, field, name, column)
            for column, source, field in column_sources(output)
            if column in own and (source, field) in read
        }:
            found.append((name, edges))
    return found


def _columns(dataset: Dataset) -> set[str]:
    return {each["name"] for each in objects((facet(dataset, "schema") or {}).get("fields"))}

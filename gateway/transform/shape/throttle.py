"""`throttle.running_seconds`: leaving out a run's repeated reports, but no lineage in them.

Datasets are compared as the target would get them, so new partitions that are trimmed do not count.
"""

from gateway.events.codec import encode
from gateway.events.event_time import epoch_seconds
from gateway.events.facets import facet
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeSkip
from gateway.transform.shape.state import Running, RunState, digest

COMPARED_FACETS = ("schema", "columnLineage", "lineage")


def throttle(event: Event, position: int, state: RunState, seconds: float) -> None:
    """Skip a RUNNING that follows the last one sent too soon, with the same datasets."""
    last, is_running = state.running, event.get("eventType") == "RUNNING"
    if last is None and not is_running:
        return
    lineage = {side: lineage_digest(event[side]) for side in SIDES if event.get(side)}
    unchanged = last is not None and lineage.items() <= last.lineage.items()
    time = time_of(event) if is_running else None
    if time is None:
        if not unchanged:
            state.running = None
        return
    # Either direction counts, so that one time far in the future cannot silence the run.
    if last and unchanged and position > last.position and abs(time - last.time) < seconds:
        raise Skip(ShapeSkip.THROTTLED, f"within {seconds:g} s of the last RUNNING that was sent")
    state.running = Running(position, time, {**last.lineage, **lineage} if last else lineage)


def lineage_digest(side: list[Dataset], facets: tuple[str, ...] = COMPARED_FACETS) -> bytes:
    described = (
        encode([each["namespace"], each["name"], *(facet(each, n) for n in facets)])
        for each in side
    )
    return digest(b"".join(sorted(described)))


def time_of(event: Event) -> float | None:
    return epoch_seconds(event["eventTime"], None)

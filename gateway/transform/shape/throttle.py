"""Holding back a run's repeated and late events, but never the lineage in them.

Datasets are compared as the target would get them, so new partitions that are trimmed do not count.
"""

from collections import Counter
from hashlib import blake2b

from gateway.events.codec import encode
from gateway.events.event_time import epoch_seconds
from gateway.events.facets import facet
from gateway.events.identifiers import datasets_by_side
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeEdit, ShapeSkip
from gateway.transform.shape.state import Ended, Running, RunState

MAX_KNOWN_DATASETS = 256

ENDS = ("COMPLETE", "FAIL", "ABORT")
COMPARED_FACETS = ("schema", "columnLineage", "lineage")


def drop_after_terminal(event: Event, position: int, state: RunState, edits: Counter[str]) -> Event:
    """Skip a START or RUNNING that would reopen its run.

    One that names a dataset for the first time is sent as a repeat of the run's end instead.
    """
    event_type, ended = event.get("eventType"), state.ended
    has_new_dataset = _note_datasets(event, position, state)
    if event_type in ENDS:
        if ended is None or position < ended.position:
            state.ended = Ended(position, event["eventType"], event["eventTime"])
    elif event_type in ("START", "RUNNING") and ended and position > ended.position:
        if not has_new_dataset:
            raise Skip(ShapeSkip.AFTER_TERMINAL, f"{event_type} after the {ended.event_type}")
        edits[ShapeEdit.SENT_AS_END] += 1
        return {**event, "eventType": ended.event_type, "eventTime": ended.event_time}
    return event


def throttle(event: Event, position: int, state: RunState, seconds: float) -> Event:
    """Skip a RUNNING that follows the last one sent too soon, with the same datasets."""
    last, is_running = state.running, event.get("eventType") == "RUNNING"
    if last is None and not is_running:
        return event
    lineage = {side: lineage_digest(event[side]) for side in SIDES if event.get(side)}
    unchanged = last is not None and lineage.items() <= last.lineage.items()
    time = time_of(event) if is_running else None
    if time is None:
        if not unchanged:
            state.running = None
        return event
    # Either direction counts, so that one time far in the future cannot silence the run.
    if last and unchanged and position > last.position and abs(time - last.time) < seconds:
        raise Skip(ShapeSkip.THROTTLED, f"within {seconds:g} s of the last RUNNING that was sent")
    state.running = Running(position, time, {**last.lineage, **lineage} if last else lineage)
    return event


def _note_datasets(event: Event, position: int, state: RunState) -> bool:
    """Tell whether the event names a dataset that no event before it is known to have named."""
    has_new_dataset = False
    for side, dataset in datasets_by_side(event):
        digest = _digest(encode((side, dataset["namespace"], dataset["name"])))
        if state.sent.get(digest, position) >= position:
            has_new_dataset = True
            if digest in state.sent or len(state.sent) < MAX_KNOWN_DATASETS:
                state.sent[digest] = position
    return has_new_dataset


def lineage_digest(side: list[Dataset], facets: tuple[str, ...] = COMPARED_FACETS) -> bytes:
    described = (
        encode([each["namespace"], each["name"], *(facet(each, n) for n in facets)])
        for each in side
    )
    return _digest(b"".join(sorted(described)))


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=8).digest()


def time_of(event: Event) -> float | None:
    return epoch_seconds(event["eventTime"], None)

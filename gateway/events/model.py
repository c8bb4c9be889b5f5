"""An event is a plain dict, so that keys the gateway does not know survive every stage.

Ingest vouches for its frame: where present, `run`, `job`, `dataset` and their maps of facets are
objects, and `inputs` and `outputs` are arrays of named objects. Inside a facet, anything may stand.
"""

import hashlib
from datetime import datetime
from typing import Any, Literal, TypeVar

from msgspec import Struct

Event = dict[str, Any]
Dataset = dict[str, Any]
Kind = Literal["run", "job", "dataset"]

ENDS = ("COMPLETE", "FAIL", "ABORT")
SIDES = ("inputs", "outputs")

REPLAY_HEADER = "Lineage-Gateway-Replay"
"""Marks a replayed event, so that a gateway downstream does not take it for a duplicate."""
TARGETS_HEADER = "Lineage-Gateway-Targets"
"""Marks events as imported for the targets named, and for no others."""

_LONGEST_KEY = 512

_Unknown = TypeVar("_Unknown")


class Summary(Struct, frozen=True, gc=False):
    """What the buffer orders, searches and lists an event by, without opening its body."""

    kind: Kind
    job: str
    """The ordering key: the job's name as received, or a DatasetEvent's dataset name."""
    namespace: str
    run_id: str | None
    event_type: str | None
    event_time: str


def kind_of(event: Event) -> Kind:
    """Tell the kind from the shape, since schemaURL is often missing or generic."""
    if event.get("run") is not None:
        return "run"
    return "job" if event.get("job") is not None else "dataset"


def datasets(event: Event) -> list[Dataset]:
    """Return the event's own datasets: its inputs and outputs, or a DatasetEvent's dataset."""
    own = [*event.get("inputs", ()), *event.get("outputs", ())]
    if "dataset" in event:
        own.append(event["dataset"])
    return own


def ordering_key(name: str) -> str:
    """Return the name itself, or a stand-in for one that a database could not index."""
    name = name.replace("\0", "\ufffd")
    if len(name) <= _LONGEST_KEY:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    return f"{name[: _LONGEST_KEY - len(digest) - 1]}~{digest}"


def summarize(event: Event) -> Summary:
    """Summarize an event that has passed validation."""
    kind = kind_of(event)
    owner = event["dataset" if kind == "dataset" else "job"]
    is_run = kind == "run"
    return Summary(
        kind=kind,
        job=ordering_key(owner["name"]),
        namespace=ordering_key(owner["namespace"]),
        run_id=event["run"]["runId"].lower() if is_run else None,
        event_type=event.get("eventType") if is_run else None,
        event_time=event["eventTime"],
    )


def epoch_seconds(event_time: str, unknown: _Unknown) -> float | _Unknown:
    try:
        return datetime.fromisoformat(event_time.upper()).timestamp()
    except (ValueError, OverflowError):
        return unknown

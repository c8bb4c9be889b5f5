"""Fills an empty side from the run's earlier events, for backends where it would erase lineage.

Datasets are remembered as received, so that they go through today's rewrite with their evidence.
"""

from collections import Counter
from collections.abc import Callable

from gateway.events.codec import decode, encode
from gateway.events.model import SIDES, Dataset, Event
from gateway.events.packing import pack_quickly, unpack
from gateway.transform.shape.reasons import ShapeEdit
from gateway.transform.shape.state import RunState

MAX_SIDE_BYTES = 1024 * 1024

_NAMING = frozenset({"symlinks", "catalog", "storage", "datasetType"})
_FALLBACKS = (_NAMING | {"columnLineage", "lineage", "schema"}, _NAMING)
_OF_ONE_EVENT = {"inputs": "inputFacets", "outputs": "outputFacets"}
# Below this, packing costs more time than the disk saves.
_PACK_FROM_BYTES = 512


def carry(
    event: Event,
    state: RunState,
    edits: Counter[str],
    is_excluded: Callable[[Dataset], bool] | None = None,
) -> Event:
    """Remember each side that has datasets, and fill each that would reach the target empty."""
    for side in SIDES:
        present = event.get(side) or []
        if present and not (is_excluded and all(map(is_excluded, present))):
            _remember(state, side, present, edits)
        elif earlier := _recall(state, side):
            event = {**event, side: present + decode(earlier)[side]}
            edits[ShapeEdit.CARRIED] += 1
    return event


def carry_back(held: Event, state: RunState, edits: Counter[str]) -> Event:
    """Fill the empty sides of an event that was held until its run had named more."""
    for side in SIDES:
        if not held.get(side) and (later := _recall(state, side)):
            held = {**held, side: decode(later)[side]}
            edits[ShapeEdit.CARRIED] += 1
    return held


def carried_sides(state: RunState, most_bytes: int) -> Event | None:
    """Return the sides that `carry` could fill in; None if they are larger than that."""
    bodies = [_recall(state, side) for side in state.carried]
    if sum(map(len, bodies)) > most_bytes:
        return None
    return {side: each for body in bodies for side, each in decode(body).items()}


def _remember(state: RunState, side: str, present: list[Dataset], edits: Counter[str]) -> None:
    # Statistics and test results would be counted again with every event that carried them.
    key = _OF_ONE_EVENT[side]
    lasting = [{**each, key: {}} if each.get(key) else each for each in present]
    body = encode({side: lasting})
    if len(body) > MAX_SIDE_BYTES:
        edits[ShapeEdit.CARRY_REDUCED] += 1
        reduced = (encode({side: [_only(each, kept) for each in lasting]}) for kept in _FALLBACKS)
        body = next((each for each in reduced if len(each) <= MAX_SIDE_BYTES), b"")
    if not body:
        state.carried.pop(side, None)
    elif body != _recall(state, side):
        state.carried[side] = body if len(body) < _PACK_FROM_BYTES else pack_quickly(body)


def _recall(state: RunState, side: str) -> bytes:
    stored = state.carried.get(side, b"")
    return unpack(stored) if stored and not stored.startswith(b"{") else stored


def _only(dataset: Dataset, kept: frozenset[str]) -> Dataset:
    facets = {name: each for name, each in (dataset.get("facets") or {}).items() if name in kept}
    return {"namespace": dataset["namespace"], "name": dataset["name"], "facets": facets}

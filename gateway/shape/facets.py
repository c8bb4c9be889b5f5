"""Removing facets: by name, and by size until an event fits."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gateway.config.shaping import Facets
from gateway.events.codec import decode, encode
from gateway.events.facets import DATASET_FACET_GROUPS
from gateway.events.globs import glob_matcher
from gateway.events.identifiers import datasets, editable_job_holders
from gateway.events.memo import Memo
from gateway.events.model import Event
from gateway.events.verdicts import Unfit
from gateway.shape.reasons import ShapeEdit

Render = Callable[[Event, Counter[str]], list[bytes]]

# Edges between columns, datasets and runs, and what backends need to place them: Marquez keeps
# column lineage only between schemas, and DataHub names a flow after processing_engine.
LINEAGE_FACETS = frozenset(
    {
        *("columnLineage", "lineage", "schema", "symlinks", "lifecycleStateChange"),
        *("parent", "parentRun", "jobDependencies"),
        *("datasetType", "fileset-location", "jobType", "processing_engine"),
    }
)


class FacetSelector:
    def __init__(self, config: Facets) -> None:
        dropped, kept = glob_matcher(config.drop or ["*"]), glob_matcher(config.keep)
        self._unwanted: Memo[str, bool] = Memo(lambda name: dropped(name) and not kept(name))

    def apply(self, event: Event, edits: Counter[str]) -> None:
        for group in _facet_groups(event):
            for name in [name for name in group if self._unwanted[name]]:
                del group[name]
                edits[ShapeEdit.FACET_DROPPED] += 1


def render_within(limit: int, event: Event, render: Render, edits: Counter[str]) -> list[bytes]:
    """Render the event, with as few of its largest facets shed as let every body fit.

    The limit is on what is sent, and an adapter may add, remove or restate anything. So each
    attempt renders a fresh copy, and only the edits of the attempt that fits are counted.
    """
    whole, shed = encode(event), 0
    while True:
        attempt: Counter[str] = Counter()
        bodies = render(event, attempt)
        size = max(map(len, bodies), default=0)
        if size <= limit:
            edits.update(attempt)
            if shed:
                edits[ShapeEdit.FACET_SHED] += shed
            return bodies
        event = decode(whole)
        shed_now = _shed(event, shed, size - limit)
        if shed_now == shed:
            raise Unfit(
                f"{size} bytes with only lineage facets left, and max_event_bytes is {limit}"
            )
        shed = shed_now


def _shed(event: Event, already: int, excess: int) -> int:
    """Remove the `already` largest facets, then enough for `excess` bytes; return the number."""
    candidates = [
        (len(encode({name: facet})) - 1, group, name)
        for group in _facet_groups(event)
        for name, facet in group.items()
        if name not in LINEAGE_FACETS
    ]
    candidates.sort(key=lambda candidate: -candidate[0])
    # A facet that the adapter leaves out anyway frees nothing; growing by half bounds the attempts.
    at_least = already + already // 2
    for count, (size, group, name) in enumerate(candidates):
        if excess <= 0 and count >= at_least:
            return count
        del group[name]
        if count >= already:
            excess -= size
    return len(candidates)


def _facet_groups(event: Event) -> list[dict[str, Any]]:
    """Return every object that maps facet names to facets."""
    owners = [each.get(key) for each in editable_job_holders(event) for key in ("run", "job")]
    groups = [owner.get("facets") for owner in owners if type(owner) is dict]
    groups += [dataset.get(key) for dataset in datasets(event) for key in DATASET_FACET_GROUPS]
    return [group for group in groups if type(group) is dict]

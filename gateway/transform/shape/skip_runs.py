"""`skip_runs`: leaving out runs that add no edge to the graph."""

from collections.abc import Sequence

from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeSkip
from gateway.transform.shape.state import Held


def why_empty(setting: str, run: Sequence[Held]) -> Skip | None:
    """A job's `lineage` facet names datasets too, and counts as inputs and outputs."""
    sides = {side for event in run for side in event.lineage}
    if setting == "without_outputs":
        reason, wanted, found = ShapeSkip.WITHOUT_OUTPUTS, "an output", sides - {"inputs"}
    else:
        reason, wanted, found = ShapeSkip.WITHOUT_DATASETS, "a dataset", sides
    if found:
        return None
    return Skip(reason, f"held back, and sent only if its run names {wanted}, fails or has a child")

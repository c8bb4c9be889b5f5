"""What the `jobType` facet tells of how a job's runs begin and end."""

from gateway.events.facets import facet, text
from gateway.events.model import SIDES, Event

_PARENT_TYPES = frozenset({"DAG", "TASK", "APPLICATION"})


def is_streaming(event: Event) -> bool:
    return _said(event, "processingType") == "STREAMING"


def is_micro_batch(event: Event) -> bool:
    """Spark reports a stream as many short runs, and often names their outputs only at the end."""
    return is_streaming(event) and _said(event, "integration") == "SPARK"


def describes_a_whole_stream(event: Event) -> bool:
    """Such a run may never complete, so what it names on both sides is its job's lineage."""
    return is_streaming(event) and not is_micro_batch(event) and all(map(event.get, SIDES))


def is_rdd_job(event: Event) -> bool:
    return _said(event, "jobType") == "RDD_JOB" and _said(event, "integration") == "SPARK"


def is_parent_by_type(event: Event) -> bool:
    """Tell a DAG, a task, a Spark application or a dbt invocation, before any child is seen."""
    kind = _said(event, "jobType")
    is_dbt = _said(event, "integration") == "DBT"
    return kind in _PARENT_TYPES or (is_dbt and kind in ("JOB", "PROJECT"))


def _said(event: Event, key: str) -> str:
    return text(facet(event.get("job"), "jobType"), key).upper()

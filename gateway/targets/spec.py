"""The parts of the OpenLineage spec that adapters write themselves."""

from collections import Counter
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from gateway.events.facets import Facet, editable, facet, text
from gateway.events.identifiers import Identifier
from gateway.events.model import Event, kind_of
from gateway.events.verdicts import Skip
from gateway.targets.reasons import Edit, SkipReason

EVENT_SCHEMA = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
FACET_SCHEMA = EVENT_SCHEMA + "BaseFacet"
EVENT_NAMES = {"run": "RunEvent", "job": "JobEvent", "dataset": "DatasetEvent"}

_TAGS_SCHEMA = "https://openlineage.io/spec/facets/1-0-0/TagsJobFacet.json#/$defs/TagsJobFacet"


def count(edits: Counter[str], edit: Edit, times: int) -> None:
    """Count an edit, but leave no entry for one that was not made."""
    if times:
        edits[edit] += times


identifier_of: Callable[[Mapping[str, Any]], Identifier] = itemgetter("namespace", "name")


def require_run(event: Event, backend: str) -> None:
    if (kind := kind_of(event)) != "run":
        raise Skip(SkipReason.UNSUPPORTED_KIND, f"{backend} takes no {EVENT_NAMES[kind]}")


def ensure_facet(owner: dict[str, Any], name: str, producer: str, schema: str) -> Facet:
    """Return a facet of a run, a job or a dataset to be changed; it is added if it is not there."""
    if facet(owner, name) is not None:
        return editable(owner["facets"], name)
    if type(owner.get("facets")) is not dict:
        owner["facets"] = {}
    added = owner["facets"][name] = {"_producer": producer, "_schemaURL": schema}
    return added


def set_tags(event: Event, tags: Mapping[str, str], edits: Counter[str]) -> None:
    """Put entries in the job's `tags` facet, in place of any with the same keys."""
    if kind_of(event) == "dataset":
        return
    holder = ensure_facet(event["job"], "tags", text(event, "producer"), _TAGS_SCHEMA)
    present = holder["tags"] if type(holder.get("tags")) is list else []
    holder["tags"] = [tag for tag in present if text(tag, "key") not in tags] + [
        {"key": key, "value": value, "source": "LINEAGE_GATEWAY"} for key, value in tags.items()
    ]
    holder.pop("_deleted", None)
    edits[Edit.TAGS_ADDED] += 1

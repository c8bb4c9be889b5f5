"""The parts of the OpenLineage spec that adapters write themselves."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gateway.events.facets import Facet, facet, text, with_facet, without_key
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


def require_run(event: Event, backend: str) -> None:
    if (kind := kind_of(event)) != "run":
        raise Skip(SkipReason.UNSUPPORTED_KIND, f"{backend} takes no {EVENT_NAMES[kind]}")


def facet_or_empty(owner: dict[str, Any], name: str, producer: str, schema: str) -> Facet:
    """Return a facet of a run, a job or a dataset, or else one with only the keys that all have."""
    found = facet(owner, name)
    return {"_producer": producer, "_schemaURL": schema} if found is None else found


def with_tags(event: Event, tags: Mapping[str, str], edits: Counter[str]) -> Event:
    """Put entries in the job's `tags` facet, in place of any with the same keys."""
    if not tags or kind_of(event) == "dataset":
        return event
    old = facet_or_empty(event["job"], "tags", text(event, "producer"), _TAGS_SCHEMA)
    present = old["tags"] if type(old.get("tags")) is list else []
    entries = [tag for tag in present if text(tag, "key") not in tags] + [
        {"key": key, "value": value, "source": "LINEAGE_GATEWAY"} for key, value in tags.items()
    ]
    edits[Edit.TAGS_ADDED] += 1
    new = {**without_key(old, "_deleted"), "tags": entries}
    return {**event, "job": with_facet(event["job"], "tags", new)}

"""Bounds what one event's schemas, column lineage, tags and owners come to in `api: ingest`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from gateway.events.facets import facet, map_datasets, objects, without_facet
from gateway.events.model import Dataset, Event
from gateway.targets.datahub.proposals import as_ascii
from gateway.targets.reasons import Edit

# DataHub reads no string of more than 16,000,000 characters, and an aspect travels as one.
_ASPECT_BYTES = 15_000_000
_EVENT_BYTES = 64 * 1024 * 1024
# No entry comes to much less than this, so a longer list could not be written anyway.
_ASPECT_ENTRIES = _ASPECT_BYTES // 90
_EVENT_ENTRIES = 500_000
_LISTS = (
    ("schema", "fields", Edit.SCHEMA_REMOVED),
    ("columnLineage", "fields", Edit.COLUMN_LINEAGE_REMOVED),
    ("tags", "tags", Edit.FACET_DISCARDED),
    ("ownership", "owners", Edit.FACET_DISCARDED),
)


class SizeLimit:
    """Each entry repeats URNs or its parents' names, so can be a hundred times its size as sent."""

    def __init__(self) -> None:
        self._left = _EVENT_BYTES

    def array(self, entries: Iterable[Any]) -> list[Raw] | None:
        """Encode the entries, or return None as soon as they prove too large."""
        encoded, size = [], 0
        for entry in entries:
            body = as_ascii(entry)
            size += len(body) + 1
            # What is given up counts too, which bounds the time as well.
            self._left -= len(body) + 1
            if size > _ASPECT_BYTES or self._left < 0:
                return None
            encoded.append(Raw(body))
        return encoded


def without_overlong_lists(event: Event, edits: Counter[str]) -> Event:
    """Comes before mending, which would copy every entry of them."""
    left = _EVENT_ENTRIES

    def bounded(holder: Dataset) -> Dataset:
        nonlocal left
        for name, key, edit in _LISTS:
            if found := facet(holder, name):
                if (entries := count_entries(found, key)) <= min(left, _ASPECT_ENTRIES):
                    left -= entries
                else:
                    holder = without_facet(holder, name)
                    edits[edit] += 1
        return holder

    if event.get("job"):
        event = {**event, "job": bounded(event["job"])}
    return map_datasets(event, bounded)


def count_entries(holder: dict[str, Any], key: str) -> int:
    if type(by_name := holder.get(key)) is dict:
        return len(by_name)
    entries = objects(holder.get(key))
    return len(entries) + sum([count_entries(each, key) for each in entries if key in each])

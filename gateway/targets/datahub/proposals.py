"""Metadata change proposals, as DataHub's Rest.li API takes them, and the limits on their size.

The limits bound what one event's schemas, column lineage, tags and owners come to.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw

from gateway.events.codec import encode
from gateway.events.facets import facet, map_datasets, objects, without_facet
from gateway.events.model import Dataset, Event
from gateway.targets.reasons import Edit

Proposal = dict[str, Any]
Path = tuple[str, ...]

# The SDK's limit is 200 proposals or 15 MiB, and a value grows when it is quoted once more.
_BATCH_PROPOSALS = 200
_BATCH_VALUE_BYTES = 7 * 1024 * 1024
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")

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


def upsert(urn: str, aspect: str, value: dict[str, Any]) -> Proposal:
    """Replace an aspect."""
    return _proposal(urn, aspect, "UPSERT", "application/json", value)


def create(urn: str, aspect: str, value: dict[str, Any]) -> Proposal:
    """Write an aspect unless the entity has it. Without the header, DataHub would fail then."""
    proposal = _proposal(urn, aspect, "CREATE", "application/json", value)
    return proposal | {"headers": {"If-None-Match": "*"}}


def patch(
    urn: str, aspect: str, operations: list[Any], keys: dict[str, list[str]] | None = None
) -> Proposal:
    """Change part of an aspect. `keys` tells by which fields the paths pick an array's entries."""
    value = {"arrayPrimaryKeys": keys, "patch": operations} if keys else operations
    return _proposal(urn, aspect, "PATCH", "application/json-patch+json", value)


def set_fields(urn: str, aspect: str, fields: dict[str, Any]) -> Proposal:
    """Replace some of an aspect's fields, and leave the others."""
    return patch(urn, aspect, [add((key,), value) for key, value in fields.items()])


def add(path: Path, value: Any) -> dict[str, Any]:
    """Return the operation of a patch that sets one value."""
    pointer = "".join(["/" + step.replace("~", "~0").replace("/", "~1") for step in path])
    return {"op": "add", "path": pointer, "value": value}


def batches(proposals: Iterable[Proposal]) -> Iterator[Raw]:
    """Yield the bodies for ingestProposalBatch. DataHub answers once it has written each.

    Each is encoded when it is full, since proposals take several times the memory of their JSON.
    """
    group: list[Proposal] = []
    room = _BATCH_VALUE_BYTES
    for proposal in proposals:
        size = len(proposal["aspect"]["value"])
        if group and (size > room or len(group) == _BATCH_PROPOSALS):
            yield _batch(group)
            group, room = [], _BATCH_VALUE_BYTES
        group.append(proposal)
        room -= size
    if group:
        yield _batch(group)


def _batch(group: list[Proposal]) -> Raw:
    return Raw(encode({"proposals": group, "async": "false"}))


def _proposal(urn: str, aspect: str, change: str, content_type: str, value: Any) -> Proposal:
    return {
        "entityType": urn.split(":", 3)[2],
        "entityUrn": urn,
        "changeType": change,
        "aspectName": aspect,
        "aspect": {"value": as_ascii(value).decode(), "contentType": content_type},
    }


def as_ascii(value: Any) -> bytes:
    """Rest.li reads each character of an aspect as one byte."""
    if (body := encode(value)).isascii():
        return body
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], body.decode()).encode()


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

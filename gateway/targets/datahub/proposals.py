"""Metadata change proposals, as DataHub's Rest.li API takes them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw

from gateway.events.codec import encode

Proposal = dict[str, Any]
Path = tuple[str, ...]

# The SDK's limit is 200 proposals or 15 MiB, and a value grows when it is quoted once more.
_BATCH_PROPOSALS = 200
_BATCH_VALUE_BYTES = 7 * 1024 * 1024
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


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

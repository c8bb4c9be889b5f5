"""Tags and owners, always as patches: people add their own to the same aspects in DataHub."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from gateway.events.facets import facet
from gateway.targets.datahub.proposals import Proposal, add, patch
from gateway.targets.datahub.sizes import SizeLimit
from gateway.targets.datahub.urns import legal_part
from gateway.targets.reasons import Edit

# The keys that DataHub's SDK patches by. With fewer, entries that differ in the rest would merge.
_SOURCE = "attribution\u241fsource"
_KEYS = {
    "globalTags": {"tags": [_SOURCE, "tag"]},
    "ownership": {"owners": ["owner", "type", "typeUrn", _SOURCE]},
}
_OWNER_KINDS = {
    "urn:li:corpuser:": "corpuser",
    "urn:li:corpGroup:": "corpGroup",
    "user:": "corpuser",
    "team:": "corpGroup",
    "group:": "corpGroup",
}
_OWNER_TYPES = ("BUSINESS_OWNER", "DATA_STEWARD")
_LONGEST_NAME = 400


def tags_and_owners(
    urn: str, holder: dict[str, Any], limit: SizeLimit, edits: Counter[str]
) -> Iterator[Proposal]:
    """`holder` is a job or a dataset, with facets that have been mended."""
    if tags := facet(holder, "tags"):
        names = (_tag_name(each) for each in tags["tags"] if not each.get("field"))
        yield from add_tags(urn, names, limit, edits)
    if ownership := facet(holder, "ownership"):
        owners = filter(None, map(_owner, ownership["owners"]))
        operations = (add(("owners", it["owner"], it["type"], "", ""), it) for it in owners)
        yield from _patch(urn, "ownership", limit.array(operations), edits)


def add_tags(
    urn: str, names: Iterable[str], limit: SizeLimit, edits: Counter[str]
) -> Iterator[Proposal]:
    operations = (add(("tags", "", tag["tag"]), tag) for tag in map(_tag, names))
    return _patch(urn, "globalTags", limit.array(operations), edits)


def tags_by_column(dataset: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    names: dict[str, dict[str, None]] = {}
    for each in (facet(dataset, "tags") or {}).get("tags", ()):
        if column := each.get("field"):
            names.setdefault(column, {})[_tag_name(each)] = None
    return {column: [*map(_tag, each)] for column, each in names.items()}


def _patch(
    urn: str, aspect: str, operations: list[Any] | None, edits: Counter[str]
) -> Iterator[Proposal]:
    if operations is None:
        edits[Edit.FACET_DISCARDED] += 1
    elif operations:
        yield patch(urn, aspect, operations, _KEYS[aspect])


def _tag_name(tag: dict[str, str]) -> str:
    key, value = tag["key"], tag.get("value")
    # For a plain label, Airflow repeats the key and dbt says true.
    return f"{key}:{value}" if value and value not in (key, "true") else key


def _tag(name: str) -> dict[str, str]:
    return {"tag": f"urn:li:tag:{legal_part(name.removeprefix('urn:li:tag:'), _LONGEST_NAME)}"}


def _owner(owner: dict[str, str]) -> dict[str, str] | None:
    name = owner["name"].strip()
    prefix = next((each for each in _OWNER_KINDS if name.startswith(each)), "")
    name = name.removeprefix(prefix).strip()
    if not name.strip("*"):
        return None  # Airflow masks an owner whose name is also a password
    role = (owner.get("type") or "").upper().replace(" ", "_")
    return {
        "owner": f"urn:li:{_OWNER_KINDS.get(prefix, 'corpuser')}:{legal_part(name, _LONGEST_NAME)}",
        "type": role if role in _OWNER_TYPES else "TECHNICAL_OWNER",
    }

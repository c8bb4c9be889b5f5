"""Reading facets, whose content is never validated and so may be any JSON.

After ingest, a facet is never changed in place, only replaced in its map: targets share them.
"""

from collections.abc import Mapping
from typing import Any

from gateway.events.codec import decode, encode

Facet = dict[str, Any]

DATASET_FACET_GROUPS = ("facets", "inputFacets", "outputFacets")
_NO_FACETS: Mapping[str, Any] = {}


def facet(owner: Any, name: str) -> Facet | None:
    """Return a facet of a run, a job or a dataset, if it is there and is an object."""
    if type(owner) is dict and type(facets := owner.get("facets")) is dict:
        found = facets.get(name)
        if type(found) is dict:
            return found
    return None


def facets_of(owner: dict[str, Any]) -> Mapping[str, Any]:
    """Return the `facets` of the event's own run, job or dataset, to be read."""
    return owner.get("facets") or _NO_FACETS


def editable(facets: dict[str, Any], name: str) -> Facet:
    """Replace a facet with a copy that may be changed at any depth, and return that."""
    copy = facets[name] = decode(encode(facets[name]))
    return copy


def objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects in what should be an array of objects."""
    return [each for each in value if type(each) is dict] if type(value) is list else []


def text(holder: Any, key: str) -> str:
    """Return what should be a string in what should be an object, else the empty string."""
    value = holder.get(key) if type(holder) is dict else None
    return value if type(value) is str else ""

"""What becomes of datasets, and of references, that have come to share one name."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

from gateway.events.codec import encode
from gateway.events.facets import DATASET_FACET_GROUPS, Facet, objects, text
from gateway.events.model import Dataset

# These describe one file or partition, so they hold for the whole only if all parts agree.
_OF_ONE_PART = frozenset(
    {"version", "subset", "inputStatistics", "outputStatistics", "dataQualityMetrics"}
)


def merge_datasets(group: list[Dataset]) -> Dataset:
    """Where no rule applies, the earliest value wins."""
    merged = group[0].copy()
    for key in DATASET_FACET_GROUPS:
        by_name: dict[str, list[Any]] = {}
        for dataset in group:
            if type(facets := dataset.get(key)) is dict:
                for name, value in facets.items():
                    by_name.setdefault(name, []).append(value)
        if by_name:
            merged[key] = {
                name: _merge_facet(name, values)
                for name, values in by_name.items()
                if name not in _OF_ONE_PART or values == [values[0]] * len(group)
            }
    for dataset in group:
        for key, value in dataset.items():
            merged.setdefault(key, value)
    return merged


def distinct_references(references: list[Any]) -> list[Any]:
    """Keep the first reference to each column, and give it the transformations of all."""
    groups: dict[Any, list[Any]] = {}
    for position, each in enumerate(references):
        try:
            key = each["namespace"], each["name"], each.get("field"), each.get("type")
            groups.setdefault((key, each.get("runId")), []).append(each)
        except (KeyError, TypeError):
            groups[position] = [each]
    return [
        _united(group, "transformations", _distinct) if len(group) > 1 else group[0]
        for group in groups.values()
    ]


def _merge_facet(name: str, values: list[Any]) -> Any:
    facets = [each for each in values if type(each) is dict]
    if len(facets) > 1 and (merge := _MERGERS.get(name)):
        return merge(facets)
    return facets[0] if facets else values[0]


def _united(
    holders: list[dict[str, Any]], key: str, distinct: Callable[[list[Any]], list[Any]]
) -> dict[str, Any]:
    """Return a copy of the first holder, with the union of all the holders' arrays."""
    united = holders[0].copy()
    if arrays := [each[key] for each in holders if type(each.get(key)) is list]:
        united[key] = distinct([item for array in arrays for item in array])
    return united


def _distinct(items: list[Any], identity: Callable[[Any], object] = encode) -> list[Any]:
    firsts: dict[object, Any] = {}
    for item in items:
        firsts.setdefault(identity(item), item)
    return list(firsts.values())


def _merge_schemas(facets: list[Facet]) -> Facet:
    by_name = partial(_distinct, identity=lambda field: text(field, "name") or encode(field))
    return _united(facets, "fields", by_name)


def _merge_lineage(facets: list[Facet], of_dataset: str, of_column: str) -> Facet:
    merged = _united(facets, of_dataset, distinct_references)
    columns: dict[str, list[Any]] = {}
    for each in facets:
        if type(fields := each.get("fields")) is dict:
            for name, column in fields.items():
                columns.setdefault(name, []).append(column)
    if columns:
        merged["fields"] = {
            name: _united(usable, of_column, distinct_references)
            if (usable := objects(versions))
            else versions[0]
            for name, versions in columns.items()
        }
    return merged


def _merge_locations(facets: list[Facet]) -> Facet:
    paths = [location.split("/") for each in facets if (location := text(each, "location"))]
    if not paths:
        return facets[0]
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    return {**facets[0], "location": "/".join(level[0] for level in shared) or "/"}


_MERGERS: dict[str, Callable[[list[Facet]], Facet]] = {
    "schema": _merge_schemas,
    "columnLineage": partial(_merge_lineage, of_dataset="dataset", of_column="inputFields"),
    "lineage": partial(_merge_lineage, of_dataset="inputs", of_column="inputs"),
    "symlinks": partial(_united, key="identifiers", distinct=_distinct),
    "fileset-location": _merge_locations,
}

"""Columns, in facets that have been mended, as DataHub can name them."""

from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from gateway.events.facets import facets_of, with_facet
from gateway.events.identifiers import identifier_of
from gateway.events.model import Dataset
from gateway.events.names import Memo
from gateway.targets.conform.names import shortened
from gateway.targets.datahub.connectors import column_case
from gateway.targets.datahub.urns import escaped
from gateway.targets.reasons import Edit

# A patch repeats a column's name for each of its sources, which must not multiply the event's size.
_LONGEST_COLUMN = 4096
_escaped: Memo[str, str] = Memo(lambda name: escaped(shortened(name, _LONGEST_COLUMN, len)))
_name = itemgetter("name")
legal_column = _escaped.__getitem__


def lineage_by_column(dataset: Dataset) -> dict[str, Any]:
    lineage = facets_of(dataset).get("columnLineage")
    return lineage["fields"] if lineage else {}


def with_escaped_columns(dataset: Dataset, edits: Counter[str]) -> Dataset:
    """Columns such as `round(a, 2)` become parts of URNs. The schema keeps them as they are."""
    if not needs_escapes(dataset):
        return dataset
    lineage, columns = dataset["facets"]["columnLineage"], {}
    for name, column in lineage["fields"].items():
        sources = [{**each, "field": _escaped[each["field"]]} for each in column["inputFields"]]
        columns[_escaped[name]] = {**column, "inputFields": sources}
    edits[Edit.FACET_MENDED] += 1
    return with_facet(dataset, "columnLineage", {**lineage, "fields": columns})


def needs_escapes(dataset: Dataset) -> bool:
    for name, column in lineage_by_column(dataset).items():
        if _escaped[name] != name:
            return True
        for source in column["inputFields"]:
            if _escaped[source["field"]] != source["field"]:
                return True
    return False


def with_connectors_columns(dataset: Dataset, edits: Counter[str]) -> Dataset:
    """Spell columns as the connectors of their datasets do, or lineage would miss them."""
    given, fold = dataset, column_case(*identifier_of(dataset))
    if fold and (schema := facets_of(dataset).get("schema")):
        dataset = with_facet(dataset, "schema", _with_folded_fields(schema, fold))
    columns: dict[str, Any] = {}
    for name, column in lineage_by_column(dataset).items():
        merged = columns.setdefault(fold(name) if fold else name, {**column, "inputFields": []})
        merged["inputFields"] += map(_folded_source, column["inputFields"])
    if columns:
        lineage = {**dataset["facets"]["columnLineage"], "fields": columns}
        dataset = with_facet(dataset, "columnLineage", lineage)
    if dataset == given:
        return given
    edits[Edit.FACET_MENDED] += 1
    return dataset


def _with_folded_fields(holder: dict[str, Any], fold: Callable[[str], str]) -> dict[str, Any]:
    if not (fields := holder.get("fields")):
        return holder
    folded = [{**_with_folded_fields(each, fold), "name": fold(each["name"])} for each in fields]
    return {**holder, "fields": folded}


def _folded_source(source: dict[str, Any]) -> dict[str, Any]:
    fold = column_case(*identifier_of(source))
    return {**source, "field": fold(source["field"])} if fold else source


def without_repeated_columns(dataset: Dataset, edits: Counter[str]) -> Dataset:
    """A join can yield two columns of one name, and DataHub refuses a schema that has them."""
    if (schema := facets_of(dataset).get("schema")) is None:
        return dataset
    fields = schema["fields"]
    if len(set(map(_name, fields))) < len(fields):
        distinct: dict[str, Any] = {}
        for field in fields:
            distinct.setdefault(field["name"], field)
        dataset = with_facet(dataset, "schema", {**schema, "fields": list(distinct.values())})
        edits[Edit.FACET_MENDED] += 1
    return dataset

"""Columns, in facets that have been mended, as DataHub can name them."""

from collections import Counter
from operator import itemgetter
from typing import Any

from gateway.events.facets import facets_of
from gateway.events.identifiers import Dataset
from gateway.events.memo import Memo
from gateway.targets.datahub.urns import escaped
from gateway.targets.names import shortened
from gateway.targets.reasons import Edit

# A patch repeats a column's name for each of its sources, which must not multiply the event's size.
_LONGEST_COLUMN = 4096
_escaped: Memo[str, str] = Memo(lambda name: escaped(shortened(name, _LONGEST_COLUMN, len)))
_name = itemgetter("name")


def lineage_by_column(dataset: Dataset) -> dict[str, Any]:
    lineage = facets_of(dataset).get("columnLineage")
    return lineage["fields"] if lineage else {}


def escape_lineage(dataset: Dataset, edits: Counter[str]) -> None:
    """Columns such as `round(a, 2)` become parts of URNs. The schema keeps them as they are."""
    if not _needs_escapes(lineage_by_column(dataset)):
        return
    facets = dataset["facets"]
    lineage = facets["columnLineage"] = facets["columnLineage"].copy()
    columns = lineage["fields"] = lineage["fields"].copy()
    for name, column in columns.items():
        sources = [{**each, "field": _escaped[each["field"]]} for each in column["inputFields"]]
        columns[name] = {**column, "inputFields": sources}
    lineage["fields"] = {_escaped[name]: column for name, column in columns.items()}
    edits[Edit.FACET_MENDED] += 1


def _needs_escapes(columns: dict[str, Any]) -> bool:
    for name, column in columns.items():
        if _escaped[name] != name:
            return True
        for source in column["inputFields"]:
            if _escaped[source["field"]] != source["field"]:
                return True
    return False


def remove_repeated(dataset: Dataset, edits: Counter[str]) -> None:
    """A join can yield two columns of one name, and DataHub refuses a schema that has them."""
    if (schema := facets_of(dataset).get("schema")) is None:
        return
    fields = schema["fields"]
    if len(set(map(_name, fields))) < len(fields):
        distinct: dict[str, Any] = {}
        for field in fields:
            distinct.setdefault(field["name"], field)
        dataset["facets"]["schema"] = {**schema, "fields": list(distinct.values())}
        edits[Edit.FACET_MENDED] += 1

"""What OpenMetadata reads in an event: its facets, and the table that a dataset stands for.

It refuses an event for a facet that lacks a required key.
"""

import re

from gateway.events.facets import facet, objects, text
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset
from gateway.targets.conform.mending import FacetRules
from gateway.targets.conform.shapes import (
    BOOLEAN,
    TEXT,
    URI,
    Required,
    array,
    mapping,
    record,
    string,
)

_UUID = r"\A[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}\Z"
_RUN_ID = string(lambda text: text if re.match(_UUID, text) else None, pattern=_UUID)
_NEEDED = Required(TEXT)
_TYPE = Required(TEXT, lambda _: "UNKNOWN")

_OWNERSHIP = record(owners=array(record(name=_NEEDED, type=TEXT)))
_TRANSFORMATION = record(type=_NEEDED, subtype=TEXT, description=TEXT, masking=BOOLEAN)
_INPUT_FIELD = record(
    namespace=_NEEDED, name=_NEEDED, field=_NEEDED, transformations=array(_TRANSFORMATION)
)
_COLUMN = record(
    inputFields=Required(array(_INPUT_FIELD)),
    transformationDescription=TEXT,
    transformationType=TEXT,
)
_COLUMN_LINEAGE = record(fields=Required(mapping(TEXT, _COLUMN)))

FACETS = FacetRules(
    {
        "run": {
            "parent": record(
                run=record(runId=Required(_RUN_ID)),
                job=Required(record(namespace=_NEEDED, name=_NEEDED)),
            ),
            "errorMessage": record(message=_NEEDED, programmingLanguage=TEXT, stackTrace=TEXT),
            "processing_engine": record(name=TEXT, version=TEXT, openlineageAdapterVersion=TEXT),
        },
        "job": {"sql": record(query=_NEEDED), "ownership": _OWNERSHIP},
        "facets": {
            "schema": record(fields=array(record(name=_NEEDED, type=_TYPE, description=TEXT))),
            "symlinks": record(
                identifiers=array(record(namespace=_NEEDED, name=_NEEDED, type=_TYPE))
            ),
            "datasource": record(name=TEXT, uri=URI),
            "documentation": record(description=TEXT),
            "ownership": _OWNERSHIP,
            "columnLineage": _COLUMN_LINEAGE,
        },
        "outputFacets": {"columnLineage": _COLUMN_LINEAGE},
    }
)


def table_of(dataset: Dataset) -> Identifier:
    """Return the schema and table, since any table that ends in them may be the match."""
    links = objects((facet(dataset, "symlinks") or {}).get("identifiers"))
    for each in (*links, dataset):
        if parts := _parts(text(each, "name").strip()):
            return "", ".".join(parts[-2:]).lower()
    return identifier_of(dataset)


def _parts(name: str) -> list[str]:
    """Split a dotted name, a Glue name or a warehouse path. Any other has no parts."""
    if "/" not in name:
        parts = name.split(".")
        return parts if len(parts) > 1 and all(parts) else []
    segments = [each for each in name.split("/") if each]
    if len(segments) == 3 and name.startswith("table/"):
        return segments
    for at in reversed(range(len(segments) - 1)):
        if segments[at].endswith(".db") and segments[at] != ".db":
            return [segments[at].removesuffix(".db"), segments[at + 1]]
    return segments if "." not in name and len(segments) in (2, 3) else []

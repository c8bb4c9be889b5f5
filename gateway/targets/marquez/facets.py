"""The facets that Marquez parses, and the names that it and its Postgres columns can hold."""

import re

from gateway.targets.conform.mending import FacetRules
from gateway.targets.conform.names import SHORTEST, not_blank, shortened, with_digest
from gateway.targets.conform.shapes import (
    TEXT,
    TIME,
    URI,
    Required,
    Shape,
    array,
    characters,
    mapping,
    record,
    string,
    utf8_bytes,
)

# Postgres refuses an index entry of more than about 2,700 bytes, and these names share entries.
_JOB_NAME_BYTES = 800
_DATASET_NAME_BYTES = 1600
NAMESPACE_LENGTH = 1024

NAMESPACE_CHARACTERS = r"A-Za-z0-9_.:;=/@+\-"
_NAMESPACE = rf"\A[{NAMESPACE_CHARACTERS}]{{1,{NAMESPACE_LENGTH}}}\Z"


def legal_namespace(namespace: str) -> str:
    if re.match(_NAMESPACE, namespace):
        return namespace
    start = namespace[: NAMESPACE_LENGTH - SHORTEST]
    return with_digest(re.sub(f"[^{NAMESPACE_CHARACTERS}]", "_", start), namespace)


def legal_dataset_name(name: str) -> str:
    return shortened(not_blank(name), _DATASET_NAME_BYTES)


def legal_job_name(name: str) -> str:
    return shortened(not_blank(name), _JOB_NAME_BYTES)


def _filled(value: str) -> Required:
    return Required(TEXT, lambda _: value)


_COLUMN = string(lambda name: shortened(not_blank(name), 255, len), pattern=r"\S", max_length=255)
_JOB_NAME = string(legal_job_name, pattern=r"\S", max_length=_JOB_NAME_BYTES // 4)
_DOCUMENTATION = record(description=Required(TEXT))
_PARENT = record(
    run=Required(record(runId=Required(TEXT))),
    job=Required(record(namespace=Required(TEXT), name=Required(_JOB_NAME))),
)
_SYMLINK = record(
    namespace=Required(string(legal_namespace, pattern=_NAMESPACE)),
    name=Required(string(legal_dataset_name, pattern=r"\S", max_length=_DATASET_NAME_BYTES // 4)),
    type=characters(64),
)
_COLUMN_SOURCES = record(
    inputFields=Required(
        array(record(namespace=Required(TEXT), name=Required(TEXT), field=Required(_COLUMN)))
    ),
    transformationDescription=TEXT,
    transformationType=characters(255),
)

_SHAPES: dict[str, dict[str, Shape]] = {
    "run": {
        "nominalTime": record(nominalStartTime=Required(TIME), nominalEndTime=TIME),
        "parent": _PARENT,
        "parentRun": _PARENT,
    },
    "job": {
        "documentation": _DOCUMENTATION,
        "sourceCodeLocation": record(type=TEXT, url=utf8_bytes(_JOB_NAME_BYTES)),
        "sql": record(query=Required(TEXT)),
        "jobType": record(
            processingType=_filled("BATCH"),
            integration=_filled("UNKNOWN"),
            jobType=_filled("UNKNOWN"),
        ),
    },
    "facets": {
        "description": TEXT,
        "documentation": _DOCUMENTATION,
        "schema": record(
            fields=array(record(name=Required(_COLUMN), type=utf8_bytes(1600), description=TEXT))
        ),
        "dataSource": record(
            name=Required(utf8_bytes(1024), lambda source: source.get("uri") or "unknown"),
            uri=URI,
        ),
        "lifecycleStateChange": record(lifecycleStateChange=characters(63)),
        "columnLineage": record(fields=mapping(_COLUMN, _COLUMN_SOURCES)),
        "symlinks": record(identifiers=Required(array(_SYMLINK))),
    },
}
FACETS = FacetRules(_SHAPES, longest_name=255)

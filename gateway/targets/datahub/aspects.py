"""Aspects that describe one entity, made from facets that have been mended."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gateway.events.facets import facet, text
from gateway.events.memo import Memo
from gateway.events.model import Dataset, Event
from gateway.targets.conform.shapes import as_text
from gateway.targets.datahub.tags_and_owners import tags_by_column
from gateway.targets.datahub.urns import platform_urn

# By facet, the keys that become custom properties, under the names that the endpoint gives them.
_PROPERTIES = {
    "processing_engine": {
        "name": "processingEngine",
        "version": "processingEngineVersion",
        "openlineageAdapterVersion": "openlineageAdapterVersion",
    },
    "spark_jobDetails": {
        key: key for key in ("jobId", "jobDescription", "jobGroup", "jobCallSite")
    },
    "spark_version": {key: key for key in ("spark-version", "openlineage-spark-version")},
}
_TYPE_FAMILIES = {
    "StringType": r"string|text|n?(?:var)?char(?:acter)?2?|uuid|clob",
    "NumberType": r"(?:tiny|small|medium|big|u)?int(?:eger|\d*)|long|short|byte|float\d*|double"
    r"|real|decimal|(?:big)?numeric|number|(?:big)?serial",
    "BooleanType": r"bool(?:ean)?",
    "DateType": r"date",
    "TimeType": r"time\w*|datetime\w*",
    "BytesType": r"(?:var)?binary|bytes|bytea|blob",
    "ArrayType": r"array|list",
    "MapType": r"map",
    "RecordType": r"struct|record|row",
}
# Each nested field repeats its parents' names, which must not multiply the event's size.
_LONGEST_PREFIX = 1024
_RESULTS = {"COMPLETE": "SUCCESS", "FAIL": "FAILURE", "ABORT": "FAILURE"}


def audit_stamp(millis: int) -> dict[str, Any]:
    return {"time": millis, "actor": "urn:li:corpuser:datahub"}


def info(event: Event, name: str, airflow_part: str) -> dict[str, Any]:
    """Return what a flow's and a job's info share. `airflow_part` is dag or task."""
    run = event.get("run")
    properties: dict[str, Any] = {}
    for facet_name, keys in _PROPERTIES.items():
        if found := facet(run, facet_name):
            properties |= {label: found.get(key) for key, label in keys.items()}
    for facet_name, key in (("spark_properties", "properties"), ("airflow", airflow_part)):
        if (found := facet(run, facet_name)) and found.get(key):
            properties.update(_leaves(found[key]))
    custom = {key: as_text(value) for key, value in properties.items() if value is not None}
    return {"name": name, "customProperties": custom}


def documentation(holder: dict[str, Any]) -> dict[str, str]:
    """What people write in DataHub is kept in another aspect, and is shown in place of this."""
    description = text(facet(holder, "documentation"), "description")
    return {"description": description} if description.strip() else {}


def run_status(event_type: str | None, millis: int) -> dict[str, Any] | None:
    if event_type in ("START", "RUNNING"):
        return {"timestampMillis": millis, "status": "STARTED"}
    if event_type in _RESULTS:
        result = {"type": _RESULTS[event_type], "nativeResultType": event_type}
        return {"timestampMillis": millis, "status": "COMPLETE", "result": result}
    return None


def schema_metadata(platform: str, fields: list[Any]) -> dict[str, Any]:
    return {
        "schemaName": "",
        "platform": platform_urn(platform),
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    }


def schema_fields(dataset: Dataset, fold: Callable[[str], str] | None) -> Iterator[dict[str, Any]]:
    """`fold` changes the letter case of the columns' names."""
    tags, seen = tags_by_column(dataset), set()
    for sent, field in _by_path("", dataset["facets"]["schema"]["fields"]):
        if (path := fold(sent) if fold else sent) in seen:
            continue
        seen.add(path)
        native = field.get("type") or ""
        entry = {"fieldPath": path, "nativeDataType": native, "type": _types[native]}
        if description := field.get("description"):
            entry["description"] = description
        if sent in tags:
            entry["globalTags"] = {"tags": tags[sent]}
        yield entry


def _by_path(prefix: str, fields: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for field in fields:
        yield (path := prefix + field["name"]), field
        if (nested := field.get("fields")) and len(path) <= _LONGEST_PREFIX:
            yield from _by_path(f"{path}.", nested)


def _type_of(native: str) -> dict[str, Any]:
    families = (
        family
        for family, pattern in _TYPE_FAMILIES.items()
        if re.match(rf"(?i)(?:{pattern})\b", native)
    )
    return {"type": {f"com.linkedin.schema.{next(families, 'NullType')}": {}}}


_types: Memo[str, dict[str, Any]] = Memo(_type_of)


def _leaves(properties: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in properties.items():
        if type(value) is dict:
            yield from _leaves(value)
        else:
            yield key, value

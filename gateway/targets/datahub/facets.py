"""The facets that DataHub reads, and the others that its endpoint parses and can fail on."""

import json
import re
from typing import Any

from gateway.events.identifiers import is_named
from gateway.targets.conform.mending import FacetRules
from gateway.targets.conform.shapes import (
    BOOLEAN,
    INTEGER,
    NAME,
    NUMBER,
    OBJECT,
    TEXT,
    TIME,
    URI,
    NotNull,
    Required,
    Shape,
    array,
    as_text,
    mapping,
    one_of,
    record,
    string,
    unchecked,
)
from gateway.targets.datahub.urns import legal_part

_UUID_PATTERN = r"\A[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z"


def dag_tags(tags: Any) -> list[str]:
    """Read an Airflow DAG's tags, which are an array or the text of a Python list."""
    if isinstance(tags, str):
        for spelling in (tags, tags.replace("'", '"')):
            try:
                tags = json.loads(spelling)
                break
            except (ValueError, RecursionError):
                continue
    return [tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else []


def _without_nulls(value: Any) -> dict[str, Any] | None:
    if type(value) is not dict:
        return None
    return {
        key: _without_nulls(each) if type(each) is dict else each
        for key, each in value.items()
        if each is not None
    }


def _mend_dag(value: Any) -> dict[str, Any] | None:
    dag = _without_nulls(value)
    if dag and "tags" in dag:
        tags = dag_tags(dag["tags"])
        # DataHub turns every apostrophe into a quotation mark before it parses the text.
        legal = [legal_part(tag).replace("'", "%27") for tag in tags]
        if legal != tags or not isinstance(dag["tags"], str):
            dag["tags"] = as_text(legal)
    return dag


def _texts(*keys: str, **others: Shape | Required) -> Shape:
    return record(**dict.fromkeys(keys, TEXT), **others)


def _schema_field(levels: int) -> Shape:
    """msgspec's types cannot recurse here, so a deeper struct is left to `mend`."""
    nested = _schema_field(levels - 1) if levels else unchecked(lambda it: _FIELD.mend(it))
    return _texts(
        "type", "description", name=Required(NAME), ordinal_position=INTEGER, fields=array(nested)
    )


_FIELD: Shape = _schema_field(3)
_PROPERTIES = Shape(dict[str, str | int | float | bool | list[Any]], _without_nulls)
_TRANSFORMATIONS = array(_texts("type", "subtype", "description", masking=BOOLEAN))
_INPUT_FIELD = record(
    namespace=Required(TEXT),
    name=Required(TEXT),
    field=Required(NAME),
    transformations=_TRANSFORMATIONS,
)
_COLUMN_SOURCES = _texts(
    "transformationDescription", "transformationType", inputFields=Required(array(_INPUT_FIELD))
)
_SYMLINK = record(
    namespace=Required(TEXT), name=Required(NAME), type=Required(TEXT, lambda _: "UNKNOWN")
)

_READ: dict[str, dict[str, Shape]] = {
    "run": {
        "processing_engine": _texts("name", "version", "openlineageAdapterVersion"),
        "spark_jobDetails": _texts("jobDescription", "jobGroup", "jobCallSite"),
        "spark_version": _texts("spark-version", "openlineage-spark-version"),
        "spark_properties": record(properties=_PROPERTIES),
        "airflow": record(dag=unchecked(_mend_dag), task=_PROPERTIES),
    },
    "job": {
        "documentation": _texts("description", "contentType"),
        "sql": _texts("query", "dialect"),
    },
    "facets": {
        "schema": record(fields=Required(array(_FIELD))),
        "symlinks": record(identifiers=Required(array(_SYMLINK))),
        "columnLineage": record(
            fields=Required(mapping(NAME, _COLUMN_SOURCES, at_least=1)),
            dataset=array(_INPUT_FIELD),
        ),
    },
}

_UUID = string(lambda it: it if re.match(_UUID_PATTERN, it) else None, pattern=_UUID_PATTERN)
_RUN = record(runId=_UUID)
_IDENTIFIER = record(namespace=Required(TEXT), name=Required(TEXT))
_DEPENDENCIES = array(
    _texts(
        "dependency_type", "sequence_trigger_rule", "status_trigger_rule", job=_IDENTIFIER, run=_RUN
    )
)
_TAGS = record(tags=array(_texts("key", "value", "source", "field")))
_OWNERSHIP = record(owners=Required(array(_texts("type", name=Required(NAME)))))
_STATISTICS = record(rowCount=INTEGER, size=INTEGER, fileCount=INTEGER)
_CHECK = ("name", "description", "severity", "expected", "actual", "content", "contentType")
_METRICS = record(
    **dict.fromkeys(("rowCount", "bytes", "fileCount"), INTEGER),
    lastUpdated=TIME,
    captureDate=TIME,
    columnMetrics=mapping(
        TEXT,
        record(
            **dict.fromkeys(("nullCount", "distinctCount"), INTEGER),
            **dict.fromkeys(("sum", "count", "min", "max"), NUMBER),
            quantiles=mapping(TEXT, NUMBER),
        ),
    ),
)
_SUBSET = _texts("type", locations=array(TEXT))
_NODE: dict[str, Shape | Required] = {
    "type": Required(one_of("DATASET", "JOB")),
    "namespace": Required(TEXT),
    "name": Required(TEXT),
    "runId": _UUID,
}
_NODES = array(_texts("field", transformations=_TRANSFORMATIONS, **_NODE))
_LINEAGE = {"inputs": _NODES, "fields": mapping(TEXT, record(inputs=_NODES))}
_STATE_CHANGE = one_of("ALTER", "CREATE", "DROP", "OVERWRITE", "RENAME", "TRUNCATE")
_COUNTERS = mapping(TEXT, NUMBER)

_PARSED: dict[str, dict[str, Shape]] = {
    "run": {
        "parent": record(
            run=_RUN, job=Required(_IDENTIFIER), root=record(run=_RUN, job=_IDENTIFIER)
        ),
        "nominalTime": record(nominalStartTime=TIME, nominalEndTime=TIME),
        "errorMessage": _texts("message", "programmingLanguage", "stackTrace"),
        "externalQuery": _texts("externalQueryId", "source"),
        "extractionError": record(
            totalTasks=INTEGER,
            failedTasks=INTEGER,
            errors=array(_texts("errorMessage", "stackTrace", "task", taskNumber=INTEGER)),
        ),
        "environmentVariables": record(environmentVariables=array(_texts("name", "value"))),
        "executionParameters": record(
            parameters=array(_texts("key", "name", "description", "value"))
        ),
        "gcp_composer_run": _texts("dagRunId"),
        "gcp_dataproc": _texts(
            *("appId", "appName", "batchId", "batchUuid", "clusterName", "clusterUuid", "jobId"),
            *("jobType", "jobUuid", "projectId", "queryNodeName", "sessionId", "sessionUuid"),
        ),
        "jobDependencies": _texts("trigger_rule", upstream=_DEPENDENCIES, downstream=_DEPENDENCIES),
        "tags": _TAGS,
        "test": record(tests=array(_texts(*_CHECK, "status", "type", params=OBJECT))),
        "unknownSourceAttribute": record(unknownItems=NotNull(array(_PROPERTIES))),
    },
    "job": {
        "gcp_composer_job": _texts(
            "environmentName", "dagId", "operator", "taskId", "airflowVersion", "composerVersion"
        ),
        "gcp_lineage": _texts("displayName", origin=_texts("sourceType", "name")),
        "jobType": _texts(
            *("processingType", "integration", "jobType"),
            emissionPattern=_texts("eventTrigger", "eventContentMode", windowDuration=INTEGER),
        ),
        "lineage": record(entries=array(record(**_NODE, **_LINEAGE))),
        "ownership": _OWNERSHIP,
        "sourceCode": _texts("language", "sourceCode"),
        "sourceCodeLocation": _texts(
            "type", "repoUrl", "path", "version", "tag", "branch", "pullRequestNumber", url=URI
        ),
        "tags": _TAGS,
    },
    "facets": {
        "catalog": _texts(
            *("framework", "type", "name", "metadataUri", "warehouseUri", "source"),
            catalogProperties=mapping(TEXT, TEXT),
        ),
        "dataQualityMetrics": _METRICS,
        "dataSource": _texts("name", uri=URI),
        "datasetType": _texts("datasetType", "subType"),
        "documentation": _texts("description", "contentType"),
        "hierarchy": record(hierarchy=array(_texts("type", "name"))),
        "lifecycleStateChange": record(
            lifecycleStateChange=_STATE_CHANGE,
            previousIdentifier=_texts("namespace", "name"),
        ),
        "lineage": record(**_LINEAGE),
        "ownership": _OWNERSHIP,
        "storage": _texts("storageLayer", "fileFormat"),
        "tags": _TAGS,
        "version": _texts("datasetVersion"),
    },
    "inputFacets": {
        "dataQualityAssertions": record(
            assertions=array(_texts(*_CHECK, "assertion", "column", success=BOOLEAN, params=OBJECT))
        ),
        "dataQualityMetrics": _METRICS,
        "icebergScanReport": record(
            snapshotId=NUMBER,
            schemaId=NUMBER,
            filterDescription=TEXT,
            projectedFieldNames=array(TEXT),
            scanMetrics=_COUNTERS,
            metadata=OBJECT,
        ),
        "inputStatistics": _STATISTICS,
        "subset": record(inputCondition=_SUBSET),
    },
    "outputFacets": {
        "icebergCommitReport": record(
            snapshotId=NUMBER,
            sequenceNumber=NUMBER,
            operation=TEXT,
            commitMetrics=_COUNTERS,
            metadata=OBJECT,
        ),
        "outputStatistics": _STATISTICS,
        "outputSubset": record(outputCondition=_SUBSET),
        "subset": record(outputCondition=_SUBSET),
    },
}


def _node(**keys: Shape) -> Shape:
    """A dataset or a job. Only a job may go without a name, and then is the event's own."""
    kind = Required(one_of("DATASET", "JOB"))
    node = _texts("namespace", "name", type=kind, **keys)
    named = record(namespace=Required(TEXT), name=Required(TEXT), type=kind, **keys)

    def mend(value: Any) -> Any:
        mended = node.mend(value)
        return mended if mended and (mended["type"] == "JOB" or is_named(mended)) else None

    return Shape(named.type, mend)


_SOURCES = array(_node(field=TEXT, transformations=_TRANSFORMATIONS))
_FED_BY = {"inputs": _SOURCES, "fields": mapping(NAME, record(inputs=_SOURCES))}
_ENTRY = _node(**_FED_BY)
_DESCRIBING = {
    "documentation": _texts("description"),
    "ownership": _OWNERSHIP,
    "tags": record(tags=Required(array(_texts("value", "field", key=Required(NAME))))),
}

INGEST_FACETS = FacetRules(
    {
        "run": _READ["run"],
        "job": _DESCRIBING | _READ["job"] | {"lineage": record(entries=Required(array(_ENTRY)))},
        "facets": _DESCRIBING
        | _READ["facets"]
        | {
            "lineage": record(**_FED_BY),
            "lifecycleStateChange": record(
                lifecycleStateChange=_STATE_CHANGE, previousIdentifier=_IDENTIFIER
            ),
        },
    }
)
ENDPOINT_FACETS = FacetRules(
    {group: shapes | _READ.get(group, {}) for group, shapes in _PARSED.items()}, parses_all=True
)

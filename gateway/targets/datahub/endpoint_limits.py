"""`api: openlineage`: leaves out of a mended event what would do harm in the aspects made of it.

The endpoint answers before it has written anything, so it never tells of one that is too large.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gateway.events.codec import encode
from gateway.events.facets import facet, facets_of, map_datasets, text, with_datasets, without_facet
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset, Event, datasets
from gateway.targets.datahub import connectors
from gateway.targets.datahub.columns import lineage_by_column
from gateway.targets.datahub.datasets import names_in_endpoint
from gateway.targets.datahub.proposals import ASPECT_BYTES, beyond
from gateway.targets.reasons import Edit

_NameOf = Callable[[Identifier], Identifier]

# The most that the server's JSON has around the names in each of these.
_EDGE_BYTES = 140
_COLUMN_BYTES = 130
_COLUMN_URN_BYTES = 72
_FIELD_BYTES = 90
_LONGEST_URN = 512

# These become the description and the custom properties of the flow or the job.
_PROPERTIES = {
    "run": (
        *("airflow", "spark_properties", "spark_jobDetails"),
        *("spark.logicalPlan", "unknownSourceAttribute"),
    ),
    "job": ("documentation",),
}


def without_harmful_schemas(event: Event, edits: Counter[str]) -> Event:
    """The endpoint replaces a dataset's schema with whichever it is sent, even an empty one.

    A table that is read keeps its connector's, unless column lineage needs this one: DataHub draws
    no edge to a column that no schema has, and the table may have no connector.
    """
    own, reads = datasets(event), len(event.get("inputs") or ())
    name_of, with_columns = names_in_endpoint(event), None
    for position, dataset in enumerate(own):
        if (schema := facet(dataset, "schema")) is None:
            continue
        is_harmful = not schema["fields"]
        if position < reads and connectors.is_known((name := name_of(identifier_of(dataset)))[0]):
            if with_columns is None:
                with_columns = set(map(name_of, _in_column_lineage(own)))
            is_harmful |= name not in with_columns
        if is_harmful:
            own[position] = without_facet(dataset, "schema")
            edits[Edit.SCHEMA_WITHHELD] += 1
    return with_datasets(event, own)


def _in_column_lineage(own: list[Dataset]) -> set[Identifier]:
    found: set[Identifier] = set()
    for dataset in own:
        for column in lineage_by_column(dataset).values():
            found.update(map(identifier_of, (dataset, *column["inputFields"])))
    return found


def within_size_limits(event: Event, edits: Counter[str]) -> Event:
    if _is_small(event):
        return event

    def with_fitting_schema(dataset: Dataset) -> Dataset:
        if (schema := facet(dataset, "schema")) and _schema_bytes(schema["fields"]) > ASPECT_BYTES:
            edits[Edit.SCHEMA_REMOVED] += 1
            return without_facet(dataset, "schema")
        return dataset

    event = _with_fitting_properties(map_datasets(event, with_fitting_schema), edits)
    return _with_fitting_lineage(event, edits)


def _is_small(event: Event) -> bool:
    """A quick test that nearly every event passes. Each column, source and dataset has a key."""
    body = encode(event)
    columns = body.count(b'"inputFields"')
    entries = (columns + body.count(b'"name"')) * (_LONGEST_URN + _EDGE_BYTES + _COLUMN_BYTES)
    return 3 * len(body) + entries + columns * _query_bytes(event) <= ASPECT_BYTES


def _query_bytes(event: Event) -> int:
    return len(encode(text(facet(event["job"], "sql"), "query")))


def _as_text_bytes(value: Any) -> int:
    """The size of a value's JSON, when that is stored as a string."""
    return len(encode(encode(value).decode()))


def _schema_bytes(fields: list[dict[str, Any]]) -> int:
    listed = encode([(each["name"], each.get("type")) for each in fields])
    return _FIELD_BYTES * len(fields) + len(listed) + _as_text_bytes(fields)


def _with_fitting_properties(event: Event, edits: Counter[str]) -> Event:
    sizes = {
        (owner, name): _as_text_bytes(found)
        for owner, names in _PROPERTIES.items()
        for name in names
        if (found := facets_of(event[owner]).get(name))
    }
    for owner, name in beyond(ASPECT_BYTES, sorted(sizes.items(), key=lambda each: each[1])):
        event = {**event, owner: without_facet(event[owner], name)}
        edits[Edit.FACET_DISCARDED] += 1
    return event


def _with_fitting_lineage(event: Event, edits: Counter[str]) -> Event:
    """Tables' edges come first, then columns, and last the SQL, which each column repeats."""
    own, name_of = datasets(event), names_in_endpoint(event)
    edges = encode([name_of(identifier_of(each)) for each in own])
    room = ASPECT_BYTES - len(edges) - _EDGE_BYTES * len(own)
    sizes = {position: _columns_bytes(each, name_of) for position, each in enumerate(own)}
    for position in beyond(room, [each for each in sizes.items() if each[1]]):
        own[position] = without_facet(own[position], "columnLineage")
        edits[Edit.COLUMN_LINEAGE_REMOVED] += 1
        del sizes[position]
    columns = sum(len(lineage_by_column(each)) for each in own)
    is_repeated = columns and facet(event["job"], "sql")
    if is_repeated and columns * _query_bytes(event) > room - sum(sizes.values()):
        event = {**event, "job": without_facet(event["job"], "sql")}
        edits[Edit.FACET_DISCARDED] += 1
    return with_datasets(event, own)


def _columns_bytes(dataset: Dataset, name_of: _NameOf) -> int:
    size, output = 0, name_of(identifier_of(dataset))
    for name, column in lineage_by_column(dataset).items():
        sources = column["inputFields"]
        urns = [(output, name), *((name_of(identifier_of(it)), it["field"]) for it in sources)]
        steps = {
            f"{step.get('type')}:{step.get('subtype')}"
            for each in sources
            for step in each.get("transformations") or ()
        }
        size += _COLUMN_BYTES + _COLUMN_URN_BYTES * len(urns) + len(encode([urns, [*steps]]))
    return size

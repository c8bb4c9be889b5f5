"""A stand-in for OpenMetadata's OpenLineage endpoint, with its older or its newer answers.

It creates no tables, and resolves only dotted names.
"""

import json

import jsonschema_rs
from aiohttp import web

from tests.support.backend import Backend

TOKEN = "bot.of.the-orchard"


def _object(*required, **properties):
    strings = {name: {"type": "string"} for name in required}
    optional = {"type": ["object", "null"], "properties": strings | properties}
    return optional | {"required": required}


def _array(item):
    return {"type": ["array", "null"], "items": item}


_OWNERSHIP = _object(owners=_array(_object("name")))
_SOURCE = _object("namespace", "name", "field", transformations=_array(_object("type")))
_COLUMN = _object("inputFields", inputFields=_array(_SOURCE))
_COLUMNS = _object("fields", fields={"type": "object", "additionalProperties": _COLUMN})
_DATASET = _object(
    "namespace",
    "name",
    facets=_object(
        schema=_object(fields=_array(_object("name", "type"))),
        symlinks=_object(identifiers=_array(_object("namespace", "name", "type"))),
        ownership=_OWNERSHIP,
        columnLineage=_COLUMNS,
    ),
    outputFacets=_object(columnLineage=_COLUMNS),
)
_RUN_ID = {"type": "string", "format": "uuid"}
_PARENT = _object("job", job=_object("namespace", "name"), run=_object("runId", runId=_RUN_ID))
_RUN_FACETS = _object(parent=_PARENT, errorMessage=_object("message"))
_EVENT = _object(
    *("eventTime", "producer", "schemaURL", "run", "job"),
    eventType={"enum": ["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER", None]},
    run=_object("runId", runId=_RUN_ID, facets=_RUN_FACETS),
    job=_object("namespace", "name", facets=_object(sql=_object("query"), ownership=_OWNERSHIP)),
    inputs=_array(_DATASET),
    outputs=_array(_DATASET),
)
_VALIDATOR = jsonschema_rs.validator_for(
    json.loads(json.dumps(_EVENT | {"additionalProperties": False})), validate_formats=True
)


def _error(code, message):
    return web.json_response({"code": code, "message": message}, status=code)


def _result(code, status, message, edges, **more):
    body = {"status": status, "message": message, **more, "lineageEdgesCreated": edges}
    return web.json_response(body, status=code)


class OpenMetadata(Backend):
    type = "openmetadata"
    path = "/api/v1/openlineage/lineage"

    def __init__(self, newer=False):
        super().__init__()
        self.newer = newer
        self.tables = {"pg.orchard.public.pears", "pg.orchard.public.juice"}
        self.event_types = {"COMPLETE"}
        self.enabled = self.may_edit_lineage = True
        self.edges = {}
        """From each pair of tables to the columns that have lineage."""

    def target(self, **settings):
        return super().target(**{"auth": {"type": "bearer", "token": TOKEN}, **settings})

    async def receive(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return _error(401, "Not Authorized! Token not present")
        return await super().receive(request)

    def judge(self, request, document):
        if problem := next(_VALIDATOR.iter_errors(document), None):
            return _error(400, f"{problem.instance_path}: {problem.message[:200]}")
        if not self.may_edit_lineage:
            return _error(403, "operations [EditLineage] not allowed")
        if not self.enabled:
            return _result(503, "failure", "OpenLineage API is disabled", 0)
        inputs, outputs = document.get("inputs"), document.get("outputs")
        if not (
            inputs and outputs and (document.get("eventType") or "COMPLETE") in self.event_types
        ):
            inputs = outputs = []
        pairs = [(a, b) for a in inputs for b in outputs if self._table(a) and self._table(b)]
        for source, output in pairs:
            group = output.get("facets" if self.newer else "outputFacets") or {}
            columns = (group.get("columnLineage") or {}).get("fields", ())
            self.edges[self._table(source), self._table(output)] = list(columns)
        if pairs:
            self.events.append(document)
        return self._answer(len(pairs), [d for d in inputs + outputs if not self._table(d)])

    def _answer(self, edges, unresolved):
        created = f"Created {edges} lineage edge(s)"
        if not (self.newer and unresolved):
            message = created if edges else "Event processed, no lineage edges created"
            return _result(200, "success", message, edges)
        listed = [{"namespace": each["namespace"], "name": each["name"]} for each in unresolved]
        why = f"{len(listed)} dataset(s) could not be resolved"
        if edges:
            message = f"{created}; {why}"
            return _result(200, "partial_success", message, edges, unresolvedDatasets=listed)
        message = f"No lineage edges created: {why}"
        return _result(400, "failure", message, 0, unresolvedDatasets=listed)

    def _table(self, dataset):
        links = ((dataset.get("facets") or {}).get("symlinks") or {}).get("identifiers") or ()
        for each in (*links, dataset):
            ending = "." + ".".join(each["name"].split(".")[-2:])
            if "." in each["name"] and (found := [t for t in self.tables if t.endswith(ending)]):
                return min(found)
        return None

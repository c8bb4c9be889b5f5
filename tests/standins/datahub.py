"""Stands in for DataHub's metadata service: both ways in, and the aspects that they leave."""

import json
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote_plus

from aiohttp import web

from tests.standins.datahub_converter import Converter
from tests.standins.jackson import Unbindable, dig
from tests.support.backend import Backend

ENVS = "PROD DEV TEST QA UAT EI PRE STG NON_PROD CORP RVW PRD TST SIT SBX SANDBOX CERT"

# Strict validation: no part holds a delimiter.
_PART = "[^,()\u241f\0]+"
_PLATFORM = f"urn:li:dataPlatform:{_PART}"
_DATASET = rf"urn:li:dataset:\({_PLATFORM},{_PART},(?:{ENVS.replace(' ', '|')})\)"
_FLOW = rf"urn:li:dataFlow:\({_PART},{_PART},{_PART}\)"
_URNS = {
    "dataset": _DATASET,
    "dataFlow": _FLOW,
    "dataJob": rf"urn:li:dataJob:\({_FLOW},{_PART}\)",
    "dataProcessInstance": f"urn:li:dataProcessInstance:{_PART}",
    "schemaField": rf"urn:li:schemaField:\({_DATASET},{_PART}\)",
    **{kind: f"urn:li:{kind}:{_PART}" for kind in ("tag", "corpuser", "corpGroup")},
}
_PATCH_KEYS = {
    "inputDatasetEdges": "destinationUrn",
    "outputDatasetEdges": "destinationUrn",
    "upstreams": "dataset",
    "inputDatajobEdges": "destinationUrn",
    "tags": "tag",
    "owners": "owner",
}
# Only these can be patched without naming their arrays' keys.
_TEMPLATES = {
    *("dataFlowInfo", "dataJobInfo", "dataJobInputOutput", "datasetProperties"),
    *("globalTags", "ownership", "upstreamLineage"),
}
_REQUIRED = {"dataFlowInfo": {"name"}, "dataJobInfo": {"name", "type"}}
_LONGEST_STRING = 16_000_000
_FAILURES = (Unbindable, ValueError, KeyError, TypeError, AttributeError)


class Lineage(NamedTuple):
    inputs: set
    outputs: set
    columns: set
    """Pairs of an upstream and a downstream column's URN."""


class DataHub(Backend):
    """`env` is the server's DATAHUB_OPENLINEAGE_ENV; its other settings are at their defaults.

    `events` holds the bodies taken on either route.
    """

    type = "datahub"
    path = "/openapi/openlineage/api/v1/lineage"

    def __init__(self, env=None, token=None):
        super().__init__()
        self.token = token
        self.aspects = defaultdict(dict)
        """The current aspects, by URN and then by name."""
        self.proposals = []
        """Every proposal taken through ingestProposalBatch."""
        self.causes = []
        """Why each request failed, which the real server tells only its log."""
        self._converter = Converter(env)
        self.dropped = self._converter.dropped

    def urns(self, entity_type):
        """The entities of a type that have been written to."""
        return {urn for urn in self.aspects if urn.startswith(f"urn:li:{entity_type}:")}

    def lineage(self, job=None):
        """The current lineage of a job, which need not be named if there is only one."""
        if job is None:
            (job,) = self.urns("dataJob")
        aspect = self.aspects.get(job, {}).get("dataJobInputOutput", {})
        sides = (aspect.get(key, ()) for key in ("inputDatasetEdges", "outputDatasetEdges"))
        columns = {
            (upstream, downstream)
            for column in aspect.get("fineGrainedLineages", ())
            for upstream in column["upstreams"]
            for downstream in column["downstreams"]
        }
        return Lineage(*({edge["destinationUrn"] for edge in side} for side in sides), columns)

    def shown(self, entity_type):
        """The entities of a type that are not soft-deleted."""
        urns = self.urns(entity_type)
        return {urn for urn in urns if not dig(self.aspects[urn], "status", "removed")}

    def tags(self, urn):
        found = dig(self.aspects[urn], "globalTags", "tags") or ()
        return [each["tag"].removeprefix("urn:li:tag:") for each in found]

    def owners(self, urn):
        found = dig(self.aspects[urn], "ownership", "owners") or ()
        return [(each["owner"].removeprefix("urn:li:"), each["type"]) for each in found]

    def restart(self):
        """Forget what the server holds only in memory."""
        self._converter.aliases.clear()

    def add_routes(self, app):
        super().add_routes(app)
        app.router.add_post("/aspects", self.receive)
        app.router.add_get("/health", self._health)

    async def _health(self, request):
        return web.Response()

    def judge(self, request, document):
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(status=401)
        if request.content_type != "application/json" or "Content-Encoding" in request.headers:
            return web.Response(status=415)
        ingests = request.path == "/aspects"
        if ingests and request.query.get("action") != "ingestProposalBatch":
            return web.Response(status=400, text="no such action")
        try:
            if ingests:
                self._ingest(document)
            else:
                # Nothing is written unless the whole event converts; then, one aspect at a time.
                for urn, name, aspect in list(self._converter.convert(document)):
                    _validate(urn, aspect)
                    self.aspects[urn][name] = aspect
        except _FAILURES as cause:
            self.causes.append(repr(cause))
            return (
                web.Response(status=422, text=repr(cause)) if ingests else web.Response(status=500)
            )
        return None

    def _ingest(self, batch):
        if not batch["proposals"] or batch.get("async", "unset") not in ("true", "false", "unset"):
            raise ValueError("not a batch")
        written = {}
        for proposal in batch["proposals"]:
            urn, name = key = proposal["entityUrn"], proposal["aspectName"]
            if urn.split(":")[2] != proposal["entityType"]:
                raise ValueError(f"{urn} is no {proposal['entityType']}")
            if len(proposal["aspect"]["value"]) > _LONGEST_STRING:
                raise ValueError("String value length exceeds the maximum allowed")
            current = written.get(key, self.aspects.get(urn, {}).get(name))
            # Rest.li carries bytes as one character each.
            value = json.loads(proposal["aspect"]["value"].encode("latin-1"))
            match proposal["changeType"], proposal["aspect"]["contentType"]:
                case "UPSERT", "application/json":
                    written[key] = value
                case "CREATE", "application/json":
                    if current and proposal.get("headers") != {"If-None-Match": "*"}:
                        raise ValueError("Cannot perform CREATE since the aspect already exists.")
                    written[key] = current or value
                case "PATCH", "application/json-patch+json" if name in _TEMPLATES:
                    written[key] = _patched(current or {}, value)
                case other:
                    raise ValueError(f"cannot apply {other}")
            _validate(urn, written[key])
            if missing := _REQUIRED.get(name, set()) - set(written[key]):
                raise ValueError(f"{name} lacks {missing}")
        for (urn, name), aspect in written.items():
            self.aspects[urn][name] = aspect
        self.proposals += batch["proposals"]


def _patched(aspect, patch):
    """A patch that names its arrays' keys is applied by those; another, by the aspect's own."""
    keyed = patch["arrayPrimaryKeys"] if isinstance(patch, dict) else {}
    result = dict(aspect)
    for operation in patch["patch"] if keyed else patch:
        _, field, *keys = (
            step.replace("~1", "/").replace("~0", "~") for step in operation["path"].split("/")
        )
        value = operation["value"]
        if operation["op"] != "add":
            raise ValueError(f"cannot {operation['op']}")
        if not keys:
            result[field] = value
            continue
        if field == "fineGrainedLineages":
            _, downstream, _, upstream = keys
            value = {**value, "upstreams": [upstream], "downstreams": [downstream]}
        elif keys != _key(value, keyed.get(field) or [_PATCH_KEYS[field]]):
            raise ValueError(f"{operation['path']} does not lead to its value")
        if result.get(field) is aspect.get(field):
            result[field] = list(aspect.get(field, ()))
        result[field].append(value)
    for field, key in _PATCH_KEYS.items():
        if field in result:
            by_key = {tuple(_key(it, keyed.get(field) or [key])): it for it in result[field]}
            result[field] = list(by_key.values())
    return result


def _key(entry, fields):
    return [dig(entry, *field.split("\u241f")) or "" for field in fields]


def _validate(entity, aspect):
    urns = [entity]
    for field, key in _PATCH_KEYS.items():
        urns += [entry[key] for entry in aspect.get(field, ())]
    for column in aspect.get("fineGrainedLineages", ()):
        urns += column["upstreams"] + column["downstreams"]
    for urn in urns:
        kind = urn.split(":")[2]
        if not re.fullmatch(_URNS[kind], urn):
            raise ValueError(f"illegal URN {urn}")
        if kind != "schemaField" and len(quote_plus(urn, safe="*").replace("~", "%7E")) > 512:
            raise ValueError(f"URN longer than 512 bytes: {urn}")
    paths = [field["fieldPath"] for field in aspect.get("fields", ())]
    if not all(paths) or len(set(paths)) < len(paths):
        raise ValueError("a schema has an empty or a repeated field path")

"""The lineage and the run states that DataHub has after the requests that it is sent."""

from typing import Any

from gateway.events.codec import decode
from gateway.events.graph import RUN, ColumnEdge, JobEdge, Part, Parts
from gateway.events.identifiers import Identifier, column_sources, identifier_of
from gateway.events.model import SIDES, Event, datasets, epoch_seconds
from gateway.targets.datahub.aspects import run_status
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.datasets import names_in_endpoint
from gateway.targets.datahub.orchestrator import orchestrator_of
from gateway.targets.datahub.urns import dataset_urn, field_urn, job_urn

EDGE_FIELDS = {"inputs": "inputDatasetEdges", "outputs": "outputDatasetEdges"}
LINKED = "linked"
"""With a path's URN, the key of a note on the table that the endpoint may take it for."""

_RUN_PREFIX = "urn:li:dataProcessInstance:"


def expect(target: DataHubTarget, body: bytes, parts: Parts) -> None:
    document = decode(body)
    if target.api == "ingest":
        _take_proposals(document["proposals"], parts)
    else:
        _take_event(document, target, parts)


def named(urn: str) -> Identifier:
    return "", urn


def state_of(run_event: dict[str, Any]) -> str:
    return str(run_event["result"]["type"] if "result" in run_event else run_event["status"])


def edges_in(aspect: dict[str, Any]) -> set[JobEdge]:
    """Take a job's `dataJobInputOutput`, or a dataset's `upstreamLineage`."""
    return {("inputs", named(each["dataset"])) for each in aspect.get("upstreams", ())} | {
        (side, named(each["destinationUrn"]))
        for side, field in EDGE_FIELDS.items()
        for each in aspect.get(field, ())
    }


def columns_in(aspect: dict[str, Any]) -> set[ColumnEdge]:
    return {
        column_edge(upstream, downstream)
        for entry in aspect.get("fineGrainedLineages", ())
        for upstream in entry.get("upstreams", ())
        for downstream in entry.get("downstreams", ())
    }


def column_edge(upstream: str, downstream: str) -> ColumnEdge:
    return *_column(upstream), *_column(downstream)


def _column(urn: str) -> tuple[Identifier, str]:
    dataset, comma, column = urn.removeprefix("urn:li:schemaField:(")[:-1].partition("),")
    return named(dataset + comma[:1]), column


def _take_proposals(proposals: list[dict[str, Any]], parts: Parts) -> None:
    for proposal in proposals:
        urn, aspect = proposal["entityUrn"], proposal["aspectName"]
        value: Any = decode(proposal["aspect"]["value"].encode())
        if aspect == "dataProcessInstanceRunEvent":
            _note_state(urn.removeprefix(_RUN_PREFIX), value, parts)
        elif aspect == "dataProcessInstanceRelationships":
            job = parts.get(value["parentTemplate"])
            job.job, job.run = named(value["parentTemplate"]), urn.removeprefix(_RUN_PREFIX)
            parts.put(job, value["parentTemplate"])
        elif aspect in ("dataJobInfo", "dataJobInputOutput", "upstreamLineage"):
            part = parts.get(urn)
            setattr(part, "dataset" if aspect == "upstreamLineage" else "job", named(urn))
            if aspect != "dataJobInfo":
                (_add if proposal["changeType"] == "PATCH" else _replace)(part, value)
            parts.put(part, urn)


def _replace(part: Part, aspect: dict[str, Any]) -> None:
    part.edges, part.columns = edges_in(aspect), columns_in(aspect)
    part.whole_sides = set(SIDES) if part.job else set()


def _add(part: Part, operations: list[dict[str, Any]]) -> None:
    """Runs that are not kept may have added edges in the same way."""
    part.whole_sides = set()
    for each in operations:
        _, field, *keys = (e.replace("~1", "/").replace("~0", "~") for e in each["path"].split("/"))
        if field == "fineGrainedLineages":
            part.columns.add(column_edge(keys[3], keys[1]))
        else:
            part.edges |= edges_in({field: [each["value"]]})


def _note_state(run_id: str, run_event: dict[str, Any], parts: Parts) -> None:
    """DataHub goes by the events' times."""
    if (time := run_event["timestampMillis"] / 1000) >= parts.get(RUN, run_id).time:
        parts.put(Part(state=state_of(run_event), time=time), RUN, run_id)


def _take_event(event: Event, target: DataHubTarget, parts: Parts) -> None:
    """The endpoint replaces all of a job's lineage with each event's."""
    in_endpoint = names_in_endpoint(event)

    def urn_of(identifier: Identifier) -> str:
        return dataset_urn(*in_endpoint(identifier), target.dataset_env)

    bare = names_in_endpoint({})
    for name in map(identifier_of, datasets(event)):
        if (path := dataset_urn(*bare(name), target.dataset_env)) != urn_of(name):
            parts.put(Part(notes={"table": urn_of(name)}), LINKED, path)
    namespace, own = identifier_of(event["job"])
    urn = job_urn(
        target.orchestrator or orchestrator_of(event), target.server_cluster or namespace, own
    )
    job = Part(job=named(urn), run=event["run"]["runId"].lower())
    job.edges = {(s, named(urn_of(identifier_of(e)))) for s in SIDES for e in event.get(s) or ()}
    job.columns = {
        column_edge(field_urn(urn_of(source), field), field_urn(urn_of(identifier_of(e)), column))
        for e in datasets(event)
        for column, source, field in column_sources(e)
    }
    # Any other event repeats its job's lineage, to which runs that are not kept may have added.
    if event["eventType"] == "COMPLETE" or not target.carry_datasets:
        job.whole_sides = set(SIDES)
    parts.put(job, urn)
    millis = int(epoch_seconds(event["eventTime"], 0.0) * 1000)
    if run_event := run_status(event["eventType"], millis):
        _note_state(job.run, run_event, parts)

"""Reads DataHub's aspects back, and removes edges and stale names by the softest means it has."""

from collections.abc import AsyncIterator, Callable, Iterator, Set
from typing import Any

from gateway.events.codec import decode
from gateway.events.graph import RUN, JobEdge, OldName, Part, Parts, ShownPart
from gateway.events.identifiers import Identifier
from gateway.targets.base import CannotRead
from gateway.targets.datahub import lifecycle
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.endpoint import PATH
from gateway.targets.datahub.expected_graph import (
    EDGE_FIELDS,
    LINKED,
    column_edge,
    columns_in,
    edges_in,
    named,
    state_of,
)
from gateway.targets.datahub.proposals import Proposal, add, batch, patch, remove
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.catalog_client import CatalogClient

_LAG_IN_TIMEOUTS = 3
_NO_INGESTION_RUN = "no-run-id-provided"
"""What DataHub notes for a write that names no run, as the gateway's do not and connectors' do."""
_BY_PEOPLE = ("editable", "glossaryTerms", "institutionalMemory", "domains", "deprecation")
_USES = ("Consumes", "Produces", "DownstreamOf")


class DataHubReader:
    def __init__(self, target: DataHubTarget, adapter: HttpAdapter, parts: Parts) -> None:
        self.lag_seconds = _LAG_IN_TIMEOUTS * target.timeout_seconds
        self._target, self._parts = target, parts
        self._client = CatalogClient(
            target, adapter, "/aspects" if target.api == "ingest" else PATH
        )

    async def begin(self) -> None:
        if "versions" not in (await self._client.ask("GET", "/config") or ()):
            raise CannotRead("the server at url does not tell its version as DataHub does")

    async def read(self, part: Part) -> ShownPart:
        name = "dataJobInputOutput" if part.job else "upstreamLineage"
        wanted = (name, "status", "dataJobInfo") if part.job else (name, "status")
        entity = await self._entity(_urn_of(part), *wanted)
        aspect = _value(entity, name)
        if _value(entity, "status").get("removed"):  # which is somebody's decision
            state = self._parts.get(RUN, part.run).state
            return ShownPart(edges=part.edges, columns=part.columns, state=state)
        if part.job and not (aspect or "dataJobInfo" in entity):
            return ShownPart(exists=False)
        edits = [*_edges_by_hand(aspect)]
        by_hand = set().union(*(edges_in({field: [edge]}) for field, edge in edits)) - part.edges
        paths = self._paths_of_tables(part)
        return ShownPart(
            edges={
                edge
                for side, name in edges_in(aspect) - by_hand
                for edge in {(side, e) for e in paths(name)} & part.edges or [(side, name)]
            },
            columns={
                (source, field, output, column)
                for upstream, field, downstream, column in columns_in(aspect)
                for source in paths(upstream)
                for output in paths(downstream)
            },
            state=await self._state(part.run) if part.run else None,
            edits=edits,
            stored=aspect,
        )

    async def set_edges(
        self, part: Part, shown: ShownPart, edges: Set[JobEdge], before: ShownPart
    ) -> None:
        """Only edges that it had `before` are added: the gateway's own come with events."""
        unwanted = shown.edges - edges
        operations = [remove((EDGE_FIELDS[side], urn)) for side, (_, urn) in sorted(unwanted)]
        operations += _removing_columns(shown.stored, {name for _, name in unwanted}, part)
        others = edges - part.edges - shown.edges
        lost = [each for each in before.edits if each[1] not in shown.stored.get(each[0], ())] + [
            [field, edge]
            for side, field in EDGE_FIELDS.items()
            for edge in before.stored.get(field, ())
            if (side, named(edge["destinationUrn"])) in others
        ]
        operations += [add((at, it.get("destinationUrn") or it["dataset"]), it) for at, it in lost]
        if operations:
            aspect = "dataJobInputOutput" if part.job else "upstreamLineage"
            await self._write(patch(_urn_of(part), aspect, operations))

    async def leftovers(
        self, names: list[OldName], is_ours: Callable[[Identifier], bool]
    ) -> AsyncIterator[tuple[OldName, str]]:
        for old in names:
            entity = await self._entity(old.name[1])
            aspects = {name: each for name, each in entity.items() if name != "urn"}
            # A key aspect is made up for any URN that is asked for.
            is_there = any(not name.endswith("Key") for name in aspects)
            if is_there and not _value(entity, "status").get("removed"):
                yield old, await self._why_kept(old, aspects, is_ours)

    async def remove(self, old: OldName, is_ours: Callable[[Identifier], bool]) -> None:
        await self._write(lifecycle.status(old.name[1], exists=False))

    async def close(self) -> None:
        await self._client.close()

    def _paths_of_tables(self, part: Part) -> Callable[[Identifier], set[Identifier]]:
        """Until it restarts, the endpoint takes a path for the table that was once linked to it."""
        paths: dict[Identifier, set[Identifier]] = {}
        for name in {edge[1] for edge in part.edges} | {edge[0] for edge in part.columns}:
            if table := self._parts.get(LINKED, name[1]).notes.get("table"):
                paths.setdefault(named(table), set()).add(name)
        return lambda name: {name, *paths.get(name, ())}

    async def _entity(self, urn: str, *aspects: str) -> dict[str, Any]:
        """With no aspects named, it has all, and who wrote each."""
        route = f"/openapi/v3/entity/{urn.split(':')[2]}/batchGet"
        wanted = [{"urn": urn, **{name: {} for name in aspects}}]
        with_writers = str(not aspects).lower()
        found = await self._client.ask("POST", route, wanted, systemMetadata=with_writers)
        if type(found) is not list:
            raise CannotRead(f"{route} is not answered as by DataHub 0.14 or later")
        return found[0] if found else {}

    async def _state(self, run_id: str) -> str | None:
        wanted = {
            "urn": f"urn:li:dataProcessInstance:{run_id}",
            "entity": "dataProcessInstance",
            "aspect": "dataProcessInstanceRunEvent",
            "limit": 1,
        }
        found = await self._client.ask(
            "POST", "/aspects", wanted, action="getTimeseriesAspectValues"
        )
        values = found["value"]["values"]
        return state_of(decode(values[0]["aspect"]["value"].encode())) if values else None

    async def _why_kept(
        self, old: OldName, aspects: dict[str, Any], is_ours: Callable[[Identifier], bool]
    ) -> str:
        writers = [each.get("systemMetadata") or {} for each in aspects.values()]
        if any(each.get("runId", _NO_INGESTION_RUN) != _NO_INGESTION_RUN for each in writers):
            return "a connector has written to it"
        lineage = _value(aspects, "dataJobInputOutput" if old.is_job else "upstreamLineage")
        if any(name.startswith(_BY_PEOPLE) for name in aspects) or any(_edges_by_hand(lineage)):
            return "someone has edited it"
        if old.is_job:
            return await self._why_job_is_kept(old)
        if self._target.dataset_urns == "connectors" and not all(writers):
            return "it may be a connector's"
        async for user in self._related(old.name[1], _USES):
            if not (user.startswith("urn:li:dataProcessInstance:") or is_ours(named(user))):
                return f"{user} still uses it"
        return ""

    async def _why_job_is_kept(self, old: OldName) -> str:
        """Each run sets the time at which its job's aspects were last observed."""
        job = await self._entity(old.name[1])
        written = (job.get("dataJobInputOutput") or {}).get("systemMetadata") or {}
        is_used = old.since and written.get("lastObserved", 0) / 1000 > old.since + self.lag_seconds
        return "another writer sends runs of it" if is_used else ""

    async def _related(self, urn: str, kinds: tuple[str, ...]) -> AsyncIterator[str]:
        start, query = 0, {"urn": urn, "direction": "INCOMING", "relationshipTypes": kinds}
        while True:
            page = await self._client.ask("GET", "/openapi/relationships/v1/", start=start, **query)
            if not (entities := page.get("entities")):
                return
            for each in entities:
                yield each["urn"]
            start += len(entities)

    async def _write(self, proposal: Proposal) -> None:
        await self._client.ask("POST", "/aspects", batch([proposal]), action="ingestProposalBatch")


def _urn_of(part: Part) -> str:
    name = part.job or part.dataset
    assert name
    return name[1]


def _value(entity: dict[str, Any], aspect: str) -> dict[str, Any]:
    return (entity.get(aspect) or {}).get("value") or {}


def _edges_by_hand(aspect: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the field and the edge of each that was drawn on DataHub's page."""
    for field in (*EDGE_FIELDS.values(), "inputDatajobEdges", "upstreams"):
        for edge in aspect.get(field, ()):
            if (edge.get("properties") or {}).get("source") == "UI":
                yield [field, edge]


def _removing_columns(aspect: dict[str, Any], gone: set[Identifier], part: Part) -> list[Any]:
    return [
        remove(("fineGrainedLineages", how, downstream, entry.get("query", "NONE"), upstream))
        for entry in aspect.get("fineGrainedLineages", ())
        for how in [entry.get("transformOperation", "NONE")]
        for downstream in entry.get("downstreams", ())
        for upstream in entry.get("upstreams", ())
        if (edge := column_edge(upstream, downstream)) not in part.columns
        and not gone.isdisjoint((edge[0], edge[2]))
    ]

"""Reads Marquez back through the routes that its web page uses, and hides what is stale."""

from collections.abc import AsyncIterator, Callable, Iterable, Set
from itertools import count
from typing import Any

from gateway.events.facets import own_facet
from gateway.events.graph import RUN, ColumnEdge, JobEdge, OldName, Part, Parts, ShownPart
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import SIDES, Dataset, epoch_seconds
from gateway.targets.base import CannotRead, PartUnreadable
from gateway.targets.conform.mending import EVENT_SCHEMA
from gateway.targets.http.adapter import HttpAdapter, HttpTarget
from gateway.targets.http.catalog_client import CatalogClient, segment

_JOBS_PER_PAGE = 100


class MarquezReader:
    lag_seconds = 0.0

    def __init__(self, target: HttpTarget, adapter: HttpAdapter, parts: Parts) -> None:
        self._client = CatalogClient(target, adapter, "/lineage")
        self._parts = parts
        self._known_otherwise: set[Identifier] = set()
        """Datasets that Marquez shows for a name that is current, because of a symlink."""

    async def begin(self) -> None:
        if "namespaces" not in (await self._client.ask("GET", "/namespaces", limit=1) or ()):
            raise CannotRead("the server at url does not list namespaces as Marquez does")

    async def read(self, part: Part) -> ShownPart:
        if part.dataset:
            return ShownPart(columns=await self._columns(part, part.dataset))
        assert part.job
        if (job := await self._client.ask("GET", _route("jobs", part.job))) is None:
            return ShownPart(exists=False)
        # The job's own route lists its latest run's datasets, which the graph may not draw.
        drawn = (await self._jobs_around("job", part.job)).get(part.job, set())
        same = await self._same_datasets({e[1] for e in drawn}, {e[1] for e in part.edges})
        shown = ShownPart(
            edges={
                edge
                for side, name in drawn
                for edge in {(side, it) for it in same[name]} & part.edges or [(side, name)]
            }
        )
        if part.run:
            expected, latest = self._parts.get(RUN, part.run), job["latestRun"]
            run = latest
            if not latest or latest["id"] != part.run:
                run = await self._client.ask("GET", f"/jobs/runs/{segment(part.run)}")
                shown.has_other_writer = self._is_foreign(latest, expected.time)
            shown.state = run and run["state"]
            shown.is_behind = shown.state != expected.state and not shown.has_other_writer
        return shown

    async def set_edges(
        self, part: Part, shown: ShownPart, edges: Set[JobEdge], before: ShownPart
    ) -> None:
        """A JobEvent replaces the edges on each side that it has, and touches no run."""
        if part.dataset or not part.job or edges == shown.edges:
            return
        event = {
            "eventTime": part.notes["time"],
            "producer": part.notes["producer"],
            "schemaURL": EVENT_SCHEMA + "JobEvent",
            "job": {"namespace": part.job[0], "name": part.job[1], "facets": part.notes["facets"]},
            **{side: [] for side in SIDES},
        }
        for side, name in sorted(edges):
            if dataset := await self._as_it_stands(name):
                event[side].append(dataset)
        await self._client.ask("POST", "/lineage", event)

    async def leftovers(
        self, names: list[OldName], is_ours: Callable[[Identifier], bool]
    ) -> AsyncIterator[tuple[OldName, str]]:
        users: dict[Identifier, Identifier] | None = None
        for old in names:
            if old.is_job:
                if job := await self._client.ask("GET", _route("jobs", old.name)):
                    is_used = self._is_foreign(job["latestRun"], old.since or 0)
                    yield old, "another writer sends runs of it" if is_used else ""
                continue
            dataset = await self._dataset(old.name)
            if not dataset or old.name in self._known_otherwise:
                continue
            if old.new and _identity(await self._dataset(old.new)) == _identity(dataset):
                continue
            try:
                drawn = await self._jobs_around("dataset", old.name)
            except PartUnreadable:
                continue  # it is only another dataset's symlink, which cannot be removed
            if users is None:
                users = await self._other_users({each.name for each in names}, is_ours)
            others = [job for job in drawn if old.name in {e[1] for e in drawn[job]}]
            if user := users.get(old.name) or next((e for e in others if not is_ours(e)), None):
                yield old, f"job {user[1]} in {user[0]} still uses it"
            elif any(each["tags"] for each in (dataset, *dataset["fields"])):
                yield old, "someone has tagged it"
            else:
                yield old, ""

    async def remove(self, old: OldName, is_ours: Callable[[Identifier], bool]) -> None:
        """That only hides it, and its next event would bring it back."""
        await self._client.ask("DELETE", _route("jobs" if old.is_job else "datasets", old.name))

    async def close(self) -> None:
        await self._client.close()

    def _is_foreign(self, run: dict[str, Any] | None, since: float) -> bool:
        if not run or self._parts.get(RUN, run["id"]).time:
            return False
        return epoch_seconds(run["updatedAt"], 0.0) >= since

    async def _dataset(self, name: Identifier) -> dict[str, Any] | None:
        dataset: dict[str, Any] | None = await self._client.ask("GET", _route("datasets", name))
        return dataset

    async def _jobs_around(self, kind: str, name: Identifier) -> dict[Identifier, set[JobEdge]]:
        node, depth = ":".join((kind, *name)), int(kind == "dataset")
        answer = await self._client.ask("GET", "/lineage", nodeId=node, depth=depth)
        jobs = (each["data"] for each in (answer or {}).get("graph", ()) if each["type"] == "JOB")
        return {
            identifier_of(job): {(side, identifier_of(it)) for side in SIDES for it in job[side]}
            for job in jobs
        }

    async def _same_datasets(
        self, shown: Set[Identifier], wanted: Set[Identifier]
    ) -> dict[Identifier, set[Identifier]]:
        """Marquez shows a dataset by its first name. Return the wanted names of each shown one."""
        same = {name: {name} for name in shown}
        by_identity: dict[object, set[Identifier]] = {}
        for name in wanted - shown if shown else ():
            if identity := _identity(await self._dataset(name)):
                by_identity.setdefault(identity, set()).add(name)
        for name in shown if by_identity else ():
            if others := by_identity.get(_identity(await self._dataset(name))):
                same[name] |= others
                self._known_otherwise.add(name)
        return same

    async def _columns(self, part: Part, output: Identifier) -> set[ColumnEdge]:
        """The dataset's route is the quicker one, and the graph's the surer."""
        dataset = await self._dataset(output)
        edges = _edges_into(output, (dataset or {}).get("columnLineage") or (), "name")
        if dataset is None or part.columns <= edges:
            return edges
        node = ":".join(("dataset", *output))
        answer = await self._client.ask("GET", "/column-lineage", nodeId=node, depth=1)
        nodes = [each["data"] for each in (answer or {}).get("graph", ()) if each["data"]]
        edges |= _edges_into(output, nodes, "field")
        same = await self._same_datasets({e[0] for e in edges}, {e[0] for e in part.columns})
        return {(source, *edge[1:]) for edge in edges for source in same[edge[0]]}

    async def _as_it_stands(self, name: Identifier) -> Dataset | None:
        """An event that names a dataset sets its description, and whether it is dropped."""
        if (stored := await self._dataset(name)) is None:
            return None
        facets = {}
        if stored["description"]:
            facets["documentation"] = own_facet("DatasetFacet", description=stored["description"])
        if stored["deleted"]:
            facets["lifecycleStateChange"] = own_facet("DatasetFacet", lifecycleStateChange="DROP")
        return {"namespace": name[0], "name": name[1], "facets": facets}

    async def _other_users(
        self, names: Set[Identifier], is_ours: Callable[[Identifier], bool]
    ) -> dict[Identifier, Identifier]:
        """A dataset's graph begins at its last writer, and is empty once that has moved on."""
        users = {}
        for offset in count(0, _JOBS_PER_PAGE):
            page = await self._client.ask("GET", "/jobs", limit=_JOBS_PER_PAGE, offset=offset)
            for job in page["jobs"]:
                if not is_ours(identifier_of(job)):
                    used = names & {identifier_of(it) for side in SIDES for it in job[side]}
                    users.update(dict.fromkeys(used, identifier_of(job)))
            if len(page["jobs"]) < _JOBS_PER_PAGE:
                break
        return users


def _route(kind: str, name: Identifier) -> str:
    return f"/namespaces/{segment(name[0])}/{kind}/{segment(name[1])}"


def _identity(dataset: dict[str, Any] | None) -> tuple[str, ...] | None:
    """No answer has a dataset's id, but these are the same under all of its names."""
    keys = "physicalName", "createdAt", "currentVersion"
    return tuple(dataset.get(key) or "" for key in keys) if dataset else None


def _edges_into(output: Identifier, columns: Iterable[Any], key: str) -> set[ColumnEdge]:
    return {
        ((source["namespace"], source["dataset"]), source["field"], output, column[key])
        for column in columns
        for source in column["inputFields"]
    }

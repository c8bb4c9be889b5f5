"""What OpenMetadata should have, and reading it back. It has edges between tables, and no runs.

The server chooses each dataset's table and does not say which, so any whose name ends right counts.
Tables may be a connector's, and are never removed.
"""

import re
from collections.abc import AsyncIterator, Callable, Set
from typing import Any

from gateway.events.codec import decode
from gateway.events.graph import JobEdge, OldName, Part, Parts, ShownPart
from gateway.events.identifiers import Identifier, column_sources, identifier_of
from gateway.targets.base import CannotRead
from gateway.targets.http.adapter import HttpAdapter, HttpTarget
from gateway.targets.http.catalog_client import CatalogClient, segment
from gateway.targets.openmetadata.tables import is_table, table_of

_TABLES_PER_PAGE = 200
_PART_OF_NAME = re.compile(r'"([^"]*)"|([^.]+)')
_JOB_IN_DESCRIPTION = re.compile(r"Lineage from OpenLineage event for job: (.*) \(run: ", re.S)

_Edge = dict[str, Any]


def expect(body: bytes, parts: Parts) -> None:
    """No event removes an edge, but each replaces the columns of those that it has."""
    event = decode(body)
    job = identifier_of(event["job"])
    inputs = {identifier_of(each): table_of(each) for each in event["inputs"] if is_table(each)}
    for output in filter(is_table, event["outputs"] if inputs else ()):
        part = parts.get(job, table := table_of(output))
        part.job, part.dataset = job, table
        part.edges |= {("inputs", each) for each in inputs.values()}
        part.columns = {each for each in part.columns if each[0] not in inputs.values()} | {
            (inputs[source], field.lower(), table, column.lower())
            for column, source, field in column_sources(output)
            if source in inputs
        }
        parts.put(part, job, table)


class OpenMetadataReader:
    lag_seconds = 0.0

    def __init__(self, target: HttpTarget, adapter: HttpAdapter, parts: Parts) -> None:
        self._client = CatalogClient(target, adapter, "/openlineage/lineage")
        self._parts = parts

    async def begin(self) -> None:
        """List the tables, since the search that could find one by its ending lags."""
        after: dict[str, str] = {}
        while True:
            page = await self._client.ask("GET", "/tables", limit=_TABLES_PER_PAGE, **after)
            if "paging" not in (page or ()):
                raise CannotRead("the server at url does not list tables as OpenMetadata does")
            for name in (each["fullyQualifiedName"] for each in page["data"]):
                alike = self._parts.get("tables", _ending(name))
                alike.notes[name] = None
                self._parts.put(alike, "tables", _ending(name))
            if not page["paging"].get("after"):
                return
            after = {"after": page["paging"]["after"]}

    async def read(self, part: Part) -> ShownPart:
        assert part.job
        assert part.dataset
        shown = ShownPart()
        async for source, edge in self._edges(part.dataset, "upstream"):
            if ("inputs", source) not in part.edges:
                continue
            shown.edges.add(("inputs", source))
            details = edge.get("lineageDetails") or {}
            if details.get("source") != "OpenLineage":
                shown.edits.append(edge)
            if _writer(edge) != "/".join(part.job):  # the columns are those of its last writer
                shown.columns |= {each for each in part.columns if each[0] == source}
            for column in details.get("columnsLineage") or ():
                own = _column(column["toColumn"])
                sources = map(_column, column["fromColumns"])
                shown.columns |= {(source, each, part.dataset, own) for each in sources}
        names = part.dataset, *sorted(part.side("inputs"))
        if absent := [e[1] for e in names if not self._parts.get("tables", e).notes]:
            shown.why = f"OpenMetadata shows the gateway no table {' or '.join(absent[:3])}"
        return shown

    async def set_edges(
        self, part: Part, shown: ShownPart, edges: Set[JobEdge], before: ShownPart
    ) -> None:
        """An event overwrites what people and connectors have said of an edge. Put that back."""
        for edge in (each for each in before.edits if each not in shown.edits):
            ends = {key: {"id": edge[key], "type": "table"} for key in ("fromEntity", "toEntity")}
            await self._client.ask("PUT", "/lineage", {"edge": edge | ends})

    async def leftovers(
        self, names: list[OldName], is_ours: Callable[[Identifier], bool]
    ) -> AsyncIterator[tuple[OldName, str]]:
        for old in names:
            if not old.is_job and await self._own_edges(old.name, is_ours):
                yield old, ""

    async def remove(self, old: OldName, is_ours: Callable[[Identifier], bool]) -> None:
        for edge in await self._own_edges(old.name, is_ours):
            route = f"/lineage/table/{edge['fromEntity']}/table/{edge['toEntity']}"
            await self._client.ask("DELETE", route)

    async def close(self) -> None:
        await self._client.close()

    async def _own_edges(
        self, table: Identifier, is_ours: Callable[[Identifier], bool]
    ) -> list[_Edge]:
        def is_by_us(writer: str) -> bool:
            slashes = (found.start() for found in re.finditer("/", writer))
            return any(is_ours((writer[:at], writer[at + 1 :])) for at in slashes)

        edges = [edge async for _, edge in self._edges(table, "upstream", "downstream")]
        return [each for each in edges if is_by_us(_writer(each))]

    async def _edges(
        self, table: Identifier, *directions: str
    ) -> AsyncIterator[tuple[Identifier, _Edge]]:
        """Yield each edge between tables, after the name of the one that it comes from."""
        depths = {f"{each}Depth": int(each in directions) for each in ("upstream", "downstream")}
        for name in self._parts.get("tables", table).notes:
            found = await self._client.ask("GET", f"/lineage/table/name/{segment(name)}", **depths)
            nodes = (found["entity"], *found.get("nodes", ())) if found else ()
            tables = {e["id"]: e["fullyQualifiedName"] for e in nodes if e["type"] == "table"}
            for edge in (e for it in directions for e in (found or {}).get(f"{it}Edges", ())):
                if edge["fromEntity"] in tables and edge["toEntity"] in tables:
                    yield _ending(tables[edge["fromEntity"]]), edge


def _parts_of(name: str) -> list[str]:
    return [(quoted or plain).lower() for quoted, plain in _PART_OF_NAME.findall(name)]


def _ending(table: str) -> Identifier:
    return "", ".".join(_parts_of(table)[-2:])


def _column(name: str) -> str:
    """A table's name has four parts, and a nested column's has more than one."""
    return ".".join(_parts_of(name)[4:])


def _writer(edge: _Edge) -> str:
    """Return the namespace and name of the job whose event made it, with a slash between."""
    details = edge.get("lineageDetails") or {}
    found = _JOB_IN_DESCRIPTION.match(details.get("description") or "")
    return found[1] if found and details.get("source") == "OpenLineage" else ""

"""What feeds a table and what depends on it, by the runs of the current graph."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from msgspec import Struct

from gateway.buffer.admin import CurrentRun, Inspector, NotFound
from gateway.datasets.index_keeper import IndexKeeper
from gateway.datasets.model import Dependency, Direction, Named, Place, dataset_id
from gateway.datasets.tables import TableStore, Use
from gateway.events.codec import decode
from gateway.events.edges import column_edges, declared_edges
from gateway.events.graph import ColumnEdge
from gateway.events.identifiers import Identifier
from gateway.workers import LARGE_EVENT_BYTES, LoopTurns

_FOOTPRINTS_PER_PAGE = 200


class _Edge(Struct, frozen=True):
    """Without columns, it joins whole tables. A job may also only read, or only write."""

    source: Use | None
    output: Use | None
    source_column: str = ""
    column: str = ""


class DependencyWalk:
    def __init__(
        self, inspector: Inspector, keeper: IndexKeeper, tables: TableStore, direction: Direction
    ) -> None:
        self._inspector, self._keeper, self._tables = inspector, keeper, tables
        self._is_down = direction == "downstream"

    async def from_table(
        self, start: Use, column: str | None, depth: int | None, most: int | None = None
    ) -> AsyncIterator[list[Dependency]]:
        """Yield the steps from each table in turn, the nearest tables first.

        Only the tables of the first `most` steps are followed further.
        """
        first = place_of(start, column or "")
        due, seen, steps = deque([(start.table_id, first, 1)]), {_key(start, column or "")}, 0
        while due and not (most and steps >= most):
            table, place, distance = due.popleft()
            found = await self._steps(table, place, distance)
            for step, far in found:
                steps += 1
                is_open = far and step.to and step.is_certain and distance != depth
                if far and step.to and is_open and (key := _key(far, step.to.column)) not in seen:
                    seen.add(key)
                    due.append((far.table_id, step.to, distance + 1))
            yield [step for step, _ in found]

    async def _steps(
        self, table: int, place: Place, distance: int
    ) -> list[tuple[Dependency, Use | None]]:
        side = "inputs" if self._is_down else "outputs"
        async with self._keeper.using(self._tables) as tables:
            own = sorted({e.footprint for e in tables.uses_of_tables([table]) if e.side == side})
        found: dict[tuple[Named | None, object], tuple[Dependency, Use | None]] = {}
        turns = LoopTurns()
        for start in range(0, len(own), _FOOTPRINTS_PER_PAGE):
            for run in await self._inspector.current_runs(
                own[start : start + _FOOTPRINTS_PER_PAGE]
            ):
                async with self._keeper.using(self._tables) as tables:
                    uses = tables.uses_in([*run.events])
                for far, column, is_certain in await self._follow(run, uses, table, place.column):
                    job, to = uses[0].job, place_of(far, column) if far else None
                    step = Dependency(distance, place, job, to, run.last_at, is_certain)
                    key = job, far and _key(far, column)
                    if key not in found or found[key][0].last_seen < run.last_at:
                        found[key] = step, far
                await turns.give_way_if_due()
        return sorted(found.values(), key=lambda each: (str(each[0].job), str(each[0].to)))

    async def _follow(
        self, run: CurrentRun, uses: list[Use], table: int, column: str
    ) -> list[tuple[Use | None, str, bool]]:
        """Return each table and column at the run's other end, with whether that is certain."""
        has_more = column or any(each.is_declared for each in uses)
        said, columns = await self._said_in(run, uses) if has_more else ([], [])
        wanted, ends = column.casefold(), []
        by_output: dict[int | None, list[_Edge]] = defaultdict(list)
        for edge in columns:
            by_output[_id(edge.output)].append(edge)
        for edge in _table_edges(uses, said):
            near, far = (edge.source, edge.output) if self._is_down else (edge.output, edge.source)
            if _id(near) != table:
                continue
            known = by_output[_id(edge.output)]
            if not (column and far and known):
                ends.append((far, "", not column))
                continue
            # A column that only filters or joins has no `column`, and shapes all of the output.
            for each in (each for each in known if _id(each.source) == _id(edge.source)):
                if self._is_down and each.source_column.casefold() == wanted:
                    ends.append((far, each.column, True))
                elif not self._is_down and each.column.casefold() in (wanted, ""):
                    ends.append((far, each.source_column, True))
        return ends

    async def _said_in(self, run: CurrentRun, uses: list[Use]) -> tuple[list[_Edge], list[_Edge]]:
        """Return the edges that `lineage` facets declare, and all that have a source's column."""
        named: dict[Identifier, Use] = {}
        for each in uses:
            if link := each.spelling.symlink:
                named.setdefault((link.namespace, link.name), each)
            named[each.spelling.namespace, each.spelling.name] = each

        def among_uses(edges: list[ColumnEdge]) -> list[_Edge]:
            known = (each for each in edges if each[0] in named and each[2] in named)
            return [_Edge(named[s], named[o], field, column) for s, field, o, column in known]

        declared, columns = [], []
        for position in run.events.values():
            with suppress(NotFound):  # it has just expired
                _, body = await self._inspector.event(str(position))
                is_large = len(body) > LARGE_EVENT_BYTES
                own = await asyncio.to_thread(_edges_in, body) if is_large else _edges_in(body)
                declared += among_uses(own[0])
                columns += among_uses([each for each in own[0] + own[1] if each[1]])
        return declared, columns


def _edges_in(body: bytes) -> tuple[list[ColumnEdge], list[ColumnEdge]]:
    event = decode(body or b"{}")
    return [*declared_edges(event)], [*column_edges(event)]


def _table_edges(uses: list[Use], declared: list[_Edge]) -> Iterator[_Edge]:
    """Each input feeds each output, unless a `lineage` facet says which feed that one."""
    inputs, outputs = (
        {each.table_id: each for each in uses if each.side == side}
        for side in ("inputs", "outputs")
    )
    yield from declared
    others = outputs.keys() - {_id(each.output) for each in declared}
    for output in (each for key, each in outputs.items() if key in others):
        yield from [_Edge(each, output) for each in inputs.values()] or [_Edge(None, output)]
    if not others:
        unused = inputs.keys() - {_id(each.source) for each in declared}
        yield from (_Edge(each, None) for key, each in inputs.items() if key in unused)


def _id(use: Use | None) -> int | None:
    return use.table_id if use else None


def _key(use: Use, column: str) -> tuple[int, str]:
    return use.table_id, column.casefold()


def place_of(use: Use, column: str) -> Place:
    key = dataset_id(use.spelling.namespace, use.spelling.name, use.table_id)
    return Place(use.table.namespace, use.table.name, use.table.urn, column, key)

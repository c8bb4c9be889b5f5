"""Answers questions about datasets, for a running gateway and for a stopped one's buffer."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.buffer.admin import (
    Conflict,
    EventQuery,
    FootprintFilter,
    Inspector,
    NotFound,
    StoredEvent,
)
from gateway.datasets.conflicts import conflicts_among, each_once, likeness_keys
from gateway.datasets.dependencies import DependencyWalk, place_of
from gateway.datasets.index_keeper import IndexKeeper, in_turns
from gateway.datasets.listing import entry_of
from gateway.datasets.model import (
    DatasetPage,
    DatasetQuery,
    Dependency,
    DependencyQuery,
    Direction,
    EventSelector,
    NameConflict,
    Named,
    NameOwner,
    Place,
    SeenDataset,
    keys_in,
)
from gateway.datasets.owners import list_owners
from gateway.datasets.search import closeness, folded
from gateway.datasets.tables import TableStore, Use
from gateway.events.identifiers import derived_run_id
from gateway.transform.pipeline import Pipeline
from gateway.workers import LoopTurns

_PROGRESS_SECONDS = 0.2
_TABLES_PER_PAGE = 250
_NAMED_IN_ERROR = 5

_Conflicts = dict[int, dict[NameConflict, None]]
"""By table."""


class _OnlyJob(Struct):
    job: Named | None = None


class DatasetIndex:
    def __init__(
        self, inspector: Inspector, pipelines: Callable[[], Mapping[str, Pipeline]]
    ) -> None:
        """`pipelines` returns those in use, by target."""
        self.inspector = inspector
        self.pipelines = pipelines
        self.keeper = IndexKeeper(inspector, pipelines)

    async def datasets(self, query: DatasetQuery) -> AsyncIterator[DatasetPage]:
        """Yield empty pages that tell how far the reading is, and then the datasets."""
        self._chosen(query.target)
        updating = asyncio.create_task(self.keeper.update(sweep=True))
        try:
            while not (await asyncio.wait([updating], timeout=_PROGRESS_SECONDS))[0]:
                yield DatasetPage(events=self.keeper.events_read)
        finally:
            updating.cancel()
        self._chosen(query.target)  # a reload may have removed it meanwhile
        async with self.keeper.using(updating.result()) as tables:
            ranked = await asyncio.to_thread(
                tables.ranked, folded(query.search or ""), query.target
            )
            events, unreadable = await asyncio.to_thread(tables.event_counts)
            keys = await asyncio.to_thread(tables.shared_keys) if query.conflicts else []
            conflicts = await _conflicts(tables, keys, query.target)
        ranked = [
            (table, is_unresolved)
            for table, is_unresolved in ranked
            if (is_unresolved or not query.unresolved)
            and (table in conflicts or not query.conflicts)
        ]
        resolves = any(query.target in (None, each) for each in self.resolving())
        page = DatasetPage(
            total=len(ranked), events=events, unreadable=unreadable, resolves=resolves
        )
        if query.most_resolved is not None and not query.conflicts:
            del ranked[sum(is_unresolved for _, is_unresolved in ranked) + query.most_resolved :]
        chosen = [table for table, _ in ranked[: query.limit]]
        for start in range(0, len(chosen) or 1, _TABLES_PER_PAGE):
            some = chosen[start : start + _TABLES_PER_PAGE]
            async with self.keeper.using(tables):
                uses = _by_table(tables.uses_of_tables(some))
            entries = [_entry(uses[each], query.target, conflicts) for each in some if each in uses]
            yield replace(page, datasets=entries)
            await asyncio.sleep(0)

    async def dataset(self, key: str) -> SeenDataset:
        """Take an entry's `id`. Raises `NotFound`."""
        tables, uses = await self._table(key)
        keys = {it for each in uses for it in likeness_keys(each.spelling)}
        async with self.keeper.using(tables):
            return _entry(uses, None, await _conflicts(tables, keys, None))

    async def around(
        self, key: str, depth: int, most: int
    ) -> tuple[Place, dict[Direction, list[Dependency]]]:
        """Return the table, and the steps from it each way."""
        tables, [start, *_] = await self._table(key)
        found = {}
        for direction in get_args(Direction):
            walk = DependencyWalk(self.inspector, self.keeper, tables, direction)
            pages = walk.from_table(start, None, depth, most)
            found[direction] = [each async for page in pages for each in page]
        return place_of(start, ""), found

    async def dependencies(self, query: DependencyQuery) -> AsyncIterator[list[Dependency]]:
        """Walk from each table that has the name, or from the only one that has it in its name."""
        tables, close, uses = await self._closest(query.name)
        found = [own[0] for own in _by_table(uses).values()]
        if not found:
            raise NotFound(f"no retained event has a dataset named {query.name!r}")
        if close == 1 and len(found) > 1:
            names = sorted(str(each.table) for each in found)[:_NAMED_IN_ERROR]
            raise Conflict(
                f"{len(found):,} tables have {query.name!r} in their name, such as "
                f"{', '.join(names)}; give a whole name"
            )
        walk = DependencyWalk(self.inspector, self.keeper, tables, query.direction)
        for each in sorted(found, key=lambda each: str(each.table)):
            async for page in walk.from_table(each, query.column, query.depth):
                yield page

    def owners(self, query: DatasetQuery) -> AsyncIterator[list[NameOwner]]:
        return list_owners(self._chosen(query.target), query.search)

    async def search(
        self, query: EventQuery, selector: EventSelector, limit: int
    ) -> list[StoredEvent]:
        """Return the newest matches, newest first."""
        footprints = None
        if selector.table:
            footprints = frozenset(e.footprint for e in (await self._table(selector.table))[1])
        elif selector.dataset:
            footprints = frozenset(e.footprint for e in (await self._closest(selector.dataset))[2])
        if selector.replaced_run_id is not None:
            among = FootprintFilter(
                run_ids=await self._run_ids(selector.replaced_run_id, footprints)
            )
        elif footprints is not None:
            among = FootprintFilter(footprints=footprints)
        else:
            return await self.inspector.search(query, limit)
        return (
            []
            if among == FootprintFilter()
            else await self.inspector.search_among(query, among, limit)
        )

    async def count_unresolved(self) -> dict[str, int]:
        """By target, for those that are `resolving`."""
        if not self.resolving():
            return {}
        async with self.keeper.using(await self.keeper.update(sweep=True)) as tables:
            return {
                e: await asyncio.to_thread(tables.count_unresolved, e) for e in self.resolving()
            }

    def resolving(self) -> list[str]:
        """Name the targets at which a dataset can be unresolved."""
        return [name for name, each in self.pipelines().items() if each.sent.wants_resolved]

    def _chosen(self, target: str | None) -> Mapping[str, Pipeline]:
        pipelines = self.pipelines()
        if target is not None and target not in pipelines:
            known = ", ".join(pipelines) or "none"
            raise NotFound(f"there is no target {target!r}; the targets are: {known}")
        return pipelines if target is None else {target: pipelines[target]}

    async def _table(self, key: str) -> tuple[TableStore, list[Use]]:
        """Only the table's own footprints are read anew, however many others there are."""
        async with self.keeper.using(await self.keeper.update()) as tables:
            if (table := tables.table_of(*keys_in(key))) is not None:
                own = {each.footprint for each in tables.uses_of_tables([table])}
                await self.keeper.refresh(tables, [*own])
                if uses := tables.uses_of_tables([table]):
                    return tables, uses
        raise NotFound("no retained event has that dataset")

    async def _closest(self, text: str) -> tuple[TableStore, int, list[Use]]:
        """Return the uses whose names are nearest to the text, after their `closeness`."""
        best, found = 1, list[Use]()
        async with self.keeper.using(await self.keeper.update(sweep=True)) as tables:
            near = await asyncio.to_thread(tables.tables_with, folded(text))
            for start in range(0, len(near), _TABLES_PER_PAGE):
                for use in tables.uses_of_tables(near[start : start + _TABLES_PER_PAGE]):
                    if (close := closeness(use.spelling, text)) > best:
                        best, found = close, []
                    if close == best:
                        found.append(use)
                await asyncio.sleep(0)
        return tables, best, found

    async def _run_ids(self, as_sent: str, footprints: frozenset[int] | None) -> frozenset[str]:
        """An id's replacement depends on the job, so each job's is tried."""
        ids: dict[Named, str] = {}
        async for each in in_turns(self.inspector):
            if each.content and (footprints is None or each.id in footprints):
                job = msgspec.json.decode(each.content, type=_OnlyJob).job
                if job and job not in ids:
                    ids[job] = derived_run_id(job.namespace, job.name, as_sent)
        return frozenset(ids.values())


def _by_table(uses: list[Use]) -> dict[int, list[Use]]:
    found = defaultdict(list)
    for each in uses:
        found[each.table_id].append(each)
    return found


def _entry(uses: list[Use], target: str | None, conflicts: _Conflicts) -> SeenDataset:
    entry = entry_of(uses, target)
    entry.conflicts = each_once(conflicts.get(uses[0].table_id, ()))
    return entry


async def _conflicts(tables: TableStore, keys: Iterable[int], target: str | None) -> _Conflicts:
    found: _Conflicts = defaultdict(dict)
    turns = LoopTurns()
    for key in keys:
        members = tables.alike(key)
        for conflict, involved in conflicts_among(key, members) if len(members) > 1 else ():
            if target is None or target in conflict.targets:
                shown = replace(conflict, targets=(target,)) if target else conflict
                for table in involved:
                    found[table][shown] = None
        await turns.give_way_if_due()
    return found

"""Answers questions about datasets, for a running gateway and for a stopped one's buffer."""

from collections.abc import AsyncIterator, Callable, Mapping
from time import monotonic

import msgspec
from msgspec import Struct

from gateway.buffer.admin import EventQuery, FootprintFilter, Inspector, NotFound, StoredEvent
from gateway.datasets.listing import Listing
from gateway.datasets.model import DatasetPage, DatasetQuery, EventSelector, Named, NameOwner
from gateway.datasets.naming import Appearance, FootprintNamer, in_turns
from gateway.datasets.owners import list_owners
from gateway.datasets.selecting import folded, longest_word, spellings
from gateway.events.identifiers import derived_run_id
from gateway.transform.pipeline import Pipeline

_PROGRESS_SECONDS = 0.2
_MOST_COUNTED = 100_000


class _OnlyJob(Struct):
    job: Named | None = None


class DatasetIndex:
    def __init__(
        self, inspector: Inspector, pipelines: Callable[[], Mapping[str, Pipeline]]
    ) -> None:
        """`pipelines` returns those in use, by target."""
        self.inspector = inspector
        self.pipelines = pipelines
        self._last_namer = FootprintNamer({})

    async def datasets(self, query: DatasetQuery) -> AsyncIterator[DatasetPage]:
        """Yield empty pages that tell how far the reading is, and then the datasets."""
        namer = self.namer()
        self._chosen(query.target)
        listing = Listing([*namer.pipelines], query)
        page = DatasetPage(resolves=any(query.target in (None, e) for e in self.resolving()))
        told_at = monotonic()
        async for footprint, named in namer.read(self.inspector):
            page.events += footprint.events
            if named:
                listing.add(footprint, named)
            else:
                page.unreadable += footprint.events
            if monotonic() > told_at + _PROGRESS_SECONDS:
                yield DatasetPage(events=page.events)
                told_at = monotonic()
        page.complete = listing.complete
        async for datasets, total in listing.pages():
            yield msgspec.structs.replace(page, datasets=datasets, total=total)

    def owners(self, query: DatasetQuery) -> AsyncIterator[list[NameOwner]]:
        return list_owners(self._chosen(query.target), query.search)

    async def search(
        self, query: EventQuery, selector: EventSelector, limit: int
    ) -> list[StoredEvent]:
        """Return the newest matches, newest first."""
        footprints = await self._footprints_with(selector) if selector.dataset else None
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
        namer = self.namer()
        found: dict[str, set[int]] = {name: set() for name in self.resolving()}
        if found:
            async for _, named in namer.read(self.inspector):
                for appearance in named.appearances if named else ():
                    for target, at in zip(namer.pipelines, appearance.targets, strict=True):
                        if at.fix and len(found[target]) < _MOST_COUNTED:
                            found[target].add(hash(appearance.dataset))
        return {target: len(datasets) for target, datasets in found.items()}

    def resolving(self) -> list[str]:
        """Name the targets at which a dataset can be unresolved."""
        return [name for name, each in self.pipelines().items() if each.sent.wants_resolved]

    def namer(self) -> FootprintNamer:
        if (pipelines := self.pipelines()) != self._last_namer.pipelines:
            self._last_namer = FootprintNamer(pipelines)
        return self._last_namer

    def _chosen(self, target: str | None) -> Mapping[str, Pipeline]:
        pipelines = self.pipelines()
        if target is not None and target not in pipelines:
            known = ", ".join(pipelines) or "none"
            raise NotFound(f"there is no target {target!r}; the targets are: {known}")
        return pipelines if target is None else {target: pipelines[target]}

    async def _footprints_with(self, selector: EventSelector) -> frozenset[int]:
        text = selector.dataset or ""
        wanted, word = folded(text), longest_word(text)

        def closeness(appearance: Appearance) -> int:
            dataset = appearance.dataset
            if selector.dataset_namespace is not None:
                return dataset == Named(selector.dataset_namespace, text)
            if not appearance.has_word(word):
                return 0
            names = [*spellings(dataset, appearance.targets)]
            if text in names:
                return 3
            names = [*map(folded, names)]
            return 2 if wanted in names else any(wanted in name for name in names)

        best, found = 1, set[int]()
        async for footprint, named in self.namer().read(self.inspector):
            close = max(map(closeness, named.appearances if named else ()), default=0)
            if close > best:
                best, found = close, set()
            if close == best:
                found.add(footprint.id)
        return frozenset(found)

    async def _run_ids(self, as_sent: str, footprints: frozenset[int] | None) -> frozenset[str]:
        """An id's replacement depends on the job, so each job's is tried."""
        ids: dict[Named, str] = {}
        async for each in in_turns(self.inspector):
            if each.content and (footprints is None or each.id in footprints):
                job = msgspec.json.decode(each.content, type=_OnlyJob).job
                if job and job not in ids:
                    ids[job] = derived_run_id(job.namespace, job.name, as_sent)
        return frozenset(ids.values())

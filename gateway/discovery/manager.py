"""Runs one discovery for each Gravitino that the config asks, and keeps the rewriters current."""

import asyncio
from collections.abc import Callable

from msgspec import Struct, structs

from gateway.config.root import Config
from gateway.config.sections.base import tls_blocks
from gateway.config.sections.rewrite import Discover, Rewrite
from gateway.discovery.index_file import Index, IndexStore
from gateway.discovery.refresh import Discovery
from gateway.discovery.summary import IndexSummary
from gateway.transform.rewrite.known import NOTHING_KNOWN, Known
from gateway.transform.rewrite.rewriter import Rewriter


class RewriteInUse(Struct):
    """What all targets with an equal `rewrite` have in common."""

    discovery: Discovery | None
    rewriter: Rewriter
    holding: bool
    """Follows the discovery's only once the rewriter has what it read."""


class Rewrites(Struct):
    discoveries: list[Discovery] = []
    in_use: list[RewriteInUse] = []

    def summaries(self) -> list[IndexSummary]:
        return [discovery.summary() for discovery in self.discoveries]

    def of(self, rewrite: Rewrite | None) -> RewriteInUse | None:
        return next((each for each in self.in_use if each.rewriter.settings == rewrite), None)


def plan_rewrites(
    config: Config, store: IndexStore | None, running: Rewrites | None = None
) -> Rewrites:
    """Return what the config needs, with what is running where that still fits. Can take long."""
    running, planned = running or Rewrites(), Rewrites()
    for rewrite in map(config.rewrite_for, config.targets):
        if rewrite is None or planned.of(rewrite):
            continue
        discovery = None
        if rewrite.discover and rewrite.use_gravitino_identifier:
            others = planned.discoveries + running.discoveries
            discovery = _discovery(rewrite.metalake, rewrite.discover, others, store)
            if discovery not in planned.discoveries:
                planned.discoveries.append(discovery)
        holding, known = _state_of(discovery)
        planned.in_use.append(
            running.of(rewrite) or RewriteInUse(discovery, Rewriter(rewrite, known), holding)
        )
    return planned


class DiscoveryManager:
    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a rewriter has been replaced, or a hold has ended."""
        self.rewrites = Rewrites()
        self._on_change = on_change
        self._tasks: dict[Discovery, asyncio.Task[None]] = {}
        self._building = asyncio.Lock()

    def adopt(self, planned: Rewrites) -> None:
        """Call `catch_up` next, since a refresh may have ended after the plan was made."""
        self.rewrites = planned
        # Each refresh reads the certificates afresh, so starting over puts new ones to use at once.
        undisturbed = {each for each in planned.discoveries if not tls_blocks(each.settings)}
        for discovery in self._tasks.keys() - undisturbed:
            self._tasks.pop(discovery).cancel()
        for discovery in set(planned.discoveries) - self._tasks.keys():
            self._tasks[discovery] = asyncio.create_task(discovery.run(self.catch_up))

    async def close(self) -> None:
        tasks, self._tasks = list(self._tasks.values()), {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def catch_up(self) -> None:
        async with self._building:
            for each in self.rewrites.in_use:
                holding, known = _state_of(each.discovery)
                if known is not each.rewriter.known:
                    each.rewriter = await asyncio.to_thread(Rewriter, each.rewriter.settings, known)
                each.holding = holding
                self._on_change()


def _state_of(discovery: Discovery | None) -> tuple[bool, Known]:
    return (discovery.holding, discovery.index.known) if discovery else (False, NOTHING_KNOWN)


def _discovery(
    metalake: str, settings: Discover, others: list[Discovery], store: IndexStore | None
) -> Discovery:
    """A reload that only changes how a server is asked keeps what it has answered."""
    start: Index | None = None
    for other in others:
        if (other.metalake, other.settings.url) != (metalake, settings.url):
            continue
        if other.settings == settings:
            return other
        if other.settings.table_locations == settings.table_locations:
            start = other.index
        elif start is None and store is None:
            start = structs.replace(other.index, read_at=None)
    return Discovery(metalake, settings, store, start)

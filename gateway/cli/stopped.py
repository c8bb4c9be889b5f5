"""A buffer that is read directly, since no gateway answers for it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path

import click
from msgspec.structs import replace

from gateway.admin.status import Status, summarize_buffer
from gateway.admin.waiting import first_wait, with_waits
from gateway.buffer.admin import EventQuery, Inspector, StoredEvent
from gateway.buffer.factory import open_inspector
from gateway.buffer.protocol import CannotOpen, Unavailable
from gateway.cli import output
from gateway.cli.errors import Failure
from gateway.cli.settings import load_config, pipelines_of, stored_rewrites
from gateway.cli.text import one_line
from gateway.config.root import Config
from gateway.datasets.changes import knowledge_in, outcomes_in_use
from gateway.datasets.index import DatasetIndex
from gateway.datasets.model import (
    DatasetPage,
    DatasetQuery,
    EventSelector,
    FootprintOutcomes,
    Knowledge,
    NameOwner,
)
from gateway.datasets.without_outputs import jobs_without_outputs
from gateway.discovery.manager import Rewrites
from gateway.discovery.summary import IndexSummary
from gateway.events.relations import Ordering
from gateway.transform.pipeline import Pipeline


class StoppedBuffer:
    """Reads as an `AdminClient` does."""

    def __init__(
        self, inspector: Inspector, config: Config, is_whole: bool, names_from: Path | None
    ) -> None:
        """Unless the config `is_whole`, it only says where the buffer is, and the one at
        `names_from` is loaded if names are asked for."""
        self._buffer = config.buffer
        self._names_from = names_from
        self._inspector = inspector
        self._config = config if is_whole else None
        self.event = inspector.event
        self.dead_letters = inspector.dead_letters
        self.export = inspector.export
        self.export_all = inspector.export_all
        self._index = DatasetIndex(inspector, lambda: self._pipelines)
        self.dependencies = self._index.dependencies

    @cached_property
    def _naming_config(self) -> Config | None:
        if self._config is None and self._names_from:
            # What was discovered and learned lies beside the buffer that is being read.
            return load_config(self._names_from).config.model_copy(update={"buffer": self._buffer})
        return self._config

    @cached_property
    def _rewrites(self) -> Rewrites:
        return stored_rewrites(self._naming_config) if self._naming_config else Rewrites()

    @cached_property
    def _pipelines(self) -> dict[str, Pipeline]:
        config = self._naming_config
        return pipelines_of(config, (), rewrites=self._rewrites) if config else {}

    def _require_targets(self) -> None:
        if self._config is None and self._names_from is None:
            raise click.UsageError("the names that targets get depend on the config; add --config")

    async def search(
        self, query: EventQuery, limit: int, selector: EventSelector
    ) -> list[StoredEvent]:
        events = await self._index.search(query, selector, limit)
        return await with_waits(events, self._inspector, self._ordering)

    def datasets(self, query: DatasetQuery) -> AsyncIterator[DatasetPage]:
        if query.unresolved or query.target:
            self._require_targets()
        return self._index.datasets(query)

    def outcomes(self) -> AsyncIterator[list[FootprintOutcomes]]:
        return outcomes_in_use(self._index)

    async def indexes(self) -> list[IndexSummary]:
        return [replace(each, holding=False) for each in self._rewrites.summaries()]

    def owners(self, query: DatasetQuery) -> AsyncIterator[list[NameOwner]]:
        self._require_targets()
        return self._index.owners(query)

    def knowledge(self) -> AsyncIterator[Knowledge]:
        self._require_targets()
        return knowledge_in(self._pipelines)

    def _ordering(self, target: str) -> Ordering | None:
        if self._config is None or target not in self._config.targets:
            return None
        return self._pipelines[target].order

    async def status(self) -> Status:
        status = summarize_buffer(await self._inspector.status(), self._config)
        with suppress(Exception):  # a damaged file must give a status, whatever its rows hold
            found = await jobs_without_outputs(self._inspector)
            status = replace(status, jobs_without_outputs=found)
        if self._config is None:
            return replace(status, buffer=replace(status.buffer, max_bytes=None))
        targets = dict(status.targets)
        for name, target in targets.items():
            if target.pending > 1 and (ordering := self._ordering(name)):
                targets[name] = replace(
                    target, waiting=await first_wait(self._inspector, name, ordering)
                )
        return replace(status, targets=targets, discovery=await self.indexes())


@asynccontextmanager
async def open_stopped(
    config: Config, *, is_whole: bool, names_from: Path | None = None
) -> AsyncIterator[StoppedBuffer]:
    buffer = config.buffer
    place = buffer.path if buffer.type == "sqlite" else buffer.place
    output.note(f"Reading the buffer in {place} directly.")
    try:
        inspector = await open_inspector(config)
        try:
            if buffer.type == "postgres":
                _tell_what_is_missing(summarize_buffer(await inspector.status(), config))
            yield StoppedBuffer(inspector, config, is_whole, names_from)
        finally:
            await inspector.close()
    except (CannotOpen, Unavailable) as error:
        raise Failure(one_line(str(error))) from error


def _tell_what_is_missing(status: Status) -> None:
    if leader := next((each.name for each in status.replicas if each.delivers), None):
        output.note(
            f"The replica {leader} delivers. To see targets' errors and the receivers too, "
            "give any replica's admin port as --url."
        )
    else:
        output.note(
            "No replica delivers. Until one does, only `status` and `export` cover the events "
            "that were accepted since the last one did."
        )

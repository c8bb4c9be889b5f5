"""Keeps what events have taught in its file."""

import asyncio
from math import inf
from time import monotonic

import structlog
from tenacity import AsyncRetrying, retry_if_result, wait_exponential

from gateway.locations.file import LearnedFile
from gateway.locations.memory import Memory
from gateway.locations.rows import Facts, RowKey

# A store that is slow or broken must not keep producers waiting, or cost them their events.
_PATIENCE_SECONDS = 2
_MOST_UNSAVED = 200_000
_WARN_EVERY_SECONDS = 600

log = structlog.get_logger()


class Learner:
    def __init__(self, memory: Memory | None = None, *, is_copy: bool = False) -> None:
        """Of a copy, whoever calls `take_changes` stores the original."""
        self.memory = memory or Memory()
        self.problem: str | None = None
        """Why the latest facts are in memory only."""
        self.forgotten = 0
        """How many facts and rows have given way to the limits."""
        self.losses = 0
        """Rises whenever something that was put may no longer be there."""
        self._changes: dict[RowKey, bytes | None] | None = {} if is_copy else None
        self._saving: asyncio.Task[None] | None = None
        self._batches_begun = self._batches_saved = 0
        self._saved_version = -1
        self._progress = asyncio.Condition()
        self._warned_at: dict[str, float] = {}

    @property
    def is_saved(self) -> bool:
        return not self.memory.unsaved

    def put(self, facts: Facts) -> None:
        if self.problem and self._changes is None and len(self.memory.unsaved) >= _MOST_UNSAVED:
            self.losses += 1
            self.note_limit(f"{_MOST_UNSAVED:,} rows wait to be stored, so no more are learned")
            return
        subject, scope, body = self.memory.put(facts)
        if self._changes is not None:
            self._changes[subject, scope] = body

    def note_limit(self, limit: str, forgotten: int = 1, **details: str) -> None:
        self.forgotten += forgotten
        if monotonic() > self._warned_at.get(limit, -inf) + _WARN_EVERY_SECONDS:
            self._warned_at[limit] = monotonic()
            log.warning("learned names have reached a limit", limit=limit, **details)

    def note_problem(self, error: Exception) -> None:
        if self.problem != (problem := str(error) or type(error).__name__):
            log.warning("learned names cannot be stored", problem=problem)
        self.problem = problem

    def take_changes(self) -> dict[RowKey, bytes | None]:
        """Return the rows to store, with None for one to delete."""
        changes, self._changes = self._changes, {}
        return changes or {}

    def begin_saving(self) -> None:
        if self._saving is None and (file := self.memory.file):
            self._saving = asyncio.create_task(self._save_all(file))

    async def save(self) -> None:
        """Return once the facts are durable, or that has proved slow. It is then tried on."""
        # Not for facts that come after this call: in a stream of them it would never end.
        wanted = self._batches_begun + (self._saved_version != self.memory.version)
        self.begin_saving()
        if self._saving and not self.problem:
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS), self._progress:
                    await self._progress.wait_for(
                        lambda: self._batches_saved >= wanted or self.problem or not self._saving
                    )
            except TimeoutError:
                self.problem = self.problem or "the store is slow"

    async def close(self) -> None:
        if saving := self._saving:
            await asyncio.wait([saving], timeout=0 if self.problem else _PATIENCE_SECONDS)
            saving.cancel()
        if self._saving is None and self.memory.file:  # or a thread may still be writing
            self.memory.file.close()

    async def _save_all(self, file: LearnedFile) -> None:
        until_saved = AsyncRetrying(
            retry=retry_if_result(lambda saved: not saved), wait=wait_exponential(0.1, max=30)
        )
        await until_saved(self._try_to_save, file)
        while self.memory.unsaved:
            await until_saved(self._try_to_save, file)
        self._saving = None
        await self._announce()

    async def _announce(self) -> None:
        async with self._progress:
            self._progress.notify_all()

    async def _try_to_save(self, file: LearnedFile) -> bool:
        memory = self.memory
        batch, self._saved_version = memory.unsaved_rows(), memory.version
        self._batches_begun += 1
        was_damaged = file.is_damaged
        try:
            forgotten = await asyncio.to_thread(file.save, batch)
        except Exception as error:
            self.note_problem(error)
        else:
            memory.note_saved(batch, has_lost_some=bool(forgotten or was_damaged))
            self.losses += bool(forgotten or was_damaged)
            self.problem, self._batches_saved = None, self._batches_begun
            if forgotten:
                limit = f"{file.most_rows:,} paths and names; those not heard of for longest go"
                self.note_limit(limit, len(forgotten))
            if self._changes is not None:
                self._changes |= {key: None for key in forgotten if not memory.is_unsaved(key)}
        await self._announce()
        return self._batches_saved == self._batches_begun

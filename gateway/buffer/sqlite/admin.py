"""What operators can change in a running gateway's buffer."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from gateway.buffer.admin import (
    BufferStatus,
    Conflict,
    DeadLetterQuery,
    EventQuery,
    Replayed,
    StoredEvent,
)
from gateway.buffer.footprints import FootprintFilter
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.buffer.protocol import Unavailable
from gateway.buffer.sqlite import gaps, progress, queries, rewinding
from gateway.buffer.sqlite.database import Corrupt
from gateway.buffer.sqlite.heads import read_heads
from gateway.buffer.sqlite.inspector import SqliteInspector
from gateway.buffer.sqlite.queue import SqliteQueue
from gateway.buffer.sqlite.store import Store
from gateway.buffer.sqlite.thread import DatabaseThread

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_LETTERS_PER_STEP = 500


class SqliteAdmin(SqliteInspector):
    def __init__(self, thread: DatabaseThread, store: Store) -> None:
        super().__init__(thread, store.space.settings)
        self._store = store
        self._replaying = asyncio.Lock()

    async def status(self) -> BufferStatus:
        try:
            return await self._status()
        except Corrupt:
            return await self._status()  # of the file that takes its place

    async def _status(self) -> BufferStatus:
        store = self._store
        try:
            await store.wait_for_repair()
            await store.try_to_flush()
            # Not on the inspector's thread, where a scrape could wait behind a long search.
            max_bytes, problem = store.space.settings.max_bytes, store.damage or store.problem
            return await store.reader.call(queries.status, max_bytes, problem)
        except Unavailable as error:
            if not store.damage or (isinstance(error, Corrupt) and not store.connected.is_set()):
                raise
            return BufferStatus(type="sqlite", targets={}, problem=store.damage)

    async def search(self, query: EventQuery, limit: int) -> list[StoredEvent]:
        await self._store.try_to_flush()
        return await super().search(query, limit)

    async def search_among(
        self, query: EventQuery, among: FootprintFilter, limit: int
    ) -> list[StoredEvent]:
        await self._store.try_to_flush()
        return await super().search_among(query, among, limit)

    async def replay(
        self, target: str, query: EventQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        await self._queue(target)
        matches = await self._ask(queries.first_matches, query)
        return await self._rewind(
            [(target, *match) for match in matches], force, dry_run, with_purged=True
        )

    async def replay_dead_letters(
        self, query: DeadLetterQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        await self._store.try_to_flush()
        await self._ask(queries.require_letters, query.ids)
        matches = await self._ask(queries.first_letters, query)
        if not query.ids and not query.target:
            matches = [match for match in matches if match[0] in self._store.queues]
        return await self._rewind(matches, force, dry_run, with_purged=False)

    async def purge_dead_letters(self, query: DeadLetterQuery) -> int:
        await self._store.try_to_flush()
        await self._ask(queries.require_letters, query.ids)
        purged, after = 0, None
        while letters := await self.dead_letters(query, _LETTERS_PER_STEP, after):
            purged += await self._store.writer.call(progress.purge, [int(x.id) for x in letters])
            after = letters[-1].id
        return purged

    async def set_paused(self, target: str, paused: bool) -> None:
        queue = await self._queue(target)
        await self._store.writer.call(progress.set_paused, queue.target, paused)
        queue.set_paused(paused)

    async def forget_target(self, target: str) -> int:
        row, removed = await self._ask(queries.target_row, target)
        if not removed:
            raise Conflict(f"target {target!r} is still in the config; remove it there first")
        forgotten = 0
        while some := await self._store.writer.call(progress.forget_some, row):
            forgotten += some
        return forgotten

    async def _call(
        self, query: Callable[[sqlite3.Connection, *_Arguments], _Result], *args: *_Arguments
    ) -> _Result:
        """Never raises `Corrupt`, since a file that is in use cannot be read page by page."""
        for _ in range(2):
            await self._store.connected.wait()
            with suppress(Corrupt):
                return await self._thread.call(query, *args)
        raise Unavailable(self._store.damage)

    async def _queue(self, target: str) -> SqliteQueue:
        if target not in self._store.queues:
            await self._ask(queries.target_row, target)
            raise Conflict(f"target {target!r} is no longer in the config; put it back first")
        return self._store.queues[target]

    async def _rewind(
        self,
        matches: list[tuple[str, str, int, int]],
        force: bool,
        dry_run: bool,
        *,
        with_purged: bool,
    ) -> Replayed:
        """`matches` holds the target, job, first event and count of each group of chosen events."""
        chosen: dict[str, dict[str, int]] = defaultdict(dict)
        for target, job, first, _ in matches:
            chosen[target][job] = first
        queued, jobs = 0, set[str]()
        # With several targets it is tried first, so that a refusal rarely comes halfway.
        if dry_run or len(chosen) > 1:
            for target, firsts in chosen.items():
                queue = await self._queue(target)
                jobs.update(plan := await self._plan(queue, firsts, force))
                queued += await self._ask(rewinding.count, queue.target, plan, with_purged)
        if not dry_run:
            # An operator who hangs up must not leave a queue halted or a stored plan unattended.
            queued, jobs = await asyncio.shield(self._carry_out(chosen, with_purged, force))
        count = sum(count for *_, count in matches)
        return Replayed(chosen=count, queued=queued, jobs=len(jobs), dry_run=dry_run)

    async def _plan(
        self, queue: SqliteQueue, chosen: dict[str, int], force: bool
    ) -> dict[str, int]:
        plan = ReplayPlan(chosen, queue.name, queue.ordering, queue.remembered)
        async for head in read_heads(self._thread, plan.start - 1):
            plan.add(head)
        if not force:
            await self._ask(gaps.refuse_gaps, plan.firsts)
            deleted = await self._ask(gaps.deleted_heads)
            if jobs := sorted({head.job for head in deleted if plan.would_take(head)}):
                raise gaps.needs_force(jobs)
        return plan.firsts

    async def _carry_out(
        self, chosen: dict[str, dict[str, int]], with_purged: bool, force: bool
    ) -> tuple[int, set[str]]:
        store, queued, jobs = self._store, 0, set[str]()
        async with self._replaying:
            for target, firsts in chosen.items():
                # Halted first: an event delivered after the plan is made would be missing from it.
                queue = await self._halt(target)
                try:
                    jobs.update(plan := await self._plan(queue, firsts, force))
                    queue.withdraw_jobs(plan)
                    await store.flush()
                    await store.writer.call(
                        rewinding.store_plan, queue.target, plan, with_purged, force
                    )
                finally:
                    rewind = store.finish_rewind(queue)
                queued += await rewind
        return queued, jobs

    async def _halt(self, target: str) -> SqliteQueue:
        while True:
            async with self._store.backlog_lock:
                queue = await self._queue(target)
                if (earlier := self._store.rewinds.get(queue.target)) is None:
                    queue.begin_rewind()
                    return queue
            await earlier

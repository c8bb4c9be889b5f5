"""What operators can change in a running gateway's buffer."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from gateway.buffer.admin import BufferStatus, Conflict, DeadLetterQuery, EventQuery, Replayed
from gateway.buffer.engine import outcomes, queries, replays, targets
from gateway.buffer.engine.database import Arguments, Database, DatabaseThread, Result
from gateway.buffer.engine.inspector import EngineInspector
from gateway.buffer.engine.open_buffer import OpenBuffer
from gateway.buffer.engine.queue import TargetQueue, read_heads
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.buffer.protocol import Unavailable
from gateway.config.sections.buffer import DatabaseSettings

_LETTERS_PER_STEP = 500


class EngineAdmin(EngineInspector):
    def __init__(self, thread: DatabaseThread[Database], settings: DatabaseSettings) -> None:
        super().__init__(thread, settings)
        self.open_buffer: OpenBuffer | None = None
        """Set while this process delivers. Without it, only `status` answers."""
        self._replaying = asyncio.Lock()

    @property
    def _store(self) -> OpenBuffer:
        if self.open_buffer is None:
            raise Unavailable("this replica does not deliver now; try again")
        return self.open_buffer

    async def status(self) -> BufferStatus:
        if (store := self.open_buffer) is None:
            return await super().status()
        await store.try_to_flush()
        # Not on the inspector's thread, where a scrape could wait behind a long search.
        return replace(await self._status_from(store.reader), problem=store.problem)

    async def replay(
        self, target: str, query: EventQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        await self._queue(self._store, target)
        matches = await self._ask(queries.first_matches, query)
        return await self._rewind(
            [(target, *match) for match in matches], force, dry_run, with_purged=True
        )

    async def replay_dead_letters(
        self, query: DeadLetterQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        await self._ask(queries.require_letters, query.ids)
        matches = await self._ask(queries.first_letters, query)
        if not query.ids and not query.target:
            matches = [match for match in matches if match[0] in self._store.queues]
        return await self._rewind(matches, force, dry_run, with_purged=False)

    async def purge_dead_letters(self, query: DeadLetterQuery) -> int:
        await self._ask(queries.require_letters, query.ids)
        purged, after = 0, None
        while letters := await self.dead_letters(query, _LETTERS_PER_STEP, after):
            purged += await self._store.writer.call(outcomes.purge, [int(x.id) for x in letters])
            after = letters[-1].id
        return purged

    async def set_paused(self, target: str, paused: bool) -> None:
        queue = await self._queue(self._store, target)
        await self._store.writer.call(targets.set_paused, queue.target, paused)
        queue.set_paused(paused)

    async def forget_target(self, target: str) -> int:
        row, removed = await self._ask(targets.target_row, target)
        if not removed:
            raise Conflict(f"target {target!r} is still in the config; remove it there first")
        forgotten = 0
        while some := await self._store.writer.call(outcomes.forget_some, row):
            forgotten += some
        return forgotten

    async def _ask(
        self, query: Callable[[Database, *Arguments], Result], *args: *Arguments
    ) -> Result:
        await self._store.catch_up()
        return await super()._ask(query, *args)

    async def _queue(self, store: OpenBuffer, target: str) -> TargetQueue:
        if target not in store.queues:
            await store.reader.call(targets.target_row, target)
            raise Conflict(f"target {target!r} is no longer in the config; put it back first")
        return store.queues[target]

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
                queue = await self._queue(self._store, target)
                jobs.update(plan := await self._plan(queue, firsts, force))
                queued += await self._ask(replays.count, queue.target, plan, with_purged)
        if not dry_run:
            # An operator who hangs up must not leave a queue halted or a stored plan unattended.
            queued, jobs = await asyncio.shield(self._carry_out(chosen, with_purged, force))
        count = sum(count for *_, count in matches)
        return Replayed(chosen=count, queued=queued, jobs=len(jobs), dry_run=dry_run)

    async def _plan(
        self, queue: TargetQueue, chosen: dict[str, int], force: bool
    ) -> dict[str, int]:
        plan = ReplayPlan(chosen, queue.name, queue.ordering, queue.remembered)
        heads = read_heads(self, plan.start - 1, states=queue.states_to_order_by)
        async with aclosing(heads):
            async for head in heads:
                plan.add(head)
        if not force:
            await self._ask(replays.refuse_gaps, plan.firsts)
            deleted = await self._ask(replays.deleted_heads)
            if jobs := sorted({head.job for head in deleted if plan.would_take(head)}):
                raise replays.needs_force(jobs)
        return plan.firsts

    async def _carry_out(
        self, chosen: dict[str, dict[str, int]], with_purged: bool, force: bool
    ) -> tuple[int, set[str]]:
        store, queued, jobs = self._store, 0, set[str]()
        async with self._replaying:
            for target, firsts in chosen.items():
                # Halted first: an event delivered after the plan is made would be missing from it.
                queue = await self._halt(store, target)
                try:
                    jobs.update(plan := await self._plan(queue, firsts, force))
                    queue.withdraw_jobs(plan)
                    await store.flush()
                    await store.writer.call(
                        replays.store_plan, queue.target, plan, with_purged, force
                    )
                finally:
                    rewind = store.finish_rewind(queue)
                queued += await rewind
        return queued, jobs

    async def _halt(self, store: OpenBuffer, target: str) -> TargetQueue:
        while True:
            async with store.backlog_lock:
                queue = await self._queue(store, target)
                if (earlier := store.rewinds.get(queue.target)) is None:
                    queue.begin_rewind()
                    return queue
            await earlier

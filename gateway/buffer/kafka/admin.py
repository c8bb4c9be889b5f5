"""Operators' changes. Each is a write to the state topic, which every replica follows."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Protocol

from aiokafka import errors

from gateway.buffer.admin import (
    BufferStatus,
    Conflict,
    DeadLetterQuery,
    EventQuery,
    NeedsForce,
    NotFound,
    Replayed,
)
from gateway.buffer.kafka import scanning
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.inspector import KafkaInspector
from gateway.buffer.kafka.long_checkpoints import list_keys
from gateway.buffer.kafka.producer import Producer
from gateway.buffer.kafka.progress import PartitionProgress
from gateway.buffer.kafka.queue import KafkaQueue
from gateway.buffer.kafka.records import Fact, Letter, Pause, Purged
from gateway.buffer.kafka.replay_planning import PartitionPlan
from gateway.buffer.kafka.run_state_store import delete_states
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.kafka.target_view import TargetView

_FLUSH_SECONDS = 1


class BrokerStatus(Protocol):
    outage: str | None
    """Why the brokers cannot be asked anything."""

    @property
    def problem(self) -> str | None: ...


class KafkaAdmin(KafkaInspector):
    def __init__(
        self,
        cluster: Cluster,
        state: StateTopic,
        producer: Producer,
        queues: Mapping[str, KafkaQueue],
        leaving: Mapping[str, asyncio.Task[None]],
        brokers: BrokerStatus,
    ) -> None:
        super().__init__(cluster, state, queues)
        self._producer = producer
        self._queues = queues
        self._leaving = leaving
        self._brokers = brokers

    async def status(self) -> BufferStatus:
        # In a known outage, asking the brokers would only make each scrape wait.
        unread = None if self._brokers.outage else (await super().status()).problem
        problems = [self._brokers.problem, unread, *(q.problem for q in self._queues.values())]
        return self._last_status(next(filter(None, problems), None))

    async def close(self) -> None:
        """The connections are the buffer's."""

    async def replay(
        self, target: str, query: EventQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        """`force` is never needed: a retained event's successors are retained too."""
        with self._as_unavailable():
            await self._catch_up()
            progress = await self._progress_for_replay(target)
            plans = []
            where = await scanning.spans(self._cluster, self._state.partitions, query)
            for number, span in where.items():
                plans.append(plan := self._plan(target, number, progress[number], span))
                await plan.add_matches(self._cluster, query)
            return await self._carry_out(plans, sum(each.chosen for each in plans), dry_run)

    async def replay_dead_letters(
        self, query: DeadLetterQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        with self._as_unavailable():
            letters = await self._chosen_letters(query)
            if not query.ids and not query.target:
                letters = [each for each in letters if not self._is_removed(each.target)]
            where = await scanning.spans(self._cluster, self._state.partitions, EventQuery())
            expired = [e for e in letters if e.event.offset < where[e.event.partition].start]
            if expired and not force:
                raise NeedsForce(
                    f"later events of job {expired[0].summary.job!r}, or related to it, may no "
                    "longer be retained, so the target could end with an older state than it has "
                    "now; use --force to replay all the same"
                )
            grouped: dict[str, dict[int, list[Letter]]] = defaultdict(lambda: defaultdict(list))
            for letter in letters:
                grouped[letter.target][letter.event.partition].append(letter)
            plans = []
            for target, by_partition in grouped.items():
                progress = await self._progress_for_replay(target)
                for number, some in by_partition.items():
                    plans.append(self._plan(target, number, progress[number], where[number]))
                    await plans[-1].add_letters(self._cluster, some)
            return await self._carry_out(plans, len(letters), dry_run)

    async def purge_dead_letters(self, query: DeadLetterQuery) -> int:
        with self._as_unavailable():
            letters = await self._chosen_letters(query)
            now = time.time()
            await self._state.put(
                *(Purged(target=x.target, event=x.event, at=now) for x in letters)
            )
            await self._state.delete(letters, [letter.body_key for letter in letters])
        return len(letters)

    async def set_paused(self, target: str, paused: bool) -> None:
        with self._as_unavailable():
            await self._catch_up()
            self._target(target)
            pause = Pause(target=target)
            await (self._state.put(pause) if paused else self._state.delete([pause]))

    async def forget_target(self, target: str) -> int:
        in_use = f"target {target!r} is in use: remove it from every replica's config first"
        with self._as_unavailable():
            await self._catch_up()
            known = self._target(target)
            if target in self._queues:
                raise Conflict(in_use)
            if leaving := self._leaving.get(target):
                await asyncio.wait([leaving])
            backlog = (await self._overview.backlogs())[0][target]
            try:
                await self._cluster.delete_group(self._access.group(target))
            except errors.NonEmptyGroup as error:
                raise Conflict(in_use) from error
            await delete_states(self._cluster, self._producer, target)
            letters, rewinds = list(known.letters.values()), list(known.rewinds.values())
            body_keys = [letter.body_key for letter in letters]
            body_keys += [letter.body_key for rewind in rewinds for letter in rewind.expired]
            body_keys += list_keys(target, self._state.partitions)
            # The registration goes last, so that after a failure the command can be run again.
            facts: list[Fact | None] = [
                *letters,
                *rewinds,
                *known.purged.values(),
                Pause(target=target),
                known.saved_commits,
            ]
            await self._state.delete(filter(None, [*facts, known.registration]), body_keys)
            self._backlogs.pop(target, None)
        return backlog.pending + backlog.dead_letters

    async def _catch_up(self) -> None:
        await asyncio.gather(*(queue.flush(_FLUSH_SECONDS) for queue in self._queues.values()))
        await super()._catch_up()

    async def _chosen_letters(self, query: DeadLetterQuery) -> list[Letter]:
        await self._catch_up()
        letters = self._letters(query)
        if query.ids and not self._letters(DeadLetterQuery(ids=query.ids)):
            raise NotFound(f"there is no dead letter {query.ids[0]!r}")
        return letters

    def _is_removed(self, target: str) -> bool:
        registration = self._target(target).registration
        return target not in self._queues and bool(registration and registration.removed_at)

    async def _progress_for_replay(self, target: str) -> list[PartitionProgress]:
        progress = await self._overview.progress_by_partition(target)
        if not progress or self._is_removed(target):
            raise Conflict(f"target {target!r} was removed: add it to the config again first")
        return progress

    def _plan(
        self, target: str, partition: int, progress: PartitionProgress, span: range
    ) -> PartitionPlan:
        # A replica that lacks the target plans by job, and the partition's owner adds the rest.
        view = self._queues[target].view if target in self._queues else TargetView(target)
        return PartitionPlan(view, self._state.targets[target], partition, progress, span)

    async def _carry_out(self, plans: list[PartitionPlan], chosen: int, dry_run: bool) -> Replayed:
        if not dry_run:
            # Listed before the rewinds are written, so that no letter made by them is among them.
            requeued = [letter for plan in plans for letter in plan.requeued_letters()]
            expired = [letter for plan in plans for letter in plan.expired]
            await self._state.delete(purged for plan in plans for purged in plan.purged)
            await self._state.put(*(rewind for plan in plans for rewind in plan.rewinds()))
            await self._state.delete([*requeued, *expired], [each.body_key for each in requeued])
        return Replayed(
            chosen=chosen,
            queued=sum(plan.queued for plan in plans),
            jobs=len({job for plan in plans for job in plan.firsts}),
            dry_run=dry_run,
        )

"""Learns from events as they are accepted, which is the one order that all targets share."""

import time
from collections.abc import Sequence

from gateway.buffer.protocol import Buffer, Receipt, Record, Unavailable
from gateway.config.root import Config
from gateway.locations.learner import Learner
from gateway.locations.recorder import ClaimChange
from gateway.locations.statements import Statement, TableAt, may_state_something, statements_in
from gateway.transform.rewrite.learned import Scope, scope_of
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied


class LearningAppender:
    """A claim is made and stored before its event is, so no later event can go out without it."""

    def __init__(self, buffer: Buffer, learner: Learner, worker: Worker) -> None:
        self._buffer = buffer
        self._learner = learner
        self._worker = worker
        self._is_wanted = False
        self._from_history: set[tuple[Scope, str]] = set()
        """The claimed paths of which only history has spoken, since this process began."""

    def configure(self, config: Config) -> None:
        if not config.targets:  # the events wait for a target, which may want their claims
            self._is_wanted = config.rewrite is None or config.rewrite.learns
            return
        rewrites = map(config.rewrite_for, config.targets)
        self._is_wanted = any(rewrite and rewrite.learns for rewrite in rewrites)

    async def append(self, records: Sequence[Record]) -> list[Receipt]:
        if not self._is_wanted:
            return await self._buffer.append(records)
        recorder, receipts = self._learner.recorder, list[Receipt]()
        for number, record in enumerate(records):
            if not may_state_something(record.footprint):
                continue
            if len(record.footprint) > LARGE_EVENT_BYTES:
                statements = await self._read_large(record.footprint)
            else:
                statements = statements_in(record.footprint)
            summary = record.summary
            if not (changes := self._changes(record, statements)):
                continue
            # A batch is accepted at one instant, but its earlier events mean the earlier table.
            if number > len(receipts) and any(
                each.path in recorder.claims.histories for each in changes
            ):
                await self._learner.save()
                receipts += await self._buffer.append(records[len(receipts) : number])
            recorder.apply(changes, summary.event_time, time.time())
        if not self._learner.is_saved:
            await self._learner.save()
        return receipts + await self._buffer.append(records[len(receipts) :])

    def _changes(self, record: Record, statements: tuple[Statement, ...]) -> list[ClaimChange]:
        """History may claim a path only while no live event has spoken of it.

        Times cannot settle that: a claim has the time of its first event, not of the latest.
        """
        recorder, own = self._learner.recorder, self._from_history
        scope = scope_of(record.job_namespaces)
        changes = recorder.changes(statements, record.summary, scope)
        if record.targets is None:
            if own:
                own.difference_update(each[:2] for each in changes)
                own.difference_update((scope, s.path) for s in statements if type(s) is TableAt)
            return changes
        if len(own) > 2 * recorder.count:
            own.intersection_update([each for each in own if recorder.is_claimed(*each)])
        changes = [
            each for each in changes if each[:2] in own or not recorder.is_claimed(*each[:2])
        ]
        own.update(each[:2] for each in changes)
        return changes

    async def _read_large(self, footprint: bytes) -> tuple[Statement, ...]:
        try:
            return await self._worker.run(statements_in, footprint)
        except (WorkerDied, OSError) as error:
            raise Unavailable(str(error)) from error

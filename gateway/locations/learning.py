"""Learns from events as they are accepted, which is the one order that all targets share."""

import time
from collections.abc import Sequence

from gateway.buffer.protocol import EventSink, Receipt, Record, Unavailable
from gateway.config.root import Config
from gateway.locations.learner import Learner
from gateway.locations.recorder import ClaimChange
from gateway.locations.statements import Statement, TableAt, may_state_something, statements_in
from gateway.transform.rewrite.learned import Scope, scope_of
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied


class Learning:
    """A claim is stored no later than its event, so no later event can go out without it."""

    def __init__(self, learner: Learner, worker: Worker, config: Config) -> None:
        self.learner = learner
        self._worker = worker
        self._from_history: set[tuple[Scope, str]] = set()
        """The claimed paths of which only history has spoken, since this object was made."""
        self.configure(config)

    def configure(self, config: Config) -> None:
        if not config.targets:  # the events wait for a target, which may want their claims
            self._is_wanted = config.rewrite is None or config.rewrite.learns
            return
        rewrites = map(config.rewrite_for, config.targets)
        self._is_wanted = any(rewrite and rewrite.learns for rewrite in rewrites)

    async def learn_from(
        self, arrivals: Sequence[tuple[object, Record, float]]
    ) -> dict[str, bytes | None]:
        """Take events that each have a time of their own, and return what to store with them."""
        for _, record, accepted_at in arrivals if self._is_wanted else ():
            if not may_state_something(record.footprint):
                continue
            try:
                statements = await self._statements(record.footprint)
            except Unavailable:  # it can no longer be refused, and must not wait for a process
                statements = statements_in(record.footprint)
            changes = self._changes(record, statements)
            self.learner.recorder.apply(changes, record.summary.event_time, accepted_at)
        return self.learner.take_unsaved()

    async def append(self, buffer: EventSink, records: Sequence[Record]) -> list[Receipt]:
        """Learn from the events, store that in the learner's file, and then append them."""
        if not self._is_wanted:
            return await buffer.append(records)
        learner, receipts = self.learner, list[Receipt]()
        for number, record in enumerate(records):
            if not may_state_something(record.footprint):
                continue
            if not (changes := self._changes(record, await self._statements(record.footprint))):
                continue
            # A batch is accepted at one instant, but its earlier events mean the earlier table.
            if number > len(receipts) and any(
                each.path in learner.recorder.claims.histories for each in changes
            ):
                await learner.save()
                receipts += await buffer.append(records[len(receipts) : number])
            learner.recorder.apply(changes, record.summary.event_time, time.time())
        if not learner.is_saved:
            await learner.save()
        return receipts + await buffer.append(records[len(receipts) :])

    def _changes(self, record: Record, statements: tuple[Statement, ...]) -> list[ClaimChange]:
        """History may claim a path only while no live event has spoken of it.

        Times cannot settle that: a claim has the time of its first event, not of the latest.
        """
        recorder, own = self.learner.recorder, self._from_history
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

    async def _statements(self, footprint: bytes) -> tuple[Statement, ...]:
        if len(footprint) <= LARGE_EVENT_BYTES:
            return statements_in(footprint)
        try:
            return await self._worker.run(statements_in, footprint)
        except (WorkerDied, OSError) as error:
            raise Unavailable(str(error)) from error

"""Learns from events as they are accepted, which is the one order that all targets share."""

import time
from collections.abc import Sequence
from math import inf, nextafter

import structlog

from gateway.buffer.admin import Inspector
from gateway.buffer.protocol import EventSink, Receipt, Record, Unavailable
from gateway.config.root import Config
from gateway.locations.file import MOST_ROWS
from gateway.locations.learner import Learner
from gateway.locations.recorder import ClaimChange, Recorder, week_of
from gateway.locations.rows import SEEDED, RowKey, seeding_mark
from gateway.locations.statements import Statements, TableAt, may_claim, statements_in
from gateway.transform.rewrite.learned import EVERYONE, scope_of
from gateway.workers import LARGE_EVENT_BYTES, LoopTurns, Worker, WorkerDied

_REMEMBERED_FOOTPRINTS = 200_000

log = structlog.get_logger()


class Learning:
    """A fact is stored no later than its event, so no later event can go out without it.

    Tables are noted whatever the config, since one that is added later applies to retained events.
    """

    def __init__(self, learner: Learner, worker: Worker, config: Config) -> None:
        self.learner = learner
        self._recorder = Recorder(learner)
        self._worker = worker
        self._sighted: dict[int, float] = {}
        """Footprints with their senders, and up to which claim their tables are known."""
        self._from_imports: set[int] = set()
        """The claimed paths of which only imports have spoken, since this object was made."""
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Claims are noted unless turned off, since a later rewrite also names the kept events."""
        own = (each.rewrite for each in config.targets.values())
        rewrites = [each for each in (config.rewrite, *own) if each]
        self._wants_claims = not rewrites or any(each.learns for each in rewrites)

    async def seed(self, buffer: Inspector) -> None:
        """Note the tables of the retained events, unless that has been done."""
        try:
            if self.learner.memory.facts(SEEDED, EVERYONE) != (done := seeding_mark(is_done=True)):
                await self._sight_retained(buffer)
                self.learner.put(done)
        except (Unavailable, OSError) as error:
            log.warning(
                "the retained events' names are learned at the next start", problem=str(error)
            )
        await self.learner.save()

    async def learn_from(
        self, arrivals: Sequence[tuple[object, Record, float]]
    ) -> dict[RowKey, bytes | None]:
        """Take events that each have a time of their own, and return what to store with them."""
        for _, record, accepted_at in arrivals:
            changes = await self._changes(record, accepted_at, may_refuse=False)
            self._apply(changes, record, accepted_at)
        if not self.learner.is_saved:
            self.learner.begin_saving()
        return self.learner.take_changes()

    async def append(self, buffer: EventSink, records: Sequence[Record]) -> list[Receipt]:
        """Learn from the events, store that in the learner's file, and then append them."""
        learner, receipts = self.learner, list[Receipt]()
        for number, record in enumerate(records):
            if not (changes := await self._changes(record, time.time(), may_refuse=True)):
                continue
            # A batch is accepted at one instant, but its earlier events mean the earlier table.
            if number > len(receipts) and any(learner.memory.claims(e.path) for e in changes):
                await learner.save()
                receipts += await buffer.append(records[len(receipts) : number])
            self._apply(changes, record, time.time())
        if not learner.is_saved:
            await learner.save()
        return receipts + await buffer.append(records[len(receipts) :])

    async def _sight_retained(self, buffer: Inspector) -> None:
        first_at, last, turns = {}, -inf, LoopTurns()
        for footprint, key_name, at in await buffer.first_uses():
            first_at[footprint, key_name] = last = max(at, nextafter(last, inf))
        async for page in buffer.footprints():
            for each in page:
                said = await self._statements(each.content, may_refuse=False)
                for key_name in {group.key_name for group in each.groups}:
                    at = first_at.get((each.id, key_name), each.last_at)
                    for table in self._recorder.tables_in(said, each.last_at):
                        sender = key_name, said.job_namespace
                        self._recorder.sight(table, sender, EVERYONE, at, is_late=True)
                        await turns.give_way_if_due()
            await self.learner.save()

    async def _changes(self, record: Record, now: float, *, may_refuse: bool) -> list[ClaimChange]:
        """Note the event's tables, and return what it changes about paths."""
        footprint, scope = record.footprint, scope_of(record.job_namespaces)
        seen = hash((footprint, record.key_name, scope, week_of(now), self.learner.losses))
        claims = self._wants_claims and may_claim(footprint)
        claims_made = self._recorder.claims_made
        is_sighted = self._sighted.get(seen, -1) >= claims_made
        if is_sighted and not claims:
            return []
        said = await self._statements(footprint, may_refuse=may_refuse)
        try:
            if not is_sighted:
                turns = LoopTurns()
                for table in self._recorder.tables_in(said, now):
                    self._recorder.sight(table, (record.key_name, said.job_namespace), scope, now)
                    await turns.give_way_if_due()
                if len(self._sighted) >= _REMEMBERED_FOOTPRINTS:
                    self._sighted.clear()
                self._sighted[seen] = claims_made if said.bare_paths else inf
            return self._claim_changes(record, said, now) if claims else []
        except OSError as error:
            self._note_unreadable(error)
            return []

    def _claim_changes(self, record: Record, said: Statements, now: float) -> list[ClaimChange]:
        """An import may claim a path only while no live event has spoken of it.

        Times cannot settle that: a claim has the time of its first event, not of the latest.
        """
        recorder, own = self._recorder, self._from_imports
        scope = scope_of(record.job_namespaces)
        changes = recorder.changes(said.of_paths, record.summary, scope, now)
        if record.targets is None:
            if own:
                own.difference_update(hash(each[:2]) for each in changes)
                paths = (each.path for each in said.of_paths if type(each) is TableAt)
                own.difference_update(hash((scope, path)) for path in paths)
            return changes
        if len(own) > MOST_ROWS:
            own.clear()
        changes = [e for e in changes if hash(e[:2]) in own or not recorder.is_claimed(*e[:2])]
        own.update(hash(each[:2]) for each in changes)
        return changes

    def _apply(self, changes: list[ClaimChange], record: Record, now: float) -> None:
        try:
            if changes:
                self._recorder.apply(changes, record.summary.event_time, now)
        except OSError as error:
            self._note_unreadable(error)

    def _note_unreadable(self, error: OSError) -> None:
        self.learner.note_problem(error)
        self.learner.begin_saving()  # which ends the problem once the file works again

    async def _statements(self, footprint: bytes, *, may_refuse: bool) -> Statements:
        """An event that can no longer be refused must not wait for a process either."""
        if len(footprint) > LARGE_EVENT_BYTES:
            try:
                return await self._worker.run(statements_in, footprint)
            except (WorkerDied, OSError) as error:
                if may_refuse:
                    raise Unavailable(str(error)) from error
        return statements_in(footprint)

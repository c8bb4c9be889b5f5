"""Follows one target during an import, and then appends copies of its overtaken live events.

A rewind could not do that: it keeps the order of acceptance, in which the import comes last.
"""

import asyncio
import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from gateway.buffer.admin import Conflict, Inspector
from gateway.buffer.protocol import EventSink, Record, RetainedEvent, TooLarge, Unavailable
from gateway.events.open_runs import is_for_open_run
from gateway.events.relations import NO_RELATED_NAMES, Ordering, RelatedNames, Relations, united
from gateway.imports.overtaking import Overtaking
from gateway.imports.spool import EventSpool

_COPY = "copy-of"
"""A copy's replay token is this, the original's id, and what makes the token unique."""
_MOST_ROUNDS = 100
_RETRY_SECONDS = 0.25
_COPIES_PER_APPEND = 100


class LiveState:
    def __init__(
        self,
        target: str,
        ordering: Ordering,
        reader: Inspector,
        sink: EventSink,
        spool: EventSpool,
    ) -> None:
        self.sent_again = 0
        self.waits_for: str | None = None
        """What keeps `restore` from going on."""
        self._target = target
        self._ordering = ordering
        self._reader = reader
        self._sink = sink
        self._spool = spool
        self._overtaking = Overtaking()
        self._unspooled: list[RetainedEvent] = []
        self._judged_pages = 0
        self._has_new_imports = False
        self._copied_at: dict[str, int] = {}
        self._read_through = 0
        self._runs: dict[str, RelatedNames] = {}

    @property
    def has_live_events(self) -> bool:
        return bool(self._spool.pages or self._unspooled)

    async def catch_up(self) -> None:
        """Must be called before the buffer can have let go of what was accepted since."""
        await self._put_aside()
        while page := await self._reader.retained(self._target, self._read_through):
            self._read_through = page[-1].head.position
            for event in page:
                self._note(event)
            await self._put_aside()
            await asyncio.sleep(0)

    async def restore(self) -> None:
        """Return once no live event is overtaken. Those that come meanwhile take another round."""
        for _ in range(_MOST_ROUNDS):
            await self._catch_up_patiently()
            if self._has_new_imports and self.has_live_events:
                self._overtaking.start_over()
                self._judged_pages, self._has_new_imports = 0, False
            if not await self._copy_overtaken():
                return
            await self._catch_up_patiently()
            self._overtaking.copies_placed(self._read_through)
        raise Conflict(
            f"related live events for {self._target!r} kept coming between those that were sent "
            "again, so a few may be out of order; run this again at a quieter time"
        )

    def _note(self, event: RetainedEvent) -> None:
        head = event.head
        relations = self._ordering.relations(head, self._target)
        if not isinstance(relations, Relations):
            return
        if head.targets and is_for_open_run(event.record.replay):
            return  # it was not imported, and what it overtook has been sent again
        token = (event.record.replay or "").split()
        if head.targets is None:
            self._unspooled.append(event)
            if relations.inherits is not None and head.run:
                self._runs[head.run] = united(
                    self._runs.get(head.run, NO_RELATED_NAMES), relations.parts
                )
        elif len(token) == 3 and token[0] == _COPY:
            self._copied_at[token[1]] = head.position
        else:
            event_time = event.record.summary.event_time
            self._overtaking.add_imported(_with_job(relations, head.job), event_time, head.position)
            self._has_new_imports = True

    async def _put_aside(self) -> None:
        if self._unspooled:
            await self._spool.add(self._unspooled)
            self._unspooled = []

    async def _copy_overtaken(self) -> bool:
        before = self.sent_again
        async for page in self._spool.read(self._judged_pages):
            copies = [self._copy(event) for event in page if self._is_overtaken(event)]
            for start in range(0, len(copies), _COPIES_PER_APPEND):
                await self._append(copies[start : start + _COPIES_PER_APPEND])
            self._judged_pages += 1
        return self.sent_again > before

    def _is_overtaken(self, event: RetainedEvent) -> bool:
        head = event.head
        relations = self._ordering.relations(head, self._target)
        if not isinstance(relations, Relations):
            return False
        # Sent again, it can be given any dataset that its run has named.
        relations = relations.with_earlier(self._runs.get(head.run or "", NO_RELATED_NAMES))
        return self._overtaking.judge(
            _with_job(relations, head.job),
            event.record.summary.event_time,
            head.position,
            self._copied_at.get(head.id),
        )

    def _copy(self, event: RetainedEvent) -> Record:
        token = f"{_COPY} {event.head.id} {secrets.token_hex(8)}"
        digest = secrets.token_bytes(16)
        return replace(event.record, digest=digest, replay=token, targets=(self._target,))

    async def _append(self, copies: Sequence[Record]) -> None:
        while True:
            try:
                await self._sink.append(copies)
            except Unavailable as error:
                await self._pause(str(error))
            except TooLarge as error:
                if len(copies) == 1:
                    raise Conflict(f"a live event cannot be stored again: {error}") from error
                for each in copies:
                    await self._append([each])
                return
            else:
                self.sent_again += len(copies)
                self.waits_for = None
                return

    async def _catch_up_patiently(self) -> None:
        while True:
            try:
                return await self.catch_up()
            except Unavailable as error:
                await self._pause(str(error))

    async def _pause(self, reason: str) -> None:
        self.waits_for = reason
        await asyncio.sleep(_RETRY_SECONDS)


def _with_job(relations: Relations, job: str) -> Relations:
    """The buffer orders by the job's name as received, whatever the relations say."""
    return replace(relations, exclusive=(*relations.exclusive, hash(("received", job))))

"""One target's delivery: begins attempts, and carries out what `Blame` decides of each."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from heapq import nsmallest
from math import inf
from time import monotonic
from typing import Any

from gateway.buffer.protocol import Entry, Outcome, Queue
from gateway.config.sections.delivery import Delivering
from gateway.delivery.attempt import (
    Attempter,
    AttemptResult,
    Rejected,
    Taken,
    TargetDown,
    Unclear,
    our_fault,
)
from gateway.delivery.backoff import Backoff
from gateway.delivery.blame import Blame, Finish, OpenBreaker, Release, RequeueRefused, Wait
from gateway.delivery.breaker import Breaker
from gateway.delivery.health import FailingEvent, Health
from gateway.delivery.report import Report, error_text
from gateway.targets.base import Answer

_FAILING_EVENTS_NAMED = 5


class TargetLoop:
    """Every entry taken from the queue is in an attempt or is a waiting suspect."""

    def __init__(
        self,
        queue: Queue,
        attempter: Attempter,
        settings: Delivering,
        report: Report,
        requeue_refused: Callable[[float], Awaitable[None]],
    ) -> None:
        """`requeue_refused` replays the letters that were rejected since a time."""
        self._requeue_refused = requeue_refused
        self._queue = queue
        self._report = report
        self._loop = asyncio.get_running_loop()
        self._attempts: dict[Entry, asyncio.Task[AttemptResult]] = {}
        self._retries: set[Entry] = set()
        """The suspects that take a slot."""
        self._overdue: dict[Entry, Answer] = {}
        """The attempts that have timed out and may still be answered. They take no slot."""
        self._misdirected: set[Entry] = set()
        """The attempts at a URL that the target no longer has, where they can overtake nothing."""
        self._hurried = self._stopped = self._woken = False
        self._skipping = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None
        self._breaker = Breaker(Backoff(settings.retry), self._probe, self._wake)
        self._blame = Blame(settings, self._breaker.backoff)
        self._may_probe = asyncio.Event()
        self._explain_hold: Callable[[], str] | None = None
        self._settings = settings
        self.attempter = attempter
        self.use(attempter)
        queue.watch(self._wake)

    @property
    def health(self) -> Health:
        health, failing = self._report.health, self._failing()
        health.suspects = len(failing)
        health.failing_jobs = {entry.job: answer for entry, answer in failing.items()}
        health.unavailable = self._breaker.is_open or self._blame.is_holding
        health.retrying = health.unavailable or health.suspects > 0
        health.held_for = self.hold_reason
        asked = self._breaker.not_before - monotonic()
        health.retry_at = time.time() + asked if asked > 0 else None
        return health

    def failing_events(self) -> list[FailingEvent]:
        """Name the oldest suspects, and what waits behind each."""
        failing = self._failing()
        if not failing:
            return []  # `behind` would look at the whole backlog
        oldest = nsmallest(_FAILING_EVENTS_NAMED, failing, key=lambda entry: entry.position)
        return [
            FailingEvent.of(entry, error_text(failing[entry].status, failing[entry].detail), behind)
            for entry, behind in zip(oldest, self._queue.behind(oldest), strict=True)
        ]

    @property
    def hold_reason(self) -> str | None:
        return self._explain_hold() if self._explain_hold else None

    @property
    def drained(self) -> bool:
        return self._queue.drained and not self._attempts

    def use(self, attempter: Attempter) -> None:
        """Also after a change of its pipeline, since other names relate other events."""
        if attempter.pipeline.order.destination != self.attempter.pipeline.order.destination:
            self._misdirected.update(self._attempts)
            self._cut_off_misdirected()
        self.attempter = attempter
        self._queue.order_by(attempter.pipeline.order, self._report.skipped)

    def hold(self, explain: Callable[[], str] | None) -> None:
        """Begin no attempt until this is called with None. `explain` gives the present reason."""
        self._explain_hold = explain
        self._wake()

    def retune(self, settings: Delivering) -> None:
        """Adopt the settings and cut every wait short, since they may be the fix."""
        self._settings = settings
        self._breaker.close()
        self._breaker.backoff = Backoff(settings.retry, hurried=self._hurried)
        self._blame.retune(settings, self._breaker.backoff)
        self._wake()

    def retry_now(self) -> None:
        self.retune(self._settings)

    def hurry(self) -> None:
        """Retry at once and often, because the process is about to end."""
        self._hurried = True
        self.retry_now()

    async def skip(self, event_id: str) -> None:
        """Make a dead letter of a pending event, and cut off its request. Raises `Conflict`."""
        try:
            async with self._skipping:
                entry = await self._queue.pending(event_id)
                failing = {each.position: answer for each, answer in self._failing().items()}
                await self._cancel(lambda each: each.position == entry.position)
                state = await self.attempter.state_if_dead(self._queue, entry)
                await self._queue.pending(event_id)  # it may have been delivered meanwhile
                outcome = _skipped(failing.get(entry.position), state)
                self._queue.give_up(entry, outcome)
                self._report.finished(entry, outcome, None)
                self._blame.trust_refusals()
        finally:
            self._wake()

    def attempts_under_way(self) -> list[asyncio.Task[Any]]:
        return list(self._attempts.values())

    async def stop(self) -> None:
        """Whatever is not finished stays queued."""
        self._stopped = True
        if self._timer:
            self._timer.cancel()
        await self._cancel(lambda _: True)
        self._breaker.close()
        for entry in list(self._blame.suspects):
            self._give_back(entry)

    async def _cancel(self, is_unwanted: Callable[[Entry], bool]) -> None:
        await asyncio.sleep(0)  # an attempt that is cancelled before it starts releases nothing
        tasks = [task for entry, task in self._attempts.items() if is_unwanted(entry)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _failing(self) -> dict[Entry, Answer]:
        return {entry: each.answer for entry, each in self._blame.suspects.items()} | self._overdue

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._on_wake)

    def _on_wake(self) -> None:
        self._woken = False
        for entry in self._queue.withdrawn:
            if entry not in self._attempts:
                self._give_back(entry)
        self._dispatch()

    def _dispatch(self) -> None:
        if self._breaker.is_open:
            self._may_probe.set()
            return
        while entry := self._next_entry():
            self._start(entry)

    def _start(self, entry: Entry) -> asyncio.Task[AttemptResult]:
        entry.is_under_way = True
        task = self._attempts[entry] = self._loop.create_task(self._work(entry))
        return task

    async def _probe(self) -> bool:
        """Make attempts until one reaches for the target, and return whether that took it in."""
        while True:
            self._may_probe.clear()
            if (entry := self._next_entry()) is None:
                await self._may_probe.wait()
                continue
            task = self._start(entry)
            while not (task.done() or entry in self._overdue):
                self._may_probe.clear()
                await self._may_probe.wait()
            if not task.done():
                return True
            match None if task.cancelled() else task.result():
                case TargetDown():
                    return False
                case Taken() | Rejected() | Unclear():
                    return True

    def _next_entry(self) -> Entry | None:
        """Claim the next entry to try, or else arrange to be called when there may be one."""
        blame, slots = self._blame, self._settings.concurrency
        is_held = self._stopped or self._explain_hold or self._skipping.locked()
        if is_held or len(self._attempts) - len(self._overdue) >= slots:
            return None
        now, due = monotonic(), inf
        if blame.next_start > now:
            self._wake_at(blame.next_start, now)
            return None
        # Suspects may hang, so they get no more than half of the slots.
        if blame.suspects and len(self._retries) < max(1, slots // 2) and not self._queue.halted:
            due = blame.next_retry_at(now, is_retrying=bool(self._retries))
        # While nothing succeeds, only an untried job can show that the target is well.
        prefers_new = due > now or blame.looks_like_outage or self._breaker.is_open
        if prefers_new and (entry := self._queue.take()):
            return entry
        if due > now:
            self._wake_at(due, now)
            return None
        self._retries.add(entry := blame.take_suspect(now))
        return entry

    def _wake_at(self, when: float, now: float) -> None:
        if when != inf:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(max(0.001, when - now), self._dispatch)

    async def _work(self, entry: Entry) -> AttemptResult:
        try:
            result = await self._try(entry)
            match self._blame.judge(entry, result, monotonic()):
                case Finish(outcome, edits):
                    if not entry.withdrawn:
                        self._report.finished(entry, outcome, edits)
                    self._queue.finish(entry, outcome)
                case Wait(answer):
                    self._report.failed(answer)
                    if entry.withdrawn:
                        self._give_back(entry)
                case OpenBreaker(answer, is_suspect):
                    self._open_breaker(answer)
                    if entry.withdrawn or not is_suspect:
                        self._give_back(entry)
                case RequeueRefused(seconds):
                    await self._hold_refused(seconds)
                    self._give_back(entry)
                case Release():
                    self._give_back(entry)
        except asyncio.CancelledError:
            self._give_back(entry)
            self._wake()
            raise
        finally:
            self._retries.discard(entry)
            self._misdirected.discard(entry)
            self._overdue.pop(entry, None)
            del self._attempts[entry]
        self._dispatch()
        return result

    async def _try(self, entry: Entry) -> AttemptResult:
        try:
            return await self.attempter.attempt(self._queue, entry, self._note_overdue)
        except Exception as error:
            # Our own fault, so it must neither count against the event nor end its delivery.
            self._report.log.exception("an attempt failed unexpectedly")
            return our_fault(f"internal: {type(error).__name__}")
        finally:
            entry.is_under_way = False

    def _open_breaker(self, answer: Answer) -> None:
        self._breaker.open(answer.retry_after)
        self._report.failed(answer)

    async def _hold_refused(self, seconds: float) -> None:
        try:
            await self._requeue_refused(time.time() - seconds)
        except Exception as error:
            self._open_breaker(our_fault(f"cannot queue refused events again: {error}").answer)
        else:
            self._blame.hold()

    def _note_overdue(self, entry: Entry, answer: Answer) -> None:
        self._overdue[entry] = answer
        self._retries.discard(entry)
        self._report.overdue(answer)
        self._cut_off_misdirected()
        self._dispatch()

    def _cut_off_misdirected(self) -> None:
        for entry in self._misdirected.intersection(self._overdue):
            self._attempts[entry].cancel()

    def _give_back(self, entry: Entry) -> None:
        self._blame.suspects.pop(entry, None)
        self._queue.release(entry)


def _skipped(last_answer: Answer | None, run_state: bytes | None) -> Outcome:
    status, said = (last_answer.status, last_answer.detail) if last_answer else (None, "")
    detail = ": ".join(filter(None, ("skipped by an operator", said)))
    return Outcome("dead", "skipped", detail, status, run_state)

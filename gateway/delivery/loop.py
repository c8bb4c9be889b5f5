"""One target's delivery: which event to try next, and what its answer leads to."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from msgspec import Struct

from gateway.buffer.protocol import Entry, Outcome, Queue
from gateway.config.sections.delivery import Delivering
from gateway.delivery.attempt import (
    Attempter,
    AttemptResult,
    NotSent,
    Rejected,
    Taken,
    TargetDown,
    Unclear,
    Withdrawn,
    our_fault,
)
from gateway.delivery.backoff import NEVER, Backoff, FailureStreak
from gateway.delivery.breaker import Breaker
from gateway.delivery.health import Health
from gateway.delivery.poison import MOST_SUSPECTS, PoisonDetector, Suspect, poison
from gateway.delivery.rejections import RejectionStreak
from gateway.delivery.report import Report
from gateway.delivery.witness import Witness, WitnessResult
from gateway.targets.base import Answer

_QUICK_SECONDS = 1
_REFUSAL_DOUBLINGS = 3


class _Turn(Struct, gc=False):
    entry: Entry
    suspect: Suspect | None
    started: float


class TargetLoop:
    """Every entry taken from the queue is in an attempt or is a waiting suspect."""

    def __init__(
        self,
        queue: Queue,
        attempter: Attempter,
        settings: Delivering,
        report: Report,
        requeue_refused: Callable[[float], Awaitable[bool]],
    ) -> None:
        """`requeue_refused` replays the letters rejected since a time, and tells if it could."""
        self._requeue_refused = requeue_refused
        self._queue = queue
        self._report = report
        self._loop = asyncio.get_running_loop()
        self._attempts: set[asyncio.Task[AttemptResult]] = set()
        self._retries_under_way: set[Suspect] = set()
        self._hurried = self._stopped = self._woken = False
        self._timer: asyncio.TimerHandle | None = None
        self._poison = PoisonDetector(settings.retry, Backoff(settings.retry))
        self._breaker = Breaker(self._poison.backoff, self._probe, self._wake)
        self._may_probe = asyncio.Event()
        self._refusals = RejectionStreak()
        self._witness = Witness(queue, lambda entry: self.attempter.attempt(queue, entry))
        self._explain_hold: Callable[[], str] | None = None
        self.use(attempter)
        self.retune(settings)
        queue.watch(self._wake)

    @property
    def health(self) -> Health:
        health = self._report.health
        suspects = [*self._poison.waiting, *self._retries_under_way]
        health.suspects = len(suspects)
        health.failing_jobs = {each.entry.job: each.answer for each in suspects}
        health.unavailable = self._breaker.is_open or self._refusals.blames_target
        health.retrying = health.unavailable or health.suspects > 0
        health.held_for = self.hold_reason
        return health

    @property
    def hold_reason(self) -> str | None:
        return self._explain_hold() if self._explain_hold else None

    @property
    def drained(self) -> bool:
        return self._queue.drained and not self._attempts

    def use(self, attempter: Attempter) -> None:
        """Also after a change of its pipeline, since other names relate other events."""
        self.attempter = attempter
        self._queue.order_by(attempter.pipeline.order, self._report.skipped)

    def hold(self, explain: Callable[[], str] | None) -> None:
        """Begin no attempt until this is called with None. `explain` gives the present reason."""
        self._explain_hold = explain
        self._wake()

    def retune(self, settings: Delivering) -> None:
        """Adopt the settings and cut every wait short, since they may be the fix."""
        self._settings = settings
        backoff = Backoff(settings.retry, hurried=self._hurried)
        self._breaker.close()
        self._breaker.backoff = backoff
        self._streak = FailureStreak(backoff, settings.concurrency)
        self._poison.retry, self._poison.backoff = settings.retry, backoff
        for suspect in self._poison.waiting:
            suspect.due = 0
        self._wake()

    def hurry(self) -> None:
        """Retry at once and often, because the process is about to end."""
        self._hurried = True
        self.retune(self._settings)

    def attempts_under_way(self) -> list[asyncio.Task[Any]]:
        return list(self._attempts)

    async def stop(self) -> None:
        """Whatever is not finished stays queued."""
        self._stopped = True
        if self._timer:
            self._timer.cancel()
        await asyncio.sleep(0)  # an attempt that is cancelled before it starts releases nothing
        attempts = self.attempts_under_way()
        for task in attempts:
            task.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
        self._breaker.close()
        for suspect in list(self._poison.waiting):
            self._give_back(suspect.entry, suspect)

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._on_wake)

    def _on_wake(self) -> None:
        self._woken = False
        if self._poison.waiting:
            for suspect in [s for s in self._poison.waiting if s.entry.withdrawn]:
                self._give_back(suspect.entry, suspect)
        self._dispatch()

    def _dispatch(self) -> None:
        if self._breaker.is_open:
            self._may_probe.set()
            return
        while turn := self._next_turn():
            self._start(turn)

    def _start(self, turn: _Turn) -> asyncio.Task[AttemptResult]:
        self._attempts.add(task := self._loop.create_task(self._work(turn)))
        return task

    async def _probe(self) -> bool:
        """Make attempts until one reaches for the target, and return whether that answered."""
        while True:
            self._may_probe.clear()
            if (turn := self._next_turn()) is None:
                await self._may_probe.wait()
                continue
            match await asyncio.shield(self._start(turn)):
                case TargetDown():
                    return False
                case Taken() | Rejected() | Unclear():
                    return True

    def _next_turn(self) -> _Turn | None:
        """Claim the next entry to try, or else arrange to be called when there may be one."""
        # A witness must be the only request under way, and many refusals call for one.
        slots = 1 if self._witness.is_out or self._refusals.are_many else self._settings.concurrency
        if self._stopped or self._explain_hold or len(self._attempts) >= slots:
            return None
        now = monotonic()
        if self._streak.next_start > now:
            self._wake_at(self._streak.next_start, now)
            return None
        due, suspect = self._next_suspect()
        # While nothing succeeds, only an untried job can show that the target is well.
        prefers_new = due > now or self._streak.looks_like_outage or self._breaker.is_open
        if prefers_new and (entry := self._queue.take()):
            return _Turn(entry, None, now)
        if suspect is None or due > now:
            self._wake_at(due, now)
            return None
        del self._poison.waiting[suspect]
        self._retries_under_way.add(suspect)
        return _Turn(suspect.entry, suspect, now)

    def _next_suspect(self) -> tuple[float, Suspect | None]:
        # Suspects may hang, so they get no more than half of the slots.
        busy = len(self._retries_under_way) >= max(1, self._settings.concurrency // 2)
        if not self._poison.waiting or busy or self._queue.paused:
            return NEVER, None
        return self._poison.next_due(
            NEVER if self._retries_under_way else self._streak.next_blind_retry
        )

    def _wake_at(self, when: float, now: float) -> None:
        if when != NEVER:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(max(0.001, when - now), self._dispatch)

    async def _work(self, turn: _Turn) -> AttemptResult:
        entry, suspect, started = turn.entry, turn.suspect, turn.started
        try:
            result = await self._try(entry)
            if isinstance(result, Rejected) and not await self._refused(entry, result.outcome):
                result = Withdrawn()
            match result:
                case Taken(outcome, edits):
                    self._finish(entry, suspect, outcome, edits)
                    self._delivered(suspect, started)
                case Rejected() | NotSent():
                    self._finish(entry, suspect, result.outcome, result.edits)
                case Withdrawn():
                    self._give_back(entry, suspect)
                case TargetDown(answer):
                    self._unavailable(entry, suspect, answer)
                case Unclear(answer, state_if_dead):
                    await self._unclear(entry, suspect, answer, started, state_if_dead)
        except asyncio.CancelledError:
            self._give_back(entry, suspect)
            raise
        finally:
            self._retries_under_way.discard(suspect)
            self._attempts.discard(asyncio.current_task())
        self._dispatch()
        return result

    async def _try(self, entry: Entry) -> AttemptResult:
        try:
            result = await self.attempter.attempt(self._queue, entry)
        except Exception as error:
            # Our own fault, so it must neither count against the event nor end its delivery.
            self._report.log.exception("an attempt failed unexpectedly")
            result = our_fault(f"internal: {type(error).__name__}")
        if isinstance(result, TargetDown | Unclear):
            self._report.failed(result.answer)
        return result

    def _delivered(self, suspect: Suspect | None, started: float) -> None:
        self._witness.reset()
        self._takes_events(self._poison.delivered(suspect, started))

    def _takes_events(self, convicted: list[Suspect]) -> None:
        self._streak.end()
        self._refusals.end()
        for guilty in convicted:
            self._finish(guilty.entry, guilty, poison(guilty))

    async def _refused(self, entry: Entry, outcome: Outcome) -> bool:
        """Tell whether the event is to blame. If the target may be, the event must wait."""
        refusals = self._refusals
        refusals.add(entry.job)
        if not refusals.are_many:
            return True
        if len(self._attempts) > 1:
            return False
        said = await self._witness.ask_last()
        if said is WitnessResult.NONE and not refusals.spans_jobs:
            return True
        if said is WitnessResult.NONE or refusals.seconds > self._settings.retry.suspect_seconds:
            said = said if said.is_taken else await self._witness.ask_ahead(entry)
        if said is WitnessResult.TAKEN:
            refusals.end()
            return True
        if said is WitnessResult.TAKEN_AHEAD:
            refusals.end()  # it may have been mended just now, so the event gets another try
            return False
        self._report.refuses_all(outcome)
        refusals.blames_target = refusals.blames_target or await self._requeue_refused(
            refusals.began_at
        )
        if said is not WitnessResult.FAILED_AHEAD:
            self._streak.next_start = monotonic() + self._poison.backoff.after(_REFUSAL_DOUBLINGS)
        return False

    def _unavailable(self, entry: Entry, suspect: Suspect | None, answer: Answer) -> None:
        self._breaker.open(answer.retry_after)
        if suspect is None:
            self._queue.release(entry)
        else:
            suspect.failing_since = monotonic()
            self._watch(suspect)

    async def _unclear(
        self,
        entry: Entry,
        suspect: Suspect | None,
        answer: Answer,
        started: float,
        state_if_dead: bytes | None,
    ) -> None:
        now = monotonic()
        if suspect is None and self.health.suspects >= MOST_SUSPECTS:
            self._streak.add(now, blind=False)
            self._queue.release(entry)
            return
        suspect = suspect or Suspect(entry, answer, now, state_if_dead)
        self._streak.add(now, blind=self._poison.failed(suspect, answer, now))
        is_taken = False
        if suspect.is_alone and len(self._attempts) == 1 and not entry.withdrawn:
            is_taken = await self._ask_witness(suspect, now, now - started < _QUICK_SECONDS)
        self._watch(suspect)
        if is_taken:
            self._takes_events(self._poison.succeeded(None, monotonic()))

    async def _ask_witness(self, suspect: Suspect, now: float, failed_quickly: bool) -> bool:
        said = await self._witness.ask_last()
        if said is WitnessResult.REFUSED:
            self._poison.failed_a_good_event()
        is_overdue = self._poison.is_overdue(suspect, now, failed_quickly=failed_quickly)
        if said is WitnessResult.NONE and is_overdue:
            said = await self._witness.ask_ahead(suspect.entry, again=True)
        has_lasted = now - suspect.failing_since >= self._settings.retry.suspect_seconds
        if said is WitnessResult.TAKEN_AHEAD or (said.is_taken and is_overdue and has_lasted):
            suspect.is_overtaken, suspect.due = True, 0
        return said.is_taken

    def _watch(self, suspect: Suspect) -> None:
        if suspect.entry.withdrawn:
            self._give_back(suspect.entry, suspect)
        else:
            self._poison.waiting[suspect] = None

    def _finish(
        self,
        entry: Entry,
        suspect: Suspect | None,
        outcome: Outcome,
        edits: Counter[str] | None = None,
    ) -> None:
        if suspect is not None:
            self._poison.dismiss(suspect)
        if not entry.withdrawn:
            self._report.finished(entry, outcome, edits)
        self._queue.finish(entry, outcome)

    def _give_back(self, entry: Entry, suspect: Suspect | None) -> None:
        if suspect is not None:
            self._poison.dismiss(suspect)
        self._queue.release(entry)

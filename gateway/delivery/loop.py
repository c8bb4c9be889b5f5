"""One target's delivery: which event to try next, and what its answer leads to."""

import asyncio
from collections import Counter
from time import monotonic

from msgspec import Struct

from gateway.buffer.protocol import Entry, Outcome, Queue
from gateway.config.delivery import Delivering
from gateway.delivery.backoff import Backoff
from gateway.delivery.courier import Attempt, Courier
from gateway.delivery.evidence import MOST_SUSPECTS, Evidence, Suspect, poison
from gateway.delivery.health import Health
from gateway.delivery.pacing import NEVER, Pacer
from gateway.delivery.report import Report
from gateway.delivery.stepping import OVERTAKEN, look_ahead
from gateway.targets.protocol import Answer, Verdict


class _Turn(Struct, gc=False):
    entry: Entry
    suspect: Suspect | None
    started: float


class TargetLoop:
    """Every entry taken from the queue is in an attempt or is a waiting suspect."""

    def __init__(
        self, queue: Queue, courier: Courier, settings: Delivering, report: Report
    ) -> None:
        self._queue = queue
        self._report = report
        self._loop = asyncio.get_running_loop()
        self._attempts: dict[asyncio.Task[None], float] = {}
        """With the time each began, oldest first."""
        self._retries_under_way = 0
        self._hurried = self._stopped = self._woken = False
        self._timer: asyncio.TimerHandle | None = None
        self._evidence = Evidence(settings.retry, Backoff(settings.retry))
        self.courier = courier
        self.retune(settings)
        queue.watch(self._wake)

    @property
    def health(self) -> Health:
        health = self._report.health
        health.suspects = len(self._evidence.waiting) + self._retries_under_way
        health.retrying = self._pacer.held or health.suspects > 0
        return health

    @property
    def drained(self) -> bool:
        return self._queue.drained and not self._attempts

    def retune(self, settings: Delivering) -> None:
        """Adopt the settings and cut every wait short, since they may be the fix."""
        self._settings = settings
        backoff = Backoff(settings.retry, hurried=self._hurried)
        self._pacer = Pacer(backoff, settings.concurrency)
        self._evidence.retry, self._evidence.backoff = settings.retry, backoff
        for suspect in self._evidence.waiting:
            suspect.due = 0
        self._wake()

    def hurry(self) -> None:
        """Retry at once and often, because the process is about to end."""
        self._hurried = True
        self.retune(self._settings)

    def attempts_under_way(self) -> list[asyncio.Task[None]]:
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
        for suspect in list(self._evidence.waiting):
            self._give_back(suspect.entry, suspect)

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._on_wake)

    def _on_wake(self) -> None:
        self._woken = False
        if self._evidence.waiting:
            for suspect in [s for s in self._evidence.waiting if s.entry.withdrawn]:
                self._give_back(suspect.entry, suspect)
        self._dispatch()

    def _dispatch(self) -> None:
        while turn := self._next_turn():
            self._attempts[self._loop.create_task(self._work(turn))] = turn.started

    def _next_turn(self) -> _Turn | None:
        """Claim the next entry to try, or else arrange to be called when there may be one."""
        if self._stopped or len(self._attempts) >= self._settings.concurrency:
            return None
        if self._hurried and self._queue.drained:
            return None  # what is left in a shared buffer is for the other replicas
        now, pacer = monotonic(), self._pacer
        if pacer.is_clear and not self._evidence.waiting:
            entry = self._queue.take()
            return _Turn(entry, None, now) if entry else None
        latest = next(reversed(self._attempts.values()), None) if pacer.held else None
        if (start := pacer.next_start(latest)) > now:
            self._wake_at(start, now)
            return None
        due, suspect = self._next_suspect()
        # While nothing succeeds, only an untried job can show that the target is well.
        if (due > now or pacer.failing or pacer.held) and (entry := self._queue.take()):
            return _Turn(entry, None, now)
        if suspect is None or due > now:
            self._wake_at(due, now)
            return None
        del self._evidence.waiting[suspect]
        self._retries_under_way += 1
        return _Turn(suspect.entry, suspect, now)

    def _next_suspect(self) -> tuple[float, Suspect | None]:
        # Suspects may hang, so they get no more than half of the slots.
        busy = self._retries_under_way >= max(1, self._settings.concurrency // 2)
        if not self._evidence.waiting or busy or self._queue.paused:
            return NEVER, None
        return self._evidence.next_due(
            NEVER if self._retries_under_way else self._pacer.next_blind_retry
        )

    def _wake_at(self, when: float, now: float) -> None:
        if when != NEVER:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(max(0.001, when - now), self._dispatch)

    async def _work(self, turn: _Turn | None) -> None:
        """Goes on from one delivery to the next, which is cheaper than a task for each."""
        task, courier = asyncio.current_task(), self.courier
        assert task is not None
        while turn is not None:
            entry, suspect, started = turn.entry, turn.suspect, turn.started
            try:
                attempt = await self._try(entry)
                result = attempt.result
                if isinstance(result, Outcome):
                    self._settled(entry, suspect, result, attempt.edits, started)
                elif result is None:
                    self._give_back(entry, suspect)
                elif result.verdict is Verdict.UNWELL:
                    self._unwell(entry, suspect, result, started)
                else:
                    await self._unclear(entry, suspect, result, started)
            except asyncio.CancelledError:
                self._give_back(entry, suspect)
                raise
            finally:
                self._retries_under_way -= suspect is not None
                del self._attempts[task]
            # Other results may have come without a wait, and a run of those would hog the loop.
            goes_on = isinstance(result, Outcome) and result.state == "delivered"
            if turn := self._next_turn() if goes_on and courier is self.courier else None:
                self._attempts[task] = turn.started
            self._dispatch()

    async def _try(self, entry: Entry, states: dict[str, bytes] | None = None) -> Attempt:
        try:
            attempt = await self.courier.attempt(self._queue, entry, states)
        except Exception as error:
            # Our own fault, so it must neither count against the event nor end its delivery.
            self._report.log.exception("an attempt failed unexpectedly")
            attempt = Attempt(Answer(Verdict.UNWELL, detail=f"internal: {type(error).__name__}"))
        if isinstance(attempt.result, Answer):
            self._report.failed(attempt.result)
        return attempt

    def _settled(
        self,
        entry: Entry,
        suspect: Suspect | None,
        outcome: Outcome,
        edits: Counter[str] | None,
        started: float,
    ) -> None:
        self._finish(entry, suspect, outcome, edits)
        if outcome.state == "delivered":
            self._succeeded(suspect, started)
        elif outcome.reason == "rejected":
            self._pacer.answered(started)

    def _succeeded(self, suspect: Suspect | None, started: float) -> None:
        self._pacer.succeeded(started)
        for guilty in self._evidence.succeeded(suspect, started):
            why = f"failed {guilty.failures} times while the target took other events"
            self._finish(guilty.entry, guilty, poison(guilty.answer, why))

    def _unwell(
        self, entry: Entry, suspect: Suspect | None, answer: Answer, started: float
    ) -> None:
        now = monotonic()
        self._pacer.unwell(now, started, answer.retry_after)
        if suspect is None:
            self._queue.release(entry)
        else:
            suspect.waiting_since = now
            self._watch(suspect)

    async def _unclear(
        self, entry: Entry, suspect: Suspect | None, answer: Answer, started: float
    ) -> None:
        now = monotonic()
        if suspect is None and self.health.suspects >= MOST_SUSPECTS:
            self._pacer.unclear(now, started, blind=False)
            self._queue.release(entry)
            return
        suspect = suspect or Suspect(entry, answer, now)
        self._pacer.unclear(now, started, blind=self._evidence.failed(suspect, answer, now))
        may_step = self._evidence.may_step_past(suspect, now)
        step = await look_ahead(self._queue, suspect, started, self._try) if may_step else None
        if step is not None and step.is_conclusive:
            self._finish(entry, suspect, poison(answer, OVERTAKEN))
            for follower, outcome, edits in step.settled:
                self._finish(follower, None, outcome, edits)
        else:
            self._watch(suspect)
        if step is not None:
            self._succeeded(None, step.started)

    def _watch(self, suspect: Suspect) -> None:
        if suspect.entry.withdrawn:
            self._give_back(suspect.entry, suspect)
        else:
            self._evidence.waiting[suspect] = None

    def _finish(
        self,
        entry: Entry,
        suspect: Suspect | None,
        outcome: Outcome,
        edits: Counter[str] | None = None,
    ) -> None:
        if suspect is not None:
            self._evidence.dismiss(suspect)
        if not entry.withdrawn:
            self._report.finished(entry, outcome, edits)
        self._queue.finish(entry, outcome)

    def _give_back(self, entry: Entry, suspect: Suspect | None) -> None:
        if suspect is not None:
            self._evidence.dismiss(suspect)
        self._queue.release(entry)

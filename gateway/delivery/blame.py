"""Whose fault a failure is, the event's or the target's, and when to try the event again.

Nothing here does I/O or reads a clock. All evidence comes from events that are sent in their turn.

A *suspect* is an event whose failure could be either's fault. It waits, and so does all that
depends on it. A *gap* is the time between two events that the target took at their first try, and
it is *spoiled* if another event's first try fails in it. A *strike* is a suspect's failure in a gap
that is not spoiled, just after a success. So an outage gives no strike, however long it lasts.
"""

from collections import Counter
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import comb, inf

from msgspec import Struct

from gateway.buffer.protocol import Entry, Outcome
from gateway.config.sections.delivery import Delivering
from gateway.delivery.attempt import AttemptResult, NotSent, Rejected, Taken, TargetDown, Unclear
from gateway.delivery.backoff import Backoff
from gateway.targets.base import Answer, Verdict

MANY_REFUSALS = 20
"""In a row and of several jobs, which a misconfigured proxy gives as readily as a catalog does."""

_ODDS = 10**9
"""Against making a dead letter of a good event that a flaky target failed again and again."""
_JUST_NOW_SECONDS = 0.5
_LONGEST_STRIKE_WAIT = 5
"""As a number of failures. Longer waits would hold up what depends on a bad event."""
_SHORTEST_OUTAGE = 3
_MOST_BROKEN_JOBS = 10_000
_REFUSES_ALL = "it refuses every event, so it or a proxy before it is at fault; events wait"


class Finish(Struct, frozen=True, gc=False):
    outcome: Outcome
    edits: Counter[str] | None = None


class Wait(Struct, frozen=True, gc=False):
    """The event is a suspect, and `take_suspect` will hand it out again."""

    answer: Answer


class OpenBreaker(Struct, frozen=True, gc=False):
    """The target is left alone. A suspect stays one, and another event goes back to the queue."""

    answer: Answer
    is_suspect: bool


class Release(Struct, frozen=True, gc=False):
    """The event goes back to the queue."""


class RequeueRefused(Struct, frozen=True, gc=False):
    """The dead letters of the last `seconds` may be good. Queue them again, then call `hold`."""

    seconds: float


Decision = Finish | Wait | OpenBreaker | Release | RequeueRefused


class _Gap(Struct, gc=False):
    number: int = 0
    spoiled_before: int = 0
    is_spoiled: bool = False


@dataclass(slots=True, eq=False)
class Suspect:
    entry: Entry
    answer: Answer
    first_gap: _Gap
    last_gap: _Gap
    """That of its latest failure that may be a strike, which only the end of the gap can tell."""
    failed_at: float
    failures: int = 1
    strikes: int = 0
    struck_since: float = inf
    began_at: float = inf
    awaits_success_until: float = 0
    """An attempt that takes long is better spent where its failure can be a strike."""
    follows_success: bool = False
    """Whether its latest attempt began just after another event was taken."""
    taken_in_part: int = 0
    """How many of its latest attempts in a row the target stored a part of."""
    in_part_since: float = inf


class Blame:
    def __init__(self, settings: Delivering, backoff: Backoff) -> None:
        self.suspects: dict[Entry, Suspect] = {}
        self.is_holding = False
        """Whether refusals count as the target's fault."""
        self.next_start = 0.0
        """No attempt may begin before this, which bounds their rate while all of them fail."""
        self._gap = _Gap()
        self._succeeded_at = -inf
        self._resting: list[tuple[float, int, Suspect]] = []
        """A heap by the time until which each is left alone."""
        self._ready: list[tuple[int, int, Suspect]] = []
        """A heap by the number of failures."""
        self._serial = count()
        self._refusals: Counter[str] = Counter()
        """By job, since the last success."""
        self._refused_since = 0.0
        self._broken_jobs: set[str] = set()
        """Those that were refused before the target took another job's event."""
        self.retune(settings, backoff)

    @property
    def looks_like_outage(self) -> bool:
        return self._failures >= max(_SHORTEST_OUTAGE, self._settings.concurrency)

    def retune(self, settings: Delivering, backoff: Backoff) -> None:
        """Adopt the settings and cut every wait short."""
        self._settings, self._backoff = settings, backoff
        self._end_outage()
        self._end_rests(inf)
        for suspect in self.suspects.values():
            suspect.awaits_success_until = 0

    def judge(self, entry: Entry, result: AttemptResult, now: float) -> Decision:
        suspect = self.suspects.pop(entry, None)
        match result:
            case Taken(outcome, edits):
                self._succeeded(entry, suspect, now)
                return Finish(outcome, edits)
            case NotSent(outcome, edits):
                return Finish(outcome, edits)
            case Rejected(outcome) if self.is_holding:
                self._refusals[entry.job] += 1
                detail = ": ".join(filter(None, (_REFUSES_ALL, outcome.detail)))
                answer = Answer(Verdict.UNAVAILABLE, outcome.status, detail)
                self._failed(entry, suspect, answer, now)
                return Wait(answer)
            case Rejected(outcome, edits):
                if self._is_one_too_many(entry.job, now):
                    return RequeueRefused(now - self._refused_since)
                return Finish(outcome, edits)
            case Unclear(answer, state_if_dead):
                suspect = self._failed(entry, suspect, answer, now)
                if self._stays_partial(suspect, now) or self._is_bad(suspect, now):
                    return Finish(_poison(self.suspects.pop(entry), state_if_dead))
                return Wait(answer)
            case TargetDown(answer):
                self._gap.is_spoiled = True
                if suspect:
                    self._watch(suspect, now)
                return OpenBreaker(answer, suspect is not None)
        return Release()

    def hold(self) -> None:
        """Let refused events wait from now on, unless the target has taken one meanwhile."""
        self.is_holding = bool(self._refusals)

    def trust_refusals(self) -> None:
        """The target is known to be well, so the jobs that it was refusing are at fault."""
        if self.is_holding:
            if len(self._broken_jobs) > _MOST_BROKEN_JOBS:
                self._broken_jobs.clear()
            self._broken_jobs.update(self._refusals)
        self._refusals.clear()
        self.is_holding = False

    def next_retry_at(self, now: float, *, is_retrying: bool) -> float:
        """Return when to ask again; `now` or earlier if `take_suspect` has one."""
        self._end_rests(now)
        while self._ready and self.suspects.get(self._ready[0][2].entry) is not self._ready[0][2]:
            heappop(self._ready)
        rested_at = self._resting[0][0] if self._resting else inf
        if not self._ready:
            return rested_at
        if self._follows_success(first := self._ready[0][2], now):
            return now
        # With no sign that the target is well, suspects go one at a time and ever more slowly.
        alone_at = inf if is_retrying else max(self._next_lone_retry, first.awaits_success_until)
        return min(rested_at, alone_at)

    def take_suspect(self, now: float) -> Entry:
        suspect = heappop(self._ready)[2]
        suspect.began_at, suspect.follows_success = now, self._follows_success(suspect, now)
        return suspect.entry

    def _follows_success(self, suspect: Suspect, now: float) -> bool:
        return self._succeeded_at > max(suspect.failed_at, now - _JUST_NOW_SECONDS)

    def _succeeded(self, entry: Entry, suspect: Suspect | None, now: float) -> None:
        self._succeeded_at = now
        if suspect is None:
            gap = self._gap
            self._gap = _Gap(gap.number + 1, gap.spoiled_before + gap.is_spoiled)
        self._end_outage()
        if self._refusals:
            self.trust_refusals()
        self._broken_jobs.discard(entry.job)

    def _is_one_too_many(self, job: str, now: float) -> bool:
        if job in self._broken_jobs:
            return False
        if not self._refusals:
            self._refused_since = now
        self._refusals[job] += 1
        return len(self._refusals) > 1 and self._refusals.total() >= MANY_REFUSALS

    def _failed(self, entry: Entry, suspect: Suspect | None, answer: Answer, now: float) -> Suspect:
        self._failures += 1
        if self.looks_like_outage:
            pause = self._backoff.shortest / self._settings.concurrency
            self.next_start = max(self.next_start, now) + pause
        if suspect is None:
            self._gap.is_spoiled = True
            entry.packed = None  # there may be a suspect for every job
            suspect = Suspect(entry, answer, self._gap, self._gap, now)
            self._watch(suspect, now + self._backoff.after(1))
            return suspect
        suspect.answer, suspect.failed_at = answer, now
        suspect.failures += 1
        suspect.awaits_success_until = now + min(now - suspect.began_at, self._backoff.longest)
        if suspect.follows_success and suspect.last_gap is not self._gap:
            suspect.strikes += not suspect.last_gap.is_spoiled
            suspect.last_gap, suspect.struck_since = self._gap, min(suspect.struck_since, now)
            rest = self._backoff.after(min(suspect.failures, _LONGEST_STRIKE_WAIT))
            self._watch(suspect, now + rest)
        else:
            self._lone_failures += 1
            self._next_lone_retry = now + self._backoff.after(self._lone_failures + 1)
            self._watch(suspect, now)
        return suspect

    def _stays_partial(self, suspect: Suspect, now: float) -> bool:
        """A target that stores a part of an event each time is up, so that needs no witness."""
        suspect.taken_in_part = suspect.taken_in_part + 1 if suspect.answer.is_partial else 0
        if suspect.taken_in_part == 1:
            suspect.in_part_since = now
        retry = self._settings.retry
        is_long = now - suspect.in_part_since >= retry.poison_seconds
        return is_long and suspect.taken_in_part >= retry.poison_attempts

    def _is_bad(self, suspect: Suspect, now: float) -> bool:
        """Weigh its strikes against how often first tries have failed since its own did.

        The odds are those of Laplace's rule of succession, so little traffic proves little.
        """
        retry, strikes = self._settings.retry, suspect.strikes
        if strikes < retry.poison_attempts or now - suspect.struck_since < retry.poison_seconds:
            return False
        first, last = suspect.first_gap, suspect.last_gap
        gaps = last.number - first.number - 1
        spoiled = last.spoiled_before - first.spoiled_before - 1
        return comb(gaps + strikes + 1, strikes) > _ODDS * comb(spoiled + strikes, strikes)

    def _watch(self, suspect: Suspect, rests_until: float) -> None:
        self.suspects[suspect.entry] = suspect
        heappush(self._resting, (rests_until, next(self._serial), suspect))

    def _end_rests(self, now: float) -> None:
        while self._resting and self._resting[0][0] <= now:
            _, serial, suspect = heappop(self._resting)
            heappush(self._ready, (suspect.failures, serial, suspect))

    def _end_outage(self) -> None:
        self._failures = self._lone_failures = 0
        self._next_lone_retry = 0.0
        self.next_start = 0.0


def _poison(suspect: Suspect, run_state: bytes | None) -> Outcome:
    taken = "a part of it" if suspect.answer.is_partial else "other events"
    why = f"failed {suspect.failures} times while the target took {taken}"
    detail = ": ".join(filter(None, (why, suspect.answer.detail)))
    return Outcome("dead", "poison", detail, suspect.answer.status, run_state)

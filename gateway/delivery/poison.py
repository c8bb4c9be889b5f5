"""Telling a bad event from a failing target, when the target's answer does not.

A failure counts against an event only between two successes of other events. An outage is
therefore one strike at the most, however long it lasts.
"""

from collections import deque
from dataclasses import dataclass, field

from gateway.buffer.protocol import Entry, Outcome
from gateway.config.sections.delivery import Retry
from gateway.delivery.backoff import NEVER, Backoff
from gateway.targets.base import Answer

MOST_SUSPECTS = 512
"""Beyond this, failing events go back to the queue and wait for their turn to be watched."""

_RECENT_SUCCESSES = 100
_ACCEPTED_CHANCE = 1e-9
"""Of making a dead letter of a good event because a flaky target failed it again and again."""


@dataclass(slots=True, eq=False)
class Suspect:
    entry: Entry
    answer: Answer
    failing_since: float
    """An outage that is plainly one starts this anew."""
    state_if_dead: bytes | None = None
    failed_at: float = -NEVER
    due: float = 0.0
    failures: int = 0
    strikes: int = 0
    first_strike_at: float = 0.0
    moments: deque[int] = field(default_factory=lambda: deque(maxlen=64))
    """How many successes the target had had at each strike."""
    is_alone: bool = False
    """Whether no other event was delivered between its last two failures."""
    is_overtaken: bool = False
    """Whether it was overdue when the target took another, so that one more strike decides."""


def poison(suspect: Suspect) -> Outcome:
    why = f"failed {suspect.failures} times while the target took other events"
    detail = ": ".join(filter(None, (why, suspect.answer.detail)))
    return Outcome("dead", "poison", detail, suspect.answer.status, suspect.state_if_dead)


def _counted(suspect: Suspect) -> int:
    return suspect.failures if suspect.is_overtaken else suspect.strikes


class PoisonDetector:
    """Holds the suspects that wait for their next attempt. Times are on the monotonic clock."""

    def __init__(self, retry: Retry, backoff: Backoff) -> None:
        self.retry = retry
        self.backoff = backoff
        self.waiting: dict[Suspect, None] = {}
        self._guilty: set[Suspect] = set()
        self._successes = 0
        self._latest_success_started = self._latest_delivery_started = -NEVER
        self._hiccups: set[int] = set()
        """The recent moments at which the target failed an event that it took later."""

    def failed(self, suspect: Suspect, answer: Answer, now: float) -> bool:
        """Count a failure, and return whether it was blind: no success since the last one."""
        is_strike = self.has_news_for(suspect)
        blind = suspect.failures > 0 and not is_strike
        suspect.is_alone = (
            suspect.failed_at >= self._latest_delivery_started and suspect.failures > 0
        )
        suspect.answer, suspect.failed_at = answer, now
        suspect.failures += 1
        if not blind:
            suspect.moments.append(self._successes)
        if is_strike:
            suspect.strikes += 1
            if suspect.strikes == 1:
                suspect.first_strike_at = now
            has_lasted = now - suspect.first_strike_at >= self.retry.poison_seconds
            is_enough = suspect.strikes >= self.retry.poison_attempts and has_lasted
            if (is_enough or suspect.is_overtaken) and self._beyond_chance(_counted(suspect)):
                self._guilty.add(suspect)
        suspect.due = now + self.backoff.after(suspect.strikes)
        # The strike that can decide is not put off by a long wait.
        if suspect.strikes and now < (
            decides_at := suspect.first_strike_at + self.retry.poison_seconds
        ):
            suspect.due = min(suspect.due, decides_at)
        return blind

    def delivered(self, suspect: Suspect | None, started: float) -> list[Suspect]:
        """Count a delivery, of a suspect or another event, and give up those that it convicts."""
        self._latest_delivery_started = max(self._latest_delivery_started, started)
        return self.succeeded(suspect, started)

    def failed_a_good_event(self) -> None:
        self._hiccups = self._recent({*self._hiccups, self._successes})

    def succeeded(self, suspect: Suspect | None, started: float) -> list[Suspect]:
        """As `delivered`, also for an event that was sent only to test the target."""
        self._successes += 1
        self._latest_success_started = max(self._latest_success_started, started)
        if suspect is not None:
            self._hiccups = self._recent(self._hiccups.union(suspect.moments))
        if not self._guilty:
            return []
        convicted = []
        for each in [s for s in self._guilty if s in self.waiting and self.has_news_for(s)]:
            self._guilty.remove(each)
            if self._beyond_chance(_counted(each)):
                del self.waiting[each]
                convicted.append(each)
        return convicted

    def dismiss(self, suspect: Suspect) -> None:
        self.waiting.pop(suspect, None)
        self._guilty.discard(suspect)

    def has_news_for(self, suspect: Suspect) -> bool:
        return self._latest_success_started > suspect.failed_at

    def next_due(self, next_blind_retry: float) -> tuple[float, Suspect | None]:
        """Return the suspect to retry next, and when."""
        due, _, suspect = min(
            (
                (s.due if self.has_news_for(s) else max(s.due, next_blind_retry), s.failures, s)
                for s in self.waiting
            ),
            key=lambda each: each[:2],
            default=(NEVER, 0, None),
        )
        return due, suspect

    def is_overdue(self, suspect: Suspect, now: float, *, failed_quickly: bool) -> bool:
        """Whether it has failed for so long that a later event may be tried ahead of it.

        An outage may well end during a slow failure, and the later event would then come early.
        """
        retry, lasted = self.retry, now - suspect.failing_since
        is_enough = suspect.failures >= retry.poison_attempts and lasted >= retry.poison_seconds
        waited = lasted >= retry.suspect_seconds or (is_enough and failed_quickly)
        return waited and self._beyond_chance(suspect.failures)

    def _beyond_chance(self, failures: int) -> bool:
        successes = min(self._successes, _RECENT_SUCCESSES) or 1
        flakiness = min(0.95, len(self._recent(self._hiccups)) / successes)
        return flakiness**failures < _ACCEPTED_CHANCE

    def _recent(self, moments: set[int]) -> set[int]:
        return {moment for moment in moments if moment >= self._successes - _RECENT_SUCCESSES}

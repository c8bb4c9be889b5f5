"""Asks a target about another event, to learn whether a failing one or the target is at fault.

While all pending events are related, no other is sent of its own accord. The last one delivered
can be sent again without putting anything out of order, provided that nothing else is under way.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

import structlog

from gateway.buffer.protocol import Entry, Queue
from gateway.delivery.attempt import AttemptResult, Rejected, Taken, TargetDown, Unclear

log = structlog.get_logger()


class WitnessResult(Enum):
    TAKEN = auto()
    TAKEN_AHEAD = auto()
    """A pending event was taken. It stays pending, and is sent again in its turn."""
    REFUSED = auto()
    """The target no longer takes an event that it took before."""
    FAILED_AHEAD = auto()
    """A pending event failed too, and there may be more to try."""
    NONE = auto()

    @property
    def is_taken(self) -> bool:
        return self in (WitnessResult.TAKEN, WitnessResult.TAKEN_AHEAD)


class Witness:
    def __init__(self, queue: Queue, attempt: Callable[[Entry], Awaitable[AttemptResult]]) -> None:
        self._queue = queue
        self._attempt = attempt
        self.is_out = False
        self.reset()

    def reset(self) -> None:
        """The target has taken an event in its turn."""
        self._taken_ahead: Entry | None = None
        self._tried_through: Entry | None = None

    async def ask_last(self) -> WitnessResult:
        with self._alone():
            entry = self._taken_ahead or await self._queue.last_delivered()
            match await self._attempt(entry) if entry else None:
                case Taken():
                    return WitnessResult.TAKEN
                case TargetDown() | Unclear():
                    return WitnessResult.REFUSED
                # A conflict is how some backends say that they have the event already.
                case Rejected(outcome) if outcome.status != 409:
                    return WitnessResult.REFUSED
        return WitnessResult.NONE

    async def ask_ahead(self, failing: Entry, *, again: bool = False) -> WitnessResult:
        """Try the first pending event that has not been, so that no good one is passed over.

        With `again`, the next call starts over once all have been tried.
        """
        with self._alone():
            entry = await self._queue.pending_after(self._tried_through)
            if entry and (entry.job, entry.position) == (failing.job, failing.position):
                entry = await self._queue.pending_after(entry)
            self._tried_through = entry or (None if again else self._tried_through)
            if entry and isinstance(await self._attempt(entry), Taken):
                self._taken_ahead = entry
                return WitnessResult.TAKEN_AHEAD
            if entry:
                return WitnessResult.FAILED_AHEAD
        return WitnessResult.NONE

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self.is_out = True
        try:
            yield
        except Exception as error:  # no evidence either way, and no reason to stop delivering
            log.warning("could not test the target with another event", error=type(error).__name__)
        finally:
            self.is_out = False

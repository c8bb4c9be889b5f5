"""The rewinds that a partition's owner has begun and not completed."""

from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.records import ExpiredLetter, Rewind
from gateway.buffer.order.lane import END


class ActiveRewinds:
    def __init__(self, resumed: Checkpoint) -> None:
        self.done = self.begun = resumed.rewinds_done
        self.end = resumed.rewound_end
        self.widened = resumed.widened
        self.expired: dict[int, ExpiredLetter] = {}
        """By offset, those that are still pending."""
        self._resumed = resumed
        self._firsts: dict[str, int] = {}
        self._token: str | None = None

    def begin(self, rewind_id: int, rewind: Rewind, frontier: int) -> tuple[dict[str, int], int]:
        """Return the next offset to send by job, and how many events that adds to the backlog."""
        jobs, expired = self._resumed.resume(rewind_id, rewind)
        is_new = rewind_id > self._resumed.rewinds_begun
        if is_new:
            self.end = max(self.end, rewind.end, frontier)
        self.begun, self._token = rewind_id, rewind.token
        self.expired |= {each.offset: each for each in expired}
        for job, first in rewind.jobs.items():
            self._firsts[job] = min(first, self._firsts.get(job, END))
        return jobs, rewind.added if is_new else 0

    def covers(self, job: str, offset: int) -> bool:
        return offset >= self._firsts.get(job, END) or offset in self.expired

    def note_repeat(self, job: str, offset: int) -> None:
        """The event is sent again, perhaps because it is related to a rewound one."""
        self.widened |= self._token is not None and not self.covers(job, offset)

    def token(self, job: str, offset: int) -> str | None:
        """Without one, a gateway downstream would take an event's second coming for a duplicate."""
        is_replayed = offset < self.end and (self.widened or self.covers(job, offset))
        return self._token if is_replayed else None

    def end_if_complete(self, firsts: dict[str, int], position: int) -> None:
        """`firsts` holds each job's first pending offset, and all from `position` on is unread."""
        if self._token is None or position < self.end:
            return
        if not any(self.token(job, first) for job, first in firsts.items()):
            self.done, self.end, self.widened, self._token = self.begun, 0, False, None
            self._firsts.clear()

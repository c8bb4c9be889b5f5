"""One job's pending events, at eight bytes each."""

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Collection
from heapq import heappop, heappush

END = 2**62
_COMPACT_AFTER = 4096


class Awaited:
    """Events that lanes can wait for. `owed` is the first whose outcome is not written."""

    __slots__ = ("_waiters", "owed")

    def __init__(self, owed: int) -> None:
        self.owed = owed
        self._waiters: list[tuple[int, int, Lane]] = []

    def _free(self) -> list["Lane"]:
        freed = []
        while self._waiters and self._waiters[0][0] < self.owed:
            freed.append(heappop(self._waiters)[2])
        return freed


class Lane(Awaited):
    """Events finish in order, and their outcomes are written in order.

    `head` is the first event that has not finished. A lane that owes nothing is never used again,
    so `head` and `owed` only grow.
    """

    __slots__ = (
        "_awaited",
        "_finished",
        "_positions",
        "_start",
        "_waits",
        "head",
        "job",
        "last_run",
        "last_undelivered",
    )

    def __init__(self, job: str, position: int) -> None:
        super().__init__(position)
        self.job = job
        self.head = position
        self.last_run: str | None = None
        """That of the event that finished last."""
        self.last_undelivered = -1
        """The position of the latest event that was skipped, dropped or became a dead letter."""
        self._finished = -1
        self._positions = array("q", (position,))
        self._start = 0
        # Made when needed: most lanes never wait, and an empty deque takes 600 bytes.
        self._waits: deque[tuple[int, Awaited, int]] | None = None
        self._awaited: dict[Awaited, int] = {}

    @property
    def tail(self) -> int:
        return self._positions[-1]

    @property
    def waits(self) -> Collection[tuple[int, Awaited, int]]:
        """For each, the position of an event of this lane, and where and for which one it waits."""
        return self._waits or ()

    @property
    def holds_up_others(self) -> bool:
        """Whether another lane waits for an event of this one that has finished."""
        return bool(self._waiters) and self._waiters[0][0] < self.head

    def append(self, position: int) -> None:
        self._positions.append(position)
        self.head = min(self.head, position)

    def first(self, count: int) -> list[int]:
        return self._positions[self._start : self._start + count].tolist()

    def count_after(self, position: int) -> int:
        return len(self._positions) - bisect_right(self._positions, position, self._start)

    def wait_for(self, other: Awaited, position: int) -> bool:
        """Keep the newest event behind one of another lane; False if that goes without saying."""
        if other is self or other.owed > position or self._awaited.get(other, -1) >= position:
            return False
        if self._waits is None:
            self._waits = deque()
        self._waits.append((self.tail, other, position))
        self._awaited[other] = position
        return True

    def is_ready(self) -> bool:
        """Whether the head may be sent. If not, a `written` of another lane returns this one."""
        while self._waits and self._waits[0][0] <= self.head:
            _, other, position = self._waits[0]
            if other.owed <= position:
                heappush(other._waiters, (position, self.head, self))
                return False
            self._waits.popleft()
            if self._awaited[other] == position:
                del self._awaited[other]
        return True

    def pop(self, run: str | None) -> None:
        """Finish the head."""
        self._finished, self.last_run = self.head, run
        self._move_to(self._start + 1)

    def drop_through(self, position: int) -> int:
        """Give up the events up to the position, and return how many. `written` must follow."""
        start = bisect_right(self._positions, position, self._start)
        dropped = start - self._start
        self.last_undelivered = position
        self._move_to(start)
        return dropped

    def written(self, position: int) -> list["Lane"]:
        """Return the lanes that were waiting for the outcomes up to this one."""
        self.owed = self.head if position >= self._finished else max(self.owed, position + 1)
        return self._free()

    def _move_to(self, start: int) -> None:
        self._start = start
        left = len(self._positions) - start
        self.head = self._positions[start] if left else END
        if left and start > max(_COMPACT_AFTER, left):
            del self._positions[:start]
            self._start = 0

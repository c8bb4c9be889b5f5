"""Reads of one table that say the same of it, and so need no order among themselves.

That holds only once the target has taken one of them: Marquez makes several versions of a table
that it first hears of in several requests at once. The first read may be skipped or become a dead
letter, so until one has been delivered they go one at a time.
"""

from gateway.buffer.order.lane import END, Awaited, Lane

_Member = tuple[int, Lane, bool]
"""A read's position and lane, and whether it is certain to be sent with the table."""


class Reading(Awaited):
    """`owed` is the position of the read whose turn it is."""

    __slots__ = ("_members", "_turn", "is_told", "key", "says")

    def __init__(self, key: int, says: int, *, is_told: bool) -> None:
        super().__init__(END)
        self.key, self.says, self.is_told = key, says, is_told
        self._members: list[_Member] = []
        self._turn = 0

    def __len__(self) -> int:
        return len(self._members)

    @property
    def leader(self) -> Lane:
        return self._members[self._turn][1]

    def append(self, position: int, lane: Lane, *, tells: bool) -> None:
        self._members.append((position, lane, tells))
        self.owed = min(self.owed, position)

    def pass_turn(self, *, was_delivered: bool) -> list[Lane]:
        """The leader's outcome is written. Return the lanes that were waiting for that."""
        self.is_told = was_delivered and self._members[self._turn][2]
        self._turn += 1
        if self.is_told or self._turn == len(self._members):
            self._members, self._turn = [], 0
        self.owed = self._members[self._turn][0] if self._members else END
        return self._free()

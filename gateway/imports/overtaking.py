"""Which live events a target must get again, because imported ones came after them.

An event's place is its position in the buffer, or its latest copy's. A live event is overtaken
by an imported one that is related, older, and placed after it; and by the copy of an earlier
related live event that is placed after it. So the buffer's content is all that is needed to tell,
also after a crash halfway through the copies.
"""

from collections.abc import Iterator
from math import inf

from gateway.events.model import epoch_seconds
from gateway.events.relations import Relations

_ANY, _ALL = "any event", "an event that is related to all"

Key = tuple[int, bool] | str
"""A relation's key, and whether it is had exclusively."""


class Overtaking:
    def __init__(self) -> None:
        self._imported: dict[Key, tuple[float, int]] = {}
        """The newest event time and the last place, of the imported events that have a key."""
        self._copies: dict[Key, int] = {}
        """The last place of a copy that has a key, among the live events judged so far."""
        self._chosen: set[Key] = set()

    def add_imported(self, relations: Relations, event_time: str, place: int) -> None:
        said_at = epoch_seconds(event_time, -inf)
        for key in _own(relations):
            newest, last = self._imported.get(key, (-inf, 0))
            self._imported[key] = max(newest, said_at), max(last, place)

    def start_over(self) -> None:
        """The live events will be judged again from the first."""
        self._copies.clear()
        self._chosen.clear()

    def judge(
        self, relations: Relations, event_time: str, position: int, copied_at: int | None
    ) -> bool:
        """Is shown the live events in order, and returns whether one must be sent again."""
        said_at = epoch_seconds(event_time, inf)
        place = copied_at or position
        for key in _related(relations):
            newest, last = self._imported.get(key, (inf, 0))
            if (
                key in self._chosen
                or self._copies.get(key, 0) > place
                or (said_at > newest and last > place)
            ):
                self._chosen.update(_own(relations))
                return True
        if copied_at is not None:
            for key in _own(relations):
                self._copies[key] = max(copied_at, self._copies.get(key, 0))
        return False

    def copies_placed(self, through: int) -> None:
        """All that `judge` chose have been stored again, at positions up to this one."""
        self._copies.update(dict.fromkeys(self._chosen, through + 1))
        self._chosen.clear()


def _own(relations: Relations) -> Iterator[Key]:
    yield from (_ANY, _ALL) if relations.to_all else (_ANY,)
    yield from ((key, True) for key in relations.exclusive)
    yield from ((key, False) for key in relations.shared)


def _related(relations: Relations) -> Iterator[Key]:
    yield _ANY if relations.to_all else _ALL
    yield from ((key, True) for key in (*relations.exclusive, *relations.shared))
    yield from ((key, False) for key in relations.exclusive)

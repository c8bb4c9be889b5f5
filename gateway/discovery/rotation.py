"""Which tables one refresh loads. Each costs Gravitino a request to its metastore, and a write."""

from bisect import bisect_right
from collections.abc import Collection, Container


class Rotation:
    def __init__(self, reloads: int, last_reloaded: str = "") -> None:
        self.last_reloaded = last_reloaded
        self._reloads = reloads
        self._failed: dict[str, None] = {}
        """The one that failed longest ago comes first."""

    def choose(self, listed: Collection[str], located: Container[str]) -> list[str]:
        """Return all new tables, then a share of those that failed, then of those known."""
        self._failed = {name: None for name in self._failed if name in listed}
        others = sorted(name for name in listed if name not in self._failed)
        new = [name for name in others if name not in located]
        old = [name for name in others if name in located]
        start = bisect_right(old, self.last_reloaded)
        due = (old[start:] + old[:start])[: self._reloads]
        if due:
            self.last_reloaded = due[-1]
        return [*new, *list(self._failed)[: self._reloads], *due]

    def note(self, name: str, *, failed: bool) -> None:
        self._failed.pop(name, None)
        if failed:
            self._failed[name] = None

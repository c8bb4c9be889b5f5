"""The shaping state of one target's runs in this replica, and what Kafka lacks of it. No I/O."""

import time
from collections import OrderedDict
from collections.abc import Callable, Container

from msgspec import Struct
from msgspec.structs import replace

from gateway.buffer.protocol import Outcome

MOST_BYTES = 64 * 1024**2
KEPT_SECONDS = 7 * 24 * 3600
RENEW_SECONDS = 3600
_ENTRY_BYTES = 384


class KeptState(Struct, frozen=True, array_like=True, gc=False):
    """The order of the fields is the stored format."""

    state: bytes
    """Empty for one that is to be deleted."""
    partition: int
    """That of the event which set it. Only its owner writes or deletes it."""
    at: float = 0
    is_shared: bool = False
    """It is under another key than its event's run, so events of other partitions may ask."""
    version: tuple[int, int] = (0, 0)
    """Once stored: the `Tenure.owner` that wrote it, and the number of that owner's write."""


class KeptStates:
    def __init__(self, held: Container[int] = ()) -> None:
        self.held = held
        """The partitions whose states this replica writes."""
        self.unwritten: dict[str, KeptState] = {}
        """In the order of their last change."""
        self._kept: OrderedDict[str, KeptState] = OrderedDict()
        """In the order of their last use."""
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._kept or self.unwritten)

    def get(self, key: str) -> bytes | None:
        if key not in self._kept:
            return None
        self._kept.move_to_end(key)
        return self._kept[key].state

    def peek(self, key: str) -> KeptState | None:
        return self._kept.get(key)

    def with_deletions(self) -> dict[str, KeptState]:
        return {**self._kept, **self.unwritten}

    def finished(self, run: str | None, partition: int, outcome: Outcome) -> None:
        if run and outcome.run_state is not None:
            self.change(run, KeptState(outcome.run_state, partition, time.time()))
        elif run and (kept := self._kept.get(run)) and time.time() - kept.at > RENEW_SECONDS:
            # That of a streaming run may never change, and must not expire while the run goes on.
            self.change(run, replace(kept, at=time.time()))
        for key, state in outcome.other_states:
            self.change(key, KeptState(state, partition, time.time(), is_shared=True))

    def change(self, key: str, kept: KeptState) -> None:
        self.put(key, kept)
        if kept.partition in self.held:
            self.unwritten[key] = kept
        self.trim()

    def put(self, key: str, kept: KeptState | None) -> None:
        """Take in what Kafka has already."""
        self.unwritten.pop(key, None)
        if old := self._kept.pop(key, None):
            self._bytes -= _size(key, old)
        if kept and kept.state:
            self._kept[key] = kept
            self._bytes += _size(key, kept)

    def trim(self, before: float = 0) -> None:
        """Delete the states used longest ago, while they are too many or older than `before`."""
        while self._kept:
            key, kept = next(iter(self._kept.items()))
            if self._bytes <= MOST_BYTES and kept.at >= before:
                break
            self.put(key, None)
            if kept.partition in self.held:
                self.unwritten[key] = KeptState(b"", kept.partition)

    def merge(self, loaded: "KeptStates", but_for: Container[int]) -> None:
        """Add what was read from Kafka; what is known here of the partitions `but_for` is newer."""
        for key, kept in loaded.with_deletions().items():
            known = self._kept.get(key)
            if kept.partition in but_for or (known and known.partition in but_for):
                continue
            self.put(key, kept)
            if key in loaded.unwritten:
                self.unwritten[key] = kept
        # Otherwise the old runs of a new partition would push out those that are under way here.
        self._kept = OrderedDict(sorted(self._kept.items(), key=lambda each: each[1].at))
        self.trim()

    def forget(self, unwanted: Callable[[KeptState], bool]) -> None:
        """Drop states from memory, and leave them as they are in Kafka."""
        for key in [key for key, kept in self._kept.items() if unwanted(kept)]:
            self.put(key, None)

    def mark_all_unwritten(self) -> None:
        self.unwritten = {key: x for key, x in self._kept.items() if x.partition in self.held}


def _size(key: str, kept: KeptState) -> int:
    return len(key) + len(kept.state) + _ENTRY_BYTES

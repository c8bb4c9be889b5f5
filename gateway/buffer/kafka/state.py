"""This replica's view of the state topic."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable

from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.offset_ranges import NO_END
from gateway.buffer.kafka.producer import Outgoing, Producer
from gateway.buffer.kafka.records import (
    Fact,
    Layout,
    Letter,
    NewerFormat,
    Pause,
    Place,
    Purged,
    Registration,
    Rewind,
    SavedCommits,
    decode_fact,
    encode,
    key_of,
)

WRITE_SECONDS = 10
_WRITES_AT_ONCE = 1000


class TargetState:
    def __init__(self) -> None:
        self.registration: Registration | None = None
        self.saved_commits: SavedCommits | None = None
        self.paused = False
        self.rewinds: dict[int, Rewind] = {}
        """By id, oldest first."""
        self.letters: dict[int, Letter] = {}
        """By id, oldest first."""
        self.letter_for: dict[Place, Letter] = {}
        self.letter_bytes = 0
        self.purged: dict[Place, Purged] = {}

    def rewinds_of(self, partition: int, after: int) -> dict[int, Rewind]:
        return {
            number: rewind
            for number, rewind in self.rewinds.items()
            if rewind.partition == partition and number > after
        }

    def add(self, fact: Fact, offset: int) -> None:
        match fact:
            case Registration():
                self.registration = fact
            case SavedCommits():
                self.saved_commits = fact
            case Pause():
                self.paused = True
            case Rewind():
                self.rewinds[offset] = fact
            case Purged():
                self.purged[fact.event] = fact
            case Letter():
                self.letters[fact.body] = self.letter_for[fact.event] = fact
                self.letter_bytes += fact.size

    def remove(self, fact: Fact, offset: int) -> None:
        match fact:
            case Registration():
                self.registration = None
            case SavedCommits():
                self.saved_commits = None
            case Pause():
                self.paused = False
            case Rewind():
                del self.rewinds[offset]
            case Purged():
                del self.purged[fact.event]
            case Letter():
                del self.letters[fact.body]
                self.letter_bytes -= fact.size
                if self.letter_for.get(fact.event) is fact:
                    del self.letter_for[fact.event]


class StateTopic:
    def __init__(self, cluster: Cluster, producer: Producer, changed: Callable[[], None]) -> None:
        self.partitions = 0
        """How many partitions hold events; 0 until a gateway has set the buffer up."""
        self.targets: defaultdict[str, TargetState] = defaultdict(TargetState)
        self.unreadable = False
        """Set at a record of a newer format, which for all we know is a pause or a rewind."""
        self._cluster = cluster
        self._access = cluster.access
        self._producer = producer
        self._changed = changed
        self._facts: dict[bytes, tuple[Fact, int]] = {}
        self._position = 0
        self._reading = asyncio.Lock()

    @property
    def registrations(self) -> dict[str, Registration]:
        return {name: each.registration for name, each in self.targets.items() if each.registration}

    async def sync(self) -> None:
        """Catch up with all that was written before the call. Raises `NewerFormat`."""
        async with self._reading:
            before = self._position
            try:
                async for message in self._cluster.read(self._access.state, 0, before, NO_END):
                    self._apply(message.key or b"", decode_fact(message.value), message.offset)
                    self._position = message.offset + 1
            except NewerFormat:
                self.unreadable = True
                raise
            finally:
                if self._position != before:
                    self._changed()

    async def put(self, *facts: Fact) -> None:
        await self._write(
            [(self._access.state, 0, key_of(fact).encode(), encode(fact)) for fact in facts]
        )

    async def delete(self, facts: Iterable[Fact], body_keys: Iterable[str] = ()) -> None:
        """Delete facts, and after them the dead letters' events that they named."""
        await self._write([(self._access.state, 0, key_of(each).encode(), None) for each in facts])
        await self._write([(self._access.letters, 0, key.encode(), None) for key in body_keys])

    async def _write(self, messages: list[Outgoing]) -> None:
        for start in range(0, len(messages), _WRITES_AT_ONCE):
            await self._producer.write(messages[start : start + _WRITES_AT_ONCE], WRITE_SECONDS)
        if messages:
            await self.sync()

    def _apply(self, key: bytes, fact: Fact | None, offset: int) -> None:
        replaced, replaced_at = self._facts.pop(key, (None, 0))
        if replaced is not None and not isinstance(replaced, Layout):
            self.targets[replaced.target].remove(replaced, replaced_at)
        if isinstance(fact, Layout):
            self.partitions = fact.partitions
        elif fact is not None:
            self._facts[key] = (fact, offset)
            self.targets[fact.target].add(fact, offset)

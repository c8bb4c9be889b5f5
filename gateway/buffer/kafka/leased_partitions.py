"""The partitions that this replica delivers from, and the entries it has read from them."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import cast

from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.partition import KafkaEntry, Partition


class LeasedPartitions:
    """Entries may be sent only under a lease, which ends well before the group's session can.

    The rest of the session is for requests that are under way. One that outlasts even that is
    overdue: the partition's next owner may have sent newer events before it arrived.
    """

    def __init__(self, session_seconds: float) -> None:
        self.partitions: dict[int, Partition] = {}
        self.wake: Callable[[], None] = lambda: None
        self.lent: dict[str, KafkaEntry] = {}
        """By purpose, the latest entry that was given out to test the target with."""
        self.bodies_wanted = asyncio.Event()
        self.commit_wanted = asyncio.Event()
        self._session_seconds = session_seconds
        self._turns: deque[Partition] = deque()
        self._strays: set[KafkaEntry] = set()
        """Entries that were still out when their partition was given up."""
        self._leased_until = 0.0
        self._session_ends = 0.0
        self._expiry: asyncio.TimerHandle | None = None
        self._overdue_at: dict[KafkaEntry, float] = {}
        self._came_back = asyncio.Event()

    @property
    def leased(self) -> bool:
        return time.monotonic() < self._leased_until

    def checkpoints(self) -> dict[int, Checkpoint]:
        return {number: each.checkpoint() for number, each in self.partitions.items()}

    def take_up(self, partitions: list[Partition]) -> None:
        self.partitions = {each.number: each for each in partitions}
        self._turns = deque(partitions)

    def take(self) -> KafkaEntry | None:
        """The partitions take turns."""
        for _ in range(len(self._turns)):
            partition = self._turns[0]
            self._turns.rotate(-1)
            if self._strays and any(each.partition == partition.number for each in self._strays):
                continue
            entry = partition.take()
            if partition.wanted:
                self.bodies_wanted.set()
            if entry:
                return entry
            if not self.commit_wanted.is_set() and partition.wants_commit:
                self.commit_wanted.set()
        return None

    def holder_of(self, entry: KafkaEntry) -> Partition | None:
        partition = self.partitions.get(entry.partition)
        return partition if partition and partition.is_out(entry) else None

    def lend(self, purpose: str, entry: KafkaEntry) -> KafkaEntry | None:
        """Let an event be sent out of turn, while another is out and the lease lasts."""
        self.lent[purpose] = entry
        return entry if self.leased else None

    def renew(self, asked_at: float) -> None:
        """The group confirmed this member, in answer to a request that was sent at `asked_at`."""
        self._end_lease()
        self._session_ends = asked_at + self._session_seconds
        self._leased_until = asked_at + self._session_seconds / 3
        seconds = self._leased_until - time.monotonic()
        self._expiry = asyncio.get_running_loop().call_later(seconds, self.withdraw_all)
        self.wake()

    def withdraw_all(self) -> None:
        self._end_lease()
        self._expect_back_by(self._session_ends)
        for partition in self.partitions.values():
            partition.recall()
        for entry in self.lent.values():
            entry.withdrawn = True
        self.wake()

    async def wait_for_entries(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._out():
                    self._came_back.clear()
                    await self._came_back.wait()

    def give_up(self) -> None:
        self.withdraw_all()
        self._expect_back_by(0)
        self._strays.update(self._out())
        self.take_up([])

    def came_back(self, entry: KafkaEntry) -> bool:
        """Note that a withdrawn entry was finished or released, and say if it is overdue."""
        self._came_back.set()
        self._strays.discard(entry)
        self.wake()
        overdue_at = self._overdue_at.pop(entry, None)
        return overdue_at is not None and time.monotonic() > overdue_at

    def _end_lease(self) -> None:
        self._leased_until = 0.0
        if self._expiry:
            self._expiry.cancel()

    def _out(self) -> list[KafkaEntry]:
        out = [entry for each in self.partitions.values() for entry in each.schedule.out.values()]
        return [*cast("list[KafkaEntry]", out), *self._strays]

    def _expect_back_by(self, moment: float) -> None:
        for entry in self._out():
            self._overdue_at[entry] = min(moment, self._overdue_at.get(entry, moment))

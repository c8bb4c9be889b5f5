"""The shaping state of one target's recent runs, in front of the table that holds them all."""

import sqlite3
import time
from collections import OrderedDict
from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from gateway.buffer.protocol import Outcome, Unavailable
from gateway.buffer.sqlite import reading
from gateway.buffer.sqlite.thread import DatabaseThread

_CACHED_BYTES = 2 * 1024 * 1024
_ENTRY_BYTES = 256
_RENEW_SECONDS = 3600
_NO_STATE = b"", inf
"""Cached too, since ordering a run's first event and preparing it both ask."""


class RunStates:
    def __init__(
        self, reader: DatabaseThread, loop_reader: Callable[[], sqlite3.Connection], target: int
    ) -> None:
        self._reader = reader
        self._loop_reader = loop_reader
        self._target = target
        self._cache: OrderedDict[str, tuple[bytes, float]] = OrderedDict()
        self._cached_bytes = 0
        # The cache may let these go before the table has them.
        self._unwritten: dict[str, bytes] = {}

    async def get(self, run: str) -> bytes | None:
        try:
            return self.peek(run)
        except Unavailable:
            found = await self._reader.call(reading.run_state, self._target, run)
            return found[0] if found else None

    def peek(self, run: str) -> bytes | None:
        """Reads on the event loop, since every new run asks and a thread costs more than this.

        For those it reads only an index that is in constant use, and it waits for no lock.
        """
        if (state := self._unwritten.get(run)) is not None:
            return state
        if run in self._cache:
            self._cache.move_to_end(run)
            return self._cache[run][0] or None
        try:
            found = reading.run_state(self._loop_reader(), self._target, run)
        except sqlite3.Error as error:
            raise Unavailable(f"buffer: {error}") from error
        self._remember(run, *found or _NO_STATE)
        return found[0] if found else None

    def finished(self, run: str, outcome: Outcome) -> Outcome:
        """Note the outcome's states, and return the outcome to be written."""
        for key, state in outcome.other_states:
            self._keep(key, state)
        if outcome.run_state is None:
            # The table forgets the states written longest ago. That of a streaming run may never
            # change, so it is written again now and then.
            cached = self._cache.get(run)
            if cached is None or abs(time.time() - cached[1]) < _RENEW_SECONDS:
                return outcome
            state = cached[0]
            outcome = replace(outcome, run_state=state)
        else:
            state = outcome.run_state
        self._keep(run, state)
        return outcome

    def written(self, run: str, outcome: Outcome) -> None:
        for key, state in ((run, outcome.run_state), *outcome.other_states):
            if state is not None and self._unwritten.get(key) is state:
                del self._unwritten[key]

    def _keep(self, key: str, state: bytes) -> None:
        self._unwritten[key] = state
        self._remember(key, state, time.time())

    def _remember(self, run: str, state: bytes, written_at: float) -> None:
        if old := self._cache.pop(run, None):
            self._cached_bytes -= len(old[0]) + _ENTRY_BYTES
        self._cache[run] = state, written_at
        self._cached_bytes += len(state) + _ENTRY_BYTES
        while self._cached_bytes > _CACHED_BYTES:
            _, (oldest, _) = self._cache.popitem(last=False)
            self._cached_bytes -= len(oldest) + _ENTRY_BYTES

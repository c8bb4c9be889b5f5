"""One attempt at one event: prepare it for the target, send it, and say how that went."""

import asyncio
import gc
from collections import Counter
from collections.abc import Awaitable, Mapping
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from msgspec import Struct

from gateway.buffer.protocol import Entry, Outcome, Queue, Unavailable
from gateway.delivery.pipeline import Pipeline, Prepared
from gateway.delivery.turnstile import Turnstile
from gateway.events.packing import pack, unpack
from gateway.events.verdicts import why_dead
from gateway.targets.protocol import Answer, Sender, Verdict
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied

_HUGE_EVENT_BYTES = 4 * 1024 * 1024
_SMALL_EVENT_BYTES = 32 * 1024
_LONGEST_DETAIL = 2000
_DELIVERED = Outcome("delivered")

# Targets that keep up ask for the same event within moments of each other.
_unpack_small = lru_cache(maxsize=64)(unpack)


class Attempt(Struct, frozen=True, gc=False):
    result: Outcome | Answer | None
    """An outcome if that settles the event, the answer if not, None if it was withdrawn."""
    edits: Counter[str] | None = None


class Courier:
    def __init__(
        self, pipeline: Pipeline, sender: Sender, worker: Worker, turnstile: Turnstile
    ) -> None:
        self.pipeline = pipeline
        self.sender = sender
        self._worker = worker
        self._turnstile = turnstile
        self._huge = asyncio.Lock()

    def attempt(
        self, queue: Queue, entry: Entry, unfinished_states: Mapping[str, bytes] | None = None
    ) -> Awaitable[Attempt]:
        """`unfinished_states` holds run states that the queue has not been given yet."""
        attempt = self._attempt if entry.size <= LARGE_EVENT_BYTES else self._attempt_large
        return attempt(queue, entry, unfinished_states)

    async def _attempt_large(
        self, queue: Queue, entry: Entry, unfinished_states: Mapping[str, bytes] | None
    ) -> Attempt:
        # Huge ones go one at a time, or a slow target would hold `concurrency` of them in memory.
        async with self._huge if entry.size > _HUGE_EVENT_BYTES else nullcontext():
            attempt = await self._attempt(queue, entry, unfinished_states)
        if isinstance(attempt.result, Answer):
            # An exception's frames form cycles that hold the body, and the collector counts
            # objects, not bytes: left to itself it would let each retry keep a copy.
            asyncio.get_running_loop().call_soon(gc.collect)
        return attempt

    async def _attempt(
        self, queue: Queue, entry: Entry, unfinished_states: Mapping[str, bytes] | None
    ) -> Attempt:
        try:
            packed = entry.packed or await queue.load(entry)
            state = None
            if entry.run_id and self.pipeline.stateful:
                state = unfinished_states.get(entry.run_id) if unfinished_states else None
                state = state or await queue.run_state(entry.run_id)
        except Unavailable as error:
            return Attempt(None if entry.withdrawn else Answer(Verdict.UNWELL, detail=str(error)))
        arguments = self.pipeline, packed, entry.size, entry.key_name, entry.position, state
        try:
            if entry.size + len(state or b"") > LARGE_EVENT_BYTES:
                prepared = await self._worker.run(_prepare_packed, *arguments)
                if isinstance(prepared, Prepared):
                    prepared.bodies[:] = await asyncio.to_thread(list, map(unpack, prepared.bodies))
            else:
                if admission := self._turnstile.enter(entry.size, entry.accepted_at):
                    await admission
                prepared = _prepare(*arguments)
        except WorkerDied as error:
            return Attempt(Answer(Verdict.UNCLEAR, detail=str(error)))
        except OSError as error:
            return Attempt(Answer(Verdict.UNWELL, detail=f"no process for large events: {error}"))
        if isinstance(prepared, Outcome):
            return Attempt(prepared)
        return Attempt(await self._send(entry, prepared), prepared.edits)

    async def _send(self, entry: Entry, prepared: Prepared) -> Outcome | Answer | None:
        if prepared.skipped:
            return Outcome("skipped", prepared.skipped, prepared.detail, None, prepared.run_state)
        for body in prepared.bodies:
            if entry.withdrawn:
                return None
            answer = await self.sender.send(body, entry.replay)
            if answer.verdict is Verdict.BAD_EVENT:
                # Its run state is not kept: datasets carried from it could spoil later events.
                return Outcome("dead", "rejected", answer.detail, answer.status)
            if answer.verdict is not Verdict.DELIVERED:
                return answer
        if prepared.run_state is None:
            return _DELIVERED
        return Outcome("delivered", run_state=prepared.run_state)


def _prepare(
    pipeline: Pipeline, packed: bytes, size: int, key_name: str, position: int, state: bytes | None
) -> Prepared | Outcome:
    try:
        body = _unpack_small(packed) if size <= _SMALL_EVENT_BYTES else unpack(packed)
        return pipeline.prepare(body, key_name, position, state)
    except Exception as error:
        reason, detail = why_dead(error)
        return Outcome("dead", reason, detail[:_LONGEST_DETAIL])


def _prepare_packed(*arguments: Any) -> Prepared | Outcome:
    """Unpickling a large body would stall the event loop; unpacking it in a thread does not."""
    prepared = _prepare(*arguments)
    if isinstance(prepared, Prepared):
        prepared.bodies[:] = map(pack, prepared.bodies)
    return prepared

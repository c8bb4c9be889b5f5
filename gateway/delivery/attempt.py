"""One attempt at one event: prepare it for the target, send it, and say how that went."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.buffer.protocol import Entry, Outcome, Queue, Unavailable
from gateway.events.codec import CACHED_BODIES, LARGEST_CACHED_BODY
from gateway.events.packing import pack, unpack
from gateway.events.verdicts import Damaged, why_dead
from gateway.targets.base import Answer, Sender, Verdict
from gateway.transform.pipeline import Pipeline, Prepared
from gateway.workers import LARGE_EVENT_BYTES, Worker, WorkerDied

_HUGE_EVENT_BYTES = 4 * 1024 * 1024
_LONGEST_DETAIL = 2000

_States = dict[str, bytes | None]

# Unpacking for each of three targets is 4% of an event's CPU.
_unpack_cached = lru_cache(CACHED_BODIES)(unpack)


class Attempt(Struct, frozen=True, gc=False):
    result: Outcome | Answer | None
    """An outcome if that settles the event, the answer if not, None if it was withdrawn."""
    edits: Counter[str] | None = None
    state_if_dead: bytes | None = None
    """For an unclear answer: the run state to store if the event is judged to be bad."""


class Attempter:
    def __init__(
        self,
        pipeline: Pipeline,
        sender: Sender,
        worker: Worker,
        before_send: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`before_send` returns once this process may begin a request."""
        self._before_send = before_send
        self.pipeline = pipeline
        self.sender = sender
        self._worker = worker
        self._huge = asyncio.Lock()

    async def attempt(self, queue: Queue, entry: Entry) -> Attempt:
        if entry.is_damaged:
            damage = Damaged("its key name, job or type fails the checksum")
            return Attempt(Outcome("dead", *why_dead(damage)))
        # Huge ones go one at a time, or a slow target would hold `concurrency` of them in memory.
        async with self._huge if entry.size > _HUGE_EVENT_BYTES else nullcontext():
            return await self._attempt(queue, entry)

    async def _attempt(self, queue: Queue, entry: Entry) -> Attempt:
        try:
            packed = entry.packed or await queue.load(entry)
            run = entry.run if self.pipeline.stateful else None
            state = await queue.run_state(run) if run else None
        except Unavailable as error:
            return Attempt(
                None if entry.withdrawn else Answer(Verdict.UNAVAILABLE, detail=str(error))
            )
        try:
            others: _States = {}
            prepared = await self._prepare(entry, packed, state, others)
            while isinstance(prepared, Prepared) and prepared.needs_states:
                others |= {key: await queue.run_state(key) for key in prepared.needs_states}
                prepared = await self._prepare(entry, packed, state, others)
        except Unavailable as error:
            return Attempt(Answer(Verdict.UNAVAILABLE, detail=str(error)))
        except WorkerDied as error:
            return Attempt(Answer(Verdict.UNCLEAR, detail=str(error)))
        except OSError as error:
            return Attempt(
                Answer(Verdict.UNAVAILABLE, detail=f"no process for large events: {error}")
            )
        result: Outcome | Answer | None
        if isinstance(prepared, Outcome):
            result, edits = prepared, None
        else:
            result, edits = await self._send(entry, prepared), prepared.edits
        if isinstance(result, Outcome) and result.state == "dead":
            result = replace(result, run_state=await self._state_if_dead(entry, packed, state))
        elif isinstance(result, Answer) and result.verdict is Verdict.UNCLEAR:
            return Attempt(result, edits, await self._state_if_dead(entry, packed, state))
        return Attempt(result, edits)

    async def _state_if_dead(
        self, entry: Entry, packed: bytes, state: bytes | None
    ) -> bytes | None:
        if not (entry.run and self.pipeline.stateful):
            return None
        arguments = self.pipeline, packed, entry.position, state
        # An event that is damaged, or kills the worker, tells nothing of its run.
        with suppress(Exception):
            if entry.size + len(state or b"") > LARGE_EVENT_BYTES:
                return await self._worker.run(_packed_state_if_dead, *arguments)
            return _packed_state_if_dead(*arguments)
        return None

    async def _prepare(
        self, entry: Entry, packed: bytes, state: bytes | None, others: _States
    ) -> Prepared | Outcome:
        position, at = entry.position, entry.accepted_at
        arguments = self.pipeline, packed, entry.key_name, position, state, at, others
        if (
            entry.size + sum(len(each or b"") for each in (state, *others.values()))
            > LARGE_EVENT_BYTES
        ):
            prepared = await self._worker.run(_prepare_packed, *arguments)
            if isinstance(prepared, Prepared):
                prepared.bodies[:] = await asyncio.to_thread(list, map(unpack, prepared.bodies))
            return prepared
        prepared = _prepare(
            _unpack_cached if entry.size <= LARGEST_CACHED_BODY else unpack, *arguments
        )
        # Preparing several events and then sending them all takes 11% less CPU.
        await asyncio.sleep(0)
        return prepared

    async def _send(self, entry: Entry, prepared: Prepared) -> Outcome | Answer | None:
        states = prepared.run_state, prepared.other_states
        if prepared.skipped:
            return Outcome("skipped", prepared.skipped, prepared.detail, None, *states)
        for body in prepared.bodies:
            if self._before_send:
                await self._before_send()
            if entry.withdrawn:
                return None
            answer = await self.sender.send(body, entry.job, entry.replay)
            if answer.verdict is Verdict.BAD_EVENT:
                return Outcome("dead", answer.reason, answer.detail, answer.status)
            if answer.verdict is not Verdict.DELIVERED:
                return answer
        return Outcome("delivered", "", prepared.detail, None, *states)


def _prepare(
    body_of: Callable[[bytes], bytes], pipeline: Pipeline, packed: bytes, *arguments: Any
) -> Prepared | Outcome:
    try:
        return pipeline.prepare(body_of(packed), *arguments)
    except Exception as error:
        reason, detail = why_dead(error)
        return Outcome("dead", reason, detail[:_LONGEST_DETAIL])


def _packed_state_if_dead(
    pipeline: Pipeline, packed: bytes, position: int, state: bytes | None
) -> bytes | None:
    return pipeline.state_if_dead(unpack(packed), position, state)


def _prepare_packed(*arguments: Any) -> Prepared | Outcome:
    """Unpickling a large body would stall the event loop; unpacking it in a thread does not."""
    prepared = _prepare(unpack, *arguments)
    if isinstance(prepared, Prepared):
        prepared.bodies[:] = map(pack, prepared.bodies)
    return prepared

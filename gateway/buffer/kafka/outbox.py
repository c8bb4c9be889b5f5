"""Writes what `finish` cannot wait for, and keeps trying until it is durable."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from gateway.buffer.kafka.event_record import encode_event
from gateway.buffer.kafka.partition import KafkaEntry
from gateway.buffer.kafka.producer import Producer
from gateway.buffer.kafka.records import Letter, NewerFormat, Place, Rewind
from gateway.buffer.kafka.state import WRITE_SECONDS, StateTopic
from gateway.buffer.protocol import Outcome, Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS

log = structlog.get_logger()

_LETTERS_AT_ONCE = 200
_CLOSING_SECONDS = 1
_LONGEST_DETAIL = 4000

_Result = TypeVar("_Result")


class _NewLetter(NamedTuple):
    entry: KafkaEntry
    outcome: Outcome
    at: float


class Outbox:
    """One target's dead letters and repairs on their way to Kafka."""

    def __init__(
        self,
        target: str,
        topic: str,
        producer: Producer,
        state: StateTopic,
        on_stored: Callable[[KafkaEntry], None],
    ) -> None:
        self._target = target
        self._topic = topic
        self._producer = producer
        self._state = state
        self._on_stored = on_stored
        self._new: list[_NewLetter] = []
        self._outdated: list[Letter] = []
        self._repairs: list[Rewind] = []
        self._writing: asyncio.Task[None] | None = None

    def add_dead_letter(self, entry: KafkaEntry, outcome: Outcome) -> None:
        """Make a dead letter, and call `on_stored` once it is durable."""
        self._new.append(_NewLetter(entry, outcome, time.time()))
        self._begin()

    def retract(self, letter: Letter) -> None:
        """Delete the letter of an event that was sent again and has a new outcome."""
        self._outdated.append(letter)
        self._begin()

    def repair(self, entry: KafkaEntry) -> None:
        """Have this event and its later relatives sent again: it may have arrived after them."""
        self._repairs.append(
            Rewind(
                target=self._target,
                partition=entry.partition,
                token=secrets.token_hex(8),
                jobs={entry.job: entry.position},
                end=entry.position + 1,
                added=1,
            )
        )
        self._begin()

    async def flush(self, seconds: float) -> None:
        if self._writing:
            await asyncio.wait([self._writing], timeout=seconds)

    async def aclose(self) -> None:
        """A letter that is not written by now is made again by the partition's next owner."""
        await self.flush(_CLOSING_SECONDS)
        if self._writing:
            self._writing.cancel()

    def _begin(self) -> None:
        if self._writing is None:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._new or self._outdated or self._repairs:
                # A letter's replacement is always written before the letter is deleted.
                new, self._new = self._new, []
                outdated, self._outdated = self._outdated, []
                repairs, self._repairs = self._repairs, []
                await self._persist(partial(self._state.put, *repairs))
                for start in range(0, len(new), _LETTERS_AT_ONCE):
                    await self._write_letters(new[start : start + _LETTERS_AT_ONCE])
                body_keys = [letter.body_key for letter in outdated]
                await self._persist(partial(self._state.delete, outdated, body_keys))
        finally:
            self._writing = None

    async def _write_letters(self, new: list[_NewLetter]) -> None:
        letters = await self._persist(partial(self._write_bodies, new))
        await self._persist(partial(self._state.put, *letters))
        for letter in new:
            self._on_stored(letter.entry)

    async def _write_bodies(self, new: list[_NewLetter]) -> list[Letter]:
        # New keys for each attempt: an earlier one that is written late must not replace this one.
        keys = [secrets.token_hex(12) for _ in new]
        messages = [
            (self._topic, 0, key.encode(), encode_event(letter.entry.record))
            for key, letter in zip(keys, new, strict=True)
        ]
        written = await self._producer.write(messages, WRITE_SECONDS)
        return [
            Letter(
                target=self._target,
                event=Place(entry.partition, entry.position),
                body=body.offset,
                body_key=key,
                size=len(entry.record.packed),
                summary=entry.record.summary,
                status=outcome.status,
                reason=outcome.reason,
                detail=outcome.detail[:_LONGEST_DETAIL].encode(errors="replace").decode(),
                at=at,
            )
            for (entry, outcome, at), key, body in zip(new, keys, written, strict=True)
        ]

    async def _persist(self, write: Callable[[], Awaitable[_Result]]) -> _Result:
        async def attempt() -> _Result:
            return await write()

        return await AsyncRetrying(
            retry=retry_if_exception_type((Unavailable, NewerFormat, *CLIENT_ERRORS)),
            wait=wait_exponential(multiplier=0.2, max=5),
            before_sleep=self._log_failure,
        )(attempt)

    def _log_failure(self, call: RetryCallState) -> None:
        if call.outcome and call.attempt_number.bit_count() == 1:
            error = str(call.outcome.exception())
            log.warning("cannot store dead letters yet", target=self._target, error=error)

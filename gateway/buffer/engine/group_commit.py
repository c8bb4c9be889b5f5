"""Group commit: the requests that arrive during one commit share the next."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, Protocol, TypeVar

from gateway.buffer.protocol import Full, Receipt, Record, TooLarge

RequestAnswer = list[Receipt] | Full | TooLarge


class Committed(Protocol):
    @property
    def answers(self) -> Sequence[RequestAnswer]:
        """One for each request, which is stored whole or not at all."""


_Committed = TypeVar("_Committed", bound=Committed)


def too_large(size: int, max_bytes: int) -> TooLarge:
    return TooLarge(f"{size} bytes exceed buffer.max_bytes ({max_bytes})")


class GroupCommit(Generic[_Committed]):
    def __init__(
        self,
        commit: Callable[[list[Sequence[Record]]], asyncio.Future[_Committed]],
        afterwards: Callable[[_Committed], None],
    ) -> None:
        """`afterwards` is called once the producers have been woken."""
        self._commit = commit
        self._afterwards = afterwards
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Future[list[Receipt]], Sequence[Record]] = {}
        self._committing: asyncio.Future[_Committed] | None = None

    async def submit(self, records: Sequence[Record]) -> list[Receipt]:
        """Records whose caller gives up before their commit begins are not stored."""
        answer = self._loop.create_future()
        self._waiting[answer] = records
        if self._committing is None:
            self._commit_waiting()
        try:
            receipts: list[Receipt] = await answer
        finally:
            self._waiting.pop(answer, None)
        return receipts

    async def finish(self) -> None:
        while self._committing:
            await asyncio.wait([self._committing])

    def _commit_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        self._committing = self._commit(list(waiting.values()))
        self._committing.add_done_callback(partial(self._committed, list(waiting)))

    def _committed(
        self, futures: list[asyncio.Future[list[Receipt]]], commit: asyncio.Future[_Committed]
    ) -> None:
        self._committing = None
        if self._waiting:
            self._commit_waiting()
        error = commit.exception()
        answers = [error] * len(futures) if error else commit.result().answers
        for future, answer in zip(futures, answers, strict=True):
            if future.cancelled():
                continue
            if isinstance(answer, BaseException):
                future.set_exception(answer)
            else:
                future.set_result(answer)
        if not error:
            self._afterwards(commit.result())

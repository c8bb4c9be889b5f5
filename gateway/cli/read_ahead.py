"""Reads files in a thread, so that a pipe that falls silent holds back no event that came."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from typing import TypeVar

from gateway.cli.documents import InputEvent, Unreadable
from gateway.workers import LARGE_EVENT_BYTES

Document = InputEvent | Unreadable
_Document = TypeVar("_Document", bound=Document)

BATCH_BYTES = LARGE_EVENT_BYTES
"""Ingest reads a body of up to this size without its worker process."""
_LINGER_SECONDS = 0.05


def weight(document: Document) -> int:
    """Its bytes in a batch, and then some."""
    return len(document.body if isinstance(document, InputEvent) else document.problem) + 2


class ReadAhead:
    def __init__(self, documents: Iterator[Document]) -> None:
        self._ready: deque[Document] = deque()
        self._bytes = 0
        self._is_done = False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        # A daemon, as nothing can end its read from stdin.
        threading.Thread(target=self._read, args=(documents,), daemon=True).start()

    async def take(self, most: int) -> list[Document]:
        """Return the next batch, which is empty at the end. Raises what the reading did."""
        return await asyncio.to_thread(self._take, most)

    def _take(self, most: int) -> list[Document]:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._is_done)
            self._changed.wait_for(
                lambda: self._is_done or len(self._ready) >= most or self._bytes >= BATCH_BYTES,
                _LINGER_SECONDS,
            )
            if self._error and not self._ready:
                raise self._error
            batch = take_batch(self._ready, most)
            self._bytes -= sum(map(weight, batch))
            self._changed.notify_all()
            return batch

    def _read(self, documents: Iterator[Document]) -> None:
        try:
            for document in documents:
                with self._changed:
                    self._ready.append(document)
                    self._bytes += weight(document)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._bytes < BATCH_BYTES)
        except Exception as error:
            self._error = error
        with self._changed:
            self._is_done = True
            self._changed.notify_all()


def take_batch(ready: deque[_Document], most: int) -> list[_Document]:
    batch: list[_Document] = []
    room = BATCH_BYTES
    while ready and len(batch) < most:
        if (room := room - weight(ready[0])) < 0 and batch:
            break
        batch.append(ready.popleft())
    return batch

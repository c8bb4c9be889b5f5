"""Holds live events during an import, which may push them out of the buffer."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

import msgspec

from gateway.buffer.protocol import RetainedEvent, Unavailable

_decode = msgspec.msgpack.Decoder(list[RetainedEvent]).decode


class EventSpool:
    """The file has no name, so not even a crash leaves it behind."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._file: IO[bytes] | None = None
        self._ends = [0]

    @property
    def pages(self) -> int:
        return len(self._ends) - 1

    async def add(self, page: list[RetainedEvent]) -> None:
        try:
            await asyncio.to_thread(self._write, msgspec.msgpack.encode(page))
        except OSError as error:
            raise Unavailable(f"cannot put the target's live events aside: {error}") from error

    async def read(self, first_page: int) -> AsyncIterator[list[RetainedEvent]]:
        for number in range(first_page, self.pages):
            assert self._file
            start, end = self._ends[number : number + 2]
            data = await asyncio.to_thread(os.pread, self._file.fileno(), end - start, start)
            yield _decode(data)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write(self, data: bytes) -> None:
        self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        self._file.seek(self._ends[-1])
        self._file.write(data)
        self._file.flush()
        self._ends.append(self._ends[-1] + len(data))

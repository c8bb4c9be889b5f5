"""The `file` target: JSON Lines, where delivered means synced."""

import asyncio
import errno
from concurrent.futures import ThreadPoolExecutor

from gateway.targets.base import Answer, Verdict
from gateway.targets.deletions import OnDeletion
from gateway.targets.file.config import FileTarget
from gateway.targets.file.lines import LineFile

_DELIVERED = Answer(Verdict.DELIVERED)


class FileSender:
    """Events that arrive during one write share the next write and its sync."""

    def __init__(self, target: FileTarget) -> None:
        self._path = target.path
        self.on_deletion: OnDeletion = lambda file, events: None
        self._file = LineFile(
            target.path,
            target.max_file_bytes,
            target.max_files,
            lambda file, events: self.on_deletion(file, events),
        )
        try:
            self._file.prepare()
        except OSError as error:
            # A wrong path is a mistake in the config. A full disk is an outage, and passes.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise ValueError(self._explain(error)) from error
        # Its own thread, so that a stalled disk holds up no other target.
        self._thread = ThreadPoolExecutor(1, "file-target")
        self._waiting: list[tuple[bytes, asyncio.Future[Answer]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def send(self, body: bytes, job: str, replay: str | None) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((_on_one_line(body), answer))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_waiting())
        return await answer

    async def close(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)
        self._thread.shutdown(wait=False)

    async def _write_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            outcome = await self._write([line for line, answer in batch if not answer.cancelled()])
            for _, answer in batch:
                if not answer.cancelled():
                    answer.set_result(outcome)
        self._writer = None

    async def _write(self, lines: list[bytes]) -> Answer:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._file.append, lines)
        except (OSError, RuntimeError) as error:  # The latter: closed, or no thread to be had.
            return Answer(Verdict.UNAVAILABLE, detail=self._explain(error))
        return _DELIVERED

    def _explain(self, error: Exception) -> str:
        return f"cannot write to {self._path}: {getattr(error, 'strerror', None) or error}"


def _on_one_line(document: bytes) -> bytes:
    # No JSON string holds a raw line break, so all the space around one is layout.
    if b"\n" in document or b"\r" in document:
        return b"".join(map(bytes.strip, document.splitlines()))
    return document

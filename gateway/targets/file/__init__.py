"""A JSON Lines file, where delivered means synced."""

import asyncio
import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, field_validator

from gateway.clients.failures import Stage
from gateway.config.sections.target import BaseTarget
from gateway.targets.base import Adapter, Answer, Finding, OnDeletion, TargetType, Verdict
from gateway.targets.file.lines import NEARLY_FULL, LineFile, room_in
from gateway.targets.plain import PlainAdapter

_DELIVERED = Answer(Verdict.DELIVERED)


class FileTarget(BaseTarget):
    ties_reads = "no"

    type: Literal["file"]
    """A JSON Lines file, rotated by size."""
    path: Path
    """The file to append to."""
    max_file_bytes: PositiveInt = 100 * 1024 * 1024
    """The size at which the file is rotated."""
    max_files: PositiveInt | None = None
    """Deletes the oldest files past this number, the live one included. Unset, all are kept."""

    @field_validator("path")
    @classmethod
    def _names_a_file(cls, path: Path) -> Path:
        if path.name in ("", "..") or "\0" in str(path):
            raise ValueError("must name a file, such as ./data/lineage.jsonl")
        return path

    def exclusive_place(self) -> tuple[str, str]:
        return "path", os.path.realpath(self.path)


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


async def _probe(target: FileTarget, adapter: Adapter) -> Finding:
    """Find out whether the file can be written, without touching it."""
    return await asyncio.to_thread(_probe_file, target)


def _probe_file(target: FileTarget) -> Finding:
    path = Path(os.path.realpath(target.path))
    try:
        if path.exists() and not path.is_file():
            return Finding.failed(Stage.PATH, f"{path} is not a regular file")
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            return Finding.failed(Stage.PATH, f"no permission to write to {path}")
        directory = next(each for each in path.parents if each.exists())
        if not directory.is_dir():
            return Finding.failed(Stage.PATH, f"{directory} is not a directory")
        if not os.access(directory, os.W_OK | os.X_OK):
            return Finding.failed(Stage.PATH, f"cannot create files in {directory}")
        if not target.max_files and not room_in(directory):
            return Finding.failed(Stage.PATH, f"cannot write to {directory}: {NEARLY_FULL}")
        free = shutil.disk_usage(directory).free
    except OSError as error:
        return Finding.failed(Stage.PATH, f"cannot use {path}: {error.strerror}")
    if free == 0:
        return Finding.failed(Stage.PATH, f"the disk that holds {directory} is full")
    return Finding.passed(f"writable, with {free // 2**20:,} MiB free")


TYPE = TargetType(
    FileTarget,
    adapter=lambda target, _: PlainAdapter(target, str(target.path)),
    sender=lambda target, _: FileSender(target),
    probe=_probe,
)

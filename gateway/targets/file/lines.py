"""A JSON Lines file that is rotated by size and never left with half a line.

The file is opened and locked for each append and nothing about it is remembered. So it may be
moved or deleted at any time, and two writers (the old and the new, during a reload) may share it.
"""

import errno
import fcntl
import itertools
import mmap
import os
import re
import shutil
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import structlog

from gateway.targets.base import OnDeletion

log = structlog.get_logger()

# Events hold SQL and whatever redaction missed, so only the owner and the group may read them.
_FILE_MODE = 0o640
_DIRECTORY_MODE = 0o750

_sync = getattr(os, "fdatasync", os.fsync)

_LAST_NUMBER = 9
_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_TIME = r"\d{8}T\d{6}\.\d{6}Z"

NEARLY_FULL = "the disk is nearly full; move old files away, or set max_files"
_MOST_SPARED = 1024**3


class LineFile:
    """Every method blocks, and raises OSError."""

    def __init__(
        self, path: Path, max_bytes: int, max_files: int | None, on_deletion: OnDeletion
    ) -> None:
        self._path = Path(os.path.realpath(path))
        self._max_bytes = max_bytes
        self._max_files = max_files
        self._rotated = RotatedFiles(self._path, max_files, on_deletion)

    def prepare(self) -> None:
        """Create the file, or mend the line that a crash tore and close all files to others."""
        with self._locked() as (descriptor, size):
            for file in (self._path, *self._rotated.all()):
                _close_to_others(file)
            _mend(descriptor, size)

    def append(self, lines: Iterable[bytes]) -> None:
        """Return once the lines are on disk. A line longer than the limit gets a file to itself."""
        remaining = deque(lines)
        while remaining:
            with self._locked() as (descriptor, size):
                size = _mend(descriptor, size)
                if fitting := self._take_fitting(remaining, size):
                    if size == 0:
                        _sync_directory(self._path.parent)
                    data = b"\n".join([*fitting, b""])
                    if not self._max_files and len(data) > room_in(self._path.parent):
                        raise OSError(errno.ENOSPC, NEARLY_FULL)
                    _write(descriptor, data, size)
                else:
                    self._rotated.rotate()

    def _take_fitting(self, lines: deque[bytes], size: int) -> list[bytes]:
        taken = []
        while lines and (size == 0 or size + len(lines[0]) < self._max_bytes):
            taken.append(lines.popleft())
            size += len(taken[-1]) + 1
        return taken

    @contextmanager
    def _locked(self) -> Iterator[tuple[int, int]]:
        """The descriptor and size of whatever file has the name once the lock is ours."""
        while True:
            descriptor = self._open()
            try:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise OSError(errno.EINVAL, "Not a regular file, so it cannot be synced")
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                try:
                    named = self._path.stat()
                except FileNotFoundError:
                    continue
                if os.path.samestat(named, os.fstat(descriptor)):
                    yield descriptor, named.st_size
                    return
            finally:
                os.close(descriptor)

    def _open(self) -> int:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
        try:
            return os.open(self._path, flags, _FILE_MODE)
        except FileNotFoundError:
            for directory in reversed([each for each in self._path.parents if not each.exists()]):
                directory.mkdir(_DIRECTORY_MODE, exist_ok=True)
                _sync_directory(directory.parent)
            return os.open(self._path, flags, _FILE_MODE)


def _close_to_others(file: Path) -> None:
    try:
        if (mode := stat.S_IMODE(file.stat().st_mode)) & stat.S_IRWXO:
            file.chmod(mode & ~stat.S_IRWXO)
    except FileNotFoundError:
        pass
    except OSError:
        # Only the owner may change a mode, and some file systems have none to change.
        log.warning("other users can read this file, and its mode cannot be changed", file=file)


def _write(descriptor: int, data: bytes, size_before: int) -> None:
    unwritten = memoryview(data)
    try:
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        _sync(descriptor)
    except OSError:
        with suppress(OSError):
            os.ftruncate(descriptor, size_before)
        raise


def _mend(descriptor: int, size: int) -> int:
    """Make the file end with a whole line, and return its size."""
    if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
        return size
    with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ) as content:
        last_line = content[content.rfind(b"\n") + 1 :]
    if _is_torn(last_line):
        # It was never reported as delivered, so it will be sent again.
        os.ftruncate(descriptor, size - len(last_line))
        return size - len(last_line)
    return size + os.write(descriptor, b"\n")


def _is_torn(line: bytes) -> bool:
    """Whether this is the start of an event, or the zeros that a power cut leaves in its place."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return line.startswith((b"{", b"\0"))
    return False


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class RotatedFiles:
    """The files that a file target has filled. Every method blocks, and raises OSError.

    The newest are numbered: NAME.1 is the newest of all, and each rotation moves them up by one. A
    file that moves past the last number is named for the time of its last line, and is never
    renamed again. So a rotation costs the same however many files there are.
    """

    def __init__(self, live: Path, max_files: int | None, on_deletion: OnDeletion) -> None:
        self._live = live
        self._max_files = max_files
        self._on_deletion = on_deletion

    def all(self) -> list[Path]:
        return self._with_suffix(rf"\d+|{_TIME}")

    def rotate(self) -> None:
        """The caller holds the live file's lock, which guards nothing once that file has moved."""
        free = next(number for number in itertools.count(1) if not self._numbered(number).exists())
        if self._max_files:
            room = max(0, self._max_files - 1 - free)
            dated = sorted(self._with_suffix(_TIME))
            for file in dated[: max(0, len(dated) - room)]:
                self._delete(file)
        for number in reversed(range(free)):
            file = self._numbered(number)
            if self._max_files and number + 1 >= self._max_files:
                self._delete(file)
            elif not self._max_files and number >= _LAST_NUMBER:
                file.replace(self._dated(file))
            else:
                file.replace(self._numbered(number + 1))

    def _delete(self, file: Path) -> None:
        with file.open("rb") as lines:
            events = sum(1 for _ in lines)
        file.unlink()
        self._on_deletion(file, events)

    def _numbered(self, number: int) -> Path:
        return self._named(str(number)) if number else self._live

    def _dated(self, file: Path) -> Path:
        # A file system's clock is coarse, so two files may have the same time.
        time = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        while (dated := self._named(time.strftime(_TIME_FORMAT))).exists():
            time += timedelta(microseconds=1)
        return dated

    def _named(self, suffix: str) -> Path:
        return self._live.with_name(f"{self._live.name}.{suffix}")

    def _with_suffix(self, pattern: str) -> list[Path]:
        name = re.compile(rf"{re.escape(self._live.name)}\.(?:{pattern})")
        return [file for file in self._live.parent.iterdir() if name.fullmatch(file.name)]


def room_in(directory: Path) -> int:
    """Return the bytes that a target without `max_files` may still write there.

    Files that are never deleted fill any disk in the end, and the buffer is often on the same one.
    They stop short, so that the gateway still takes events and delivers to its other targets.
    """
    disk = shutil.disk_usage(directory)
    if not disk.total:  # a file system that reports no size, as mounted buckets do
        return sys.maxsize
    return max(0, disk.free - min(disk.total // 10, _MOST_SPARED))

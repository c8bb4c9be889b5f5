"""A JSON Lines file that is rotated by size and never left with half a line.

The file is opened and locked for each append and nothing about it is remembered. So it may be
moved or deleted at any time, and two writers (the old and the new, during a reload) may share it.
"""

import errno
import fcntl
import itertools
import mmap
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

_sync = getattr(os, "fdatasync", os.fsync)


class LineFile:
    """Every method blocks, and raises OSError."""

    def __init__(self, path: Path, max_bytes: int, max_files: int) -> None:
        self._path = Path(os.path.realpath(path))
        self._max_bytes = max_bytes
        self._max_files = max_files

    def prepare(self) -> None:
        """Create the file, or mend the line that a crash tore."""
        with self._locked() as (descriptor, size):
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
                    _write(descriptor, b"\n".join([*fitting, b""]), size)
                else:
                    self._rotate()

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
            return os.open(self._path, flags, 0o666)
        except FileNotFoundError:
            missing = [each for each in self._path.parents if not each.exists()]
            self._path.parent.mkdir(parents=True, exist_ok=True)
            for directory in missing:
                _sync_directory(directory.parent)
            return os.open(self._path, flags, 0o666)

    def _rotate(self) -> None:
        """Shift NAME to NAME.1, that to NAME.2 and so on, as far as the first free number."""
        free = next(number for number in itertools.count(1) if not self._numbered(number).exists())
        for number in reversed(range(free)):
            if number + 1 < self._max_files:
                self._numbered(number).replace(self._numbered(number + 1))
            else:
                self._numbered(number).unlink()

    def _numbered(self, number: int) -> Path:
        return self._path.with_name(f"{self._path.name}.{number}") if number else self._path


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

"""The files that a file target has filled.

The newest are numbered: NAME.1 is the newest of all, and each rotation moves them up by one. A file
that moves past the last number is named for the time of its last line, and is never renamed again.
So a rotation costs the same however many files there are.
"""

import itertools
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.targets.deletions import OnDeletion

_LAST_NUMBER = 9
_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_TIME = r"\d{8}T\d{6}\.\d{6}Z"


class RotatedFiles:
    """Every method blocks, and raises OSError."""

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

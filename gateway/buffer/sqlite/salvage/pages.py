"""Reading rows straight from the pages of a damaged database, which is never written to.

SQLite gives up on a table at its first bad page, and cannot reach what lies below that page. Its
recovery extension is not part of Python's module. The layout is that of sqlite.org/fileformat.html.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from gateway.buffer.sqlite.database import PAGE_BYTES
from gateway.buffer.sqlite.file import FILE_NAME, LOG_NAME

Row = list[Any]

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FILE_HEADER_BYTES = 100
_LOCK_PAGE = 2**30 // PAGE_BYTES + 1
_MAP_ENTRIES = PAGE_BYTES // 5
_MAPPED_CHILD = 5
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_EMPTY_PAGE = bytes(PAGE_BYTES)


class Pages:
    """The database with its write-ahead log laid over it.

    Closing it drops this process's locks on the file, so no writer may be connected.
    """

    def __init__(self, directory: Path, files: ExitStack) -> None:
        self._file = files.enter_context((directory / FILE_NAME).open("rb"))
        self._logged: dict[int, int] = {}
        if (directory / LOG_NAME).exists():
            self._log = files.enter_context((directory / LOG_NAME).open("rb"))
            self._logged = _committed_frames(self._log)
        in_file = -(-os.fstat(self._file.fileno()).st_size // PAGE_BYTES)
        self.count = max(in_file, max(self._logged, default=0))
        self.unreadable: set[int] = set()
        """The pages found bad so far."""

    def rows(self, number: int, above: tuple[int, ...] = ()) -> Iterator[Row]:
        """Yield a tree's rows in order, each led by its rowid if it has one.

        A row ends before its first value that cannot be read.
        """
        page = self._page(number)
        start = _FILE_HEADER_BYTES if number == 1 else 0
        kind, cells, last_child = struct.unpack_from(">B2xH3xI", page, start)
        is_leaf = kind in (_INDEX_LEAF, _TABLE_LEAF)
        if number in above:
            return
        above = (*above, number)
        if not (is_leaf or kind in (_INDEX_INTERIOR, _TABLE_INTERIOR)) or cells > PAGE_BYTES // 6:
            self.unreadable.add(number)
            firsts = {c: next(self.rows(c, above), []) for c in self._children.get(number, ())}
            for child in sorted(firsts, key=lambda c: [*map(_sortable, firsts[c][:2])]):
                yield from self.rows(child, above)
            return
        for at in struct.unpack_from(f">{cells}H", page, start + (8 if is_leaf else 12)):
            if not is_leaf:
                yield from self.rows(int.from_bytes(page[at : at + 4]), above)
            if kind != _TABLE_INTERIOR:
                try:
                    yield self._cell(page, at if is_leaf else at + 4, kind == _TABLE_LEAF)
                except IndexError:
                    self.unreadable.add(number)
        if not is_leaf:
            yield from self.rows(last_child, above)

    def _page(self, number: int) -> bytes:
        if number in self._logged:
            return os.pread(self._log.fileno(), PAGE_BYTES, self._logged[number])
        try:
            page = os.pread(self._file.fileno(), PAGE_BYTES, (number - 1) * PAGE_BYTES)
        except OSError:  # a bad sector, or page 0
            return _EMPTY_PAGE
        return page.ljust(PAGE_BYTES, b"\0")

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        """From the pointer map, in which a file that vacuums itself names each page's parent."""
        children = defaultdict(list)
        for place in range(2, self.count + 1, _MAP_ENTRIES + 1):
            number = place + (place == _LOCK_PAGE)
            entries = struct.iter_unpack(">BI", self._page(number)[: 5 * _MAP_ENTRIES])
            for child, (kind, parent) in enumerate(entries, number + 1):
                if kind == _MAPPED_CHILD and child <= self.count:
                    children[parent].append(child)
        return children

    def _cell(self, page: bytes, at: int, has_rowid: bool) -> Row:
        size, at = _varint(page, at)
        row = []
        if has_rowid:
            rowid, at = _varint(page, at)
            row.append(rowid - (rowid >> 63 << 64))
        most = PAGE_BYTES - 35 if has_rowid else (PAGE_BYTES - 12) * 64 // 255 - 23
        if size <= most:
            return row + _values(page[at : at + size])
        least = (PAGE_BYTES - 12) * 32 // 255 - 23
        local = least + (size - least) % (PAGE_BYTES - 4)
        end = at + (local if local <= most else least)
        payload, number = bytearray(page[at:end]), int.from_bytes(page[end : end + 4])
        visited = set()
        while len(payload) < size and number not in visited:
            visited.add(number)
            if (overflow := self._page(number)) == _EMPTY_PAGE:
                self.unreadable.add(number)
                break
            payload += overflow[4 : 4 + size - len(payload)]
            number = int.from_bytes(overflow[:4])
        return row + _values(bytes(payload))


def _values(record: bytes) -> Row:
    header_end, at = _varint(record, 0)
    values: Row = []
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
            continue
        size = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES.get(kind, 8)
        value = record[start : start + size]
        start += size
        if len(value) < size:
            break
        if kind >= 12:
            values.append(value.decode(errors="replace") if kind % 2 else value)
        elif kind in _INTEGER_BYTES:
            values.append(int.from_bytes(value, signed=True))
        else:
            values.append(struct.unpack(">d", value)[0])
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 127
        if data[place] < 128:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9


def _sortable(value: object) -> int:
    return value if isinstance(value, int) else 0


def _committed_frames(log: BinaryIO) -> dict[int, int]:
    """Return where in the log each page's last committed content lies."""
    committed: dict[int, int] = {}
    open_transaction = {}
    if len(header := log.read(32)) < 32:
        return committed
    words = ">II" if header[3] & 1 else "<II"
    first, second = struct.unpack_from(">II", header, 24)
    while len(frame := log.read(24 + PAGE_BYTES)) == 24 + PAGE_BYTES:
        number, commits, salt, *checksum = struct.unpack_from(">II8sII", frame)
        for one, other in struct.iter_unpack(words, frame[:8] + frame[24:]):
            first = (first + one + second) & 0xFFFFFFFF
            second = (second + other + first) & 0xFFFFFFFF
        if salt != header[16:24] or checksum != [first, second]:
            break
        open_transaction[number] = log.tell() - PAGE_BYTES
        if commits:
            committed.update(open_transaction)
            open_transaction.clear()
    return committed

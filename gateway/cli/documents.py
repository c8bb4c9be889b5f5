"""Reads the events in files and pipes, one at a time or in batches.

The input is JSON, a JSON array, JSON Lines, or any of those one after another. Only the events'
boundaries are looked for. Their text goes on as it is, so that ingest alone judges and repairs it.
Splitting holds about one event in memory, or one line if that is longer.
"""

import asyncio
import gzip
import io
import json
import re
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

import click

from gateway.events.codec import GZIP_MAGIC
from gateway.workers import LARGE_EVENT_BYTES

# Besides space: what parts an array's items, the byte-order marks of files that were joined,
# RFC 7464's record separator, and the end-of-file mark that `copy` appends on Windows.
_BETWEEN_EVENTS = re.compile(r"[\s,\ufeff\x1e\x1a]*")
_ONLY_SPACE = re.compile(r"\s*\Z")
_OPENING = re.compile(r"([ \t]*)[\ufeff\x1e]?[\[{]")
_INDENT = re.compile(r"[ \t]*")

# Builds nothing, and so has no limit on the size of a number.
_scan = json.JSONDecoder(
    strict=False, parse_int=len, parse_float=len, object_pairs_hook=len
).raw_decode

BATCH_BYTES = LARGE_EVENT_BYTES
"""Ingest reads a body of up to this size without its worker process."""
_LINGER_SECONDS = 0.05


@dataclass(frozen=True)
class InputEvent:
    place: str
    body: bytes


@dataclass(frozen=True)
class Unreadable:
    place: str
    problem: str


Document = InputEvent | Unreadable
_Document = TypeVar("_Document", bound=Document)


def read_documents(files: Sequence[str]) -> Iterator[Document]:
    """Yield each event, and each stretch of input that is none. `-` or no file is stdin."""
    if not files and sys.stdin.isatty():
        raise click.UsageError("name a file, or pipe events in")
    for name in files or ["-"]:
        if name == "-":
            yield from split(io.BufferedReader(io.FileIO(0, closefd=False)), "stdin")
        else:
            with Path(name).open("rb") as stream:
                # What a failed export leaves behind must not pass for a success.
                if not stream.peek(1):
                    yield Unreadable(name, "the file is empty")
                yield from split(stream, name)


def split(stream: io.BufferedReader, name: str) -> Iterator[Document]:
    try:
        is_packed = stream.peek(2).startswith(GZIP_MAGIC)
        raw = gzip.GzipFile(fileobj=stream) if is_packed else stream
        encoding = json.detect_encoding(raw.peek(4))
        # Either way, what is not valid text reaches ingest as the producer would have sent it.
        is_utf8 = encoding.startswith("utf-8")
        errors = "surrogateescape" if is_utf8 else "surrogatepass"
        with io.TextIOWrapper(raw, encoding, errors) as lines:
            yield from _Splitter(lines, name, errors if is_utf8 else "backslashreplace").run()
    except UnicodeError:
        yield Unreadable(name, f"the rest is not valid {encoding.upper()}; is the file cut off?")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        yield Unreadable(name, f"the rest is not valid gzip: {error}")


class _Splitter:
    """`_text` always holds whole lines, from the start of the one that `_at` is in."""

    def __init__(self, lines: IO[str], name: str, errors: str) -> None:
        self._lines = lines
        self._name = name
        self._errors = errors
        self._text = ""
        self._at = 0
        self._line = 1
        self._item: int | None = None
        """The number of the latest item, inside an array."""

    def run(self) -> Iterator[Document]:
        while self._find_start():
            character = self._text[self._at]
            if character == "]" or (character == "[" and self._item is None):
                self._item = 0 if character == "[" else None
                self._at += 1
            else:
                yield self._take()
        if self._item is not None:
            yield Unreadable(self._name, "the array has no closing ]; is the file cut off?")

    def _find_start(self) -> bool:
        while True:
            self._move_to(_end_of(_BETWEEN_EVENTS, self._text, self._at))
            if self._at < len(self._text):
                return True
            if not self._read_on():
                return False

    def _take(self) -> Document:
        place = f"{self._name} line {self._line}"
        is_object = self._text[self._at] == "{"
        if self._item is not None:
            self._item += 1
            place += f", item {self._item}"
        elif not is_object:
            return self._skip(place, "not JSON: an event starts with {")
        try:
            end = self._find_end()
        except json.JSONDecodeError as error:
            return self._skip(place, self._explain(error))
        except RecursionError:
            return self._skip(place, "the JSON is nested too deeply")
        text = self._text[self._at : end]
        self._move_to(end)
        if not is_object:
            return Unreadable(place, "not an event, which is a JSON object")
        return InputEvent(place, text.encode("utf-8", self._errors))

    def _find_end(self) -> int:
        while True:
            try:
                return _scan(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                # Doubling what is held keeps the scans of a long event linear in total.
                if not (_ran_out(error) and self._read_on(len(self._text) - self._at)):
                    raise

    def _explain(self, error: json.JSONDecodeError) -> str:
        indent = self._indent()
        later_lines = self._text[self._at : error.pos + 1].split("\n")[1:]
        if _ran_out(error) or any(_opens_event(line, indent) for line in later_lines):
            return "not JSON: the event is cut off"
        line = self._line + self._text.count("\n", self._at, error.pos)
        cause = error.msg.removesuffix(" at").lower()
        return f"not JSON: {cause} at line {line}, column {error.colno}"

    def _skip(self, place: str, problem: str) -> Unreadable:
        """Go on at the next line that opens an event, no further indented than the broken one."""
        indent, first, last = self._indent(), self._line, self._line
        while self._next_line() and not _opens_event(line := self._rest_of_line(), indent):
            last = self._line if line.strip() else last
        if last > first or self._item is not None:
            problem += f"; skipped from there to the end of line {last}"
        self._item = None
        return Unreadable(place, problem)

    def _indent(self) -> int:
        start = self._text.rfind("\n", 0, self._at) + 1
        return _end_of(_INDENT, self._text, start) - start

    def _rest_of_line(self) -> str:
        return self._text[self._at : self._text.find("\n", self._at) + 1 or None]

    def _next_line(self) -> bool:
        self._move_to(self._at + len(self._rest_of_line()))
        return self._at < len(self._text) or self._read_on()

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_on(self, characters: int = 1) -> bool:
        more = self._lines.readlines(characters)
        if more:
            start = self._text.rfind("\n", 0, self._at) + 1
            self._text, self._at = "".join([self._text[start:], *more]), self._at - start
        return bool(more)


def _ran_out(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_ONLY_SPACE.match(error.doc, error.pos))


def _opens_event(line: str, indent: int) -> bool:
    opening = _OPENING.match(line)
    return opening is not None and len(opening[1]) <= indent


def _end_of(run: re.Pattern[str], text: str, start: int) -> int:
    found = run.match(text, start)
    return found.end() if found else start


def weight(document: Document) -> int:
    """Its bytes in a batch, and then some."""
    return len(document.body if isinstance(document, InputEvent) else document.problem) + 2


class ReadAhead:
    """Reads in a thread, so that a pipe that falls silent holds back no event that came."""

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

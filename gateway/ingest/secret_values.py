"""Finds the value that follows a secret name in a text, if what follows is a value at all."""

import re
from enum import Enum, auto
from typing import Any

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.reasons import Redaction
from gateway.ingest.secret_documents import Settings
from gateway.ingest.secret_lookalikes import is_comparison, is_partition
from gateway.ingest.secret_sql import Span, SqlScanner

_OPENING_QUOTE = re.compile(
    rb"""(?i:password\s{0,8}\(\s{0,8}|[enrbu])?(''(?=\w)|\"\"\"|\\{0,7}["']|\$\w{0,32}\$)"""
)
_TO_CLOSING_QUOTE = {
    b"'": compile_re2(r"(?s)(?:[^'\\]|\\.|'')*"),
    b'"': compile_re2(r'(?s)(?:[^"\\]|\\.)*'),
}
_IN_BRACES = compile_re2(r"\{(?:[^}]|\}\})*\}?")
# A quote or other punctuation belongs to an unquoted value unless it plainly ends something.
_LAST_QUOTE = rb"""\\?["'](?:[\s,;)\]}]|\Z)"""
_VALUE_ENDS = {
    b"?": re.compile(rb"[&\s]|" + _LAST_QUOTE),
    b"&": re.compile(rb"[&\s]|" + _LAST_QUOTE),
    b";": re.compile(rb"[;\r\n]|" + _LAST_QUOTE),
}
_BARE_VALUE_END = re.compile(rb"\s|[&;,)\]}](?:[\w. -]{1,64}=|[\s;,)\]}]|\Z)|" + _LAST_QUOTE)
_LIST_OF_OPTIONS = re.compile(rb"\(\s{0,64}\w{1,64} ?=")
_AFTER_LITERAL = re.compile(rb"[\s|,;)]|\Z")
_HEADER_FLAG = re.compile(rb"""(?:-H|--header)[\s=]*(\\?["'])?\Z""")
_HEADER_NAME = re.compile(rb"(?:-H|[xX]-|[A-Z][a-zA-Z]*-[A-Z])")
_HEADER_VALUE = re.compile(rb"""(?i:(?:bearer|basic|token|apikey) +)?([^\s"'\\]*)""")


class TextKind(Enum):
    """What a string's place in the event says that it is."""

    ANY = auto()
    NAME = auto()
    """Of a dataset or a job, so it may be a path."""
    SQL = auto()
    EXPRESSION = auto()
    """A column, or the SQL that computes one."""


class ValueReader:
    """Must be asked about one text's names from left to right."""

    def __init__(self, data: bytes, kind: TextKind) -> None:
        self._data = data
        self._kind = kind
        self._sql = SqlScanner(
            data, is_script=kind is TextKind.SQL, is_expression=kind is TextKind.EXPRESSION
        )
        self._has_scala_map = b"Map(" in data
        self._settings = Settings(data)

    def read(self, found: Any) -> tuple[Redaction, int, int] | None:
        """`found` has four groups: a call's opening, the name, its closing quote, an operator."""
        call, name, close, spaced_operator = found.groups(b"")
        operator = spaced_operator.strip()
        name_start, start = found.start(2), found.end()
        self._sql.move_to(name_start)
        if not self._can_assign(operator, name, is_argument=bool(call and close)):
            return None
        if quote := _OPENING_QUOTE.match(self._data, start):
            span = self._quoted(quote, close, is_assigned=bool(operator))
            return (Redaction.LITERAL, *span) if span else None
        before = self._data[max(name_start - 1, 0) : name_start]
        if close or _LIST_OF_OPTIONS.match(self._data, start):
            return None
        if operator == b":":
            if span := self._header(name, name_start, start):
                return Redaction.AUTHORIZATION, *span
            if self._may_be_setting() and not spaced_operator.endswith(b":"):
                span = self._settings.after_colon(name, name_start, start)
            return (Redaction.SECRET_KEY, *span) if span else None
        if name.startswith(b"-") and not operator:
            is_value = not (self._sql.in_query or self._data.startswith(b"--", start))
        elif spaced_operator == b"=":
            is_value = self._is_parameter(name_start, start, before)
        elif operator == b"=":
            # With spaces around it, this is nearly always code or a comparison.
            is_value = self._sql.in_set_command or (before == b";" and not self._sql.in_query)
            may_be_setting = not is_value and self._may_be_setting()
            if may_be_setting and (span := self._settings.after_equals(name_start, start)):
                return Redaction.SECRET_KEY, *span
        else:
            is_value = operator == b"->"
        return (Redaction.PARAMETER, start, self._unquoted_end(start, before)) if is_value else None

    def _may_be_setting(self) -> bool:
        if self._kind in (TextKind.NAME, TextKind.EXPRESSION):
            return False
        return not self._sql.in_query or self._sql.quoted is not None

    def _can_assign(self, operator: bytes, name: bytes, *, is_argument: bool) -> bool:
        if operator == b",":
            return is_argument
        if operator == b"(":
            return name.lower() == b"password"
        return operator != b"->" or (self._has_scala_map and not self._sql.in_query)

    def _quoted(self, quote: re.Match[bytes], close: bytes, *, is_assigned: bool) -> Span | None:
        data, mark, start = self._data, quote[1], quote.end()
        around = self._sql.quoted
        # In SELECT 'bad password ' || x, the quote ends a literal rather than starting one.
        if around and around[1] == start and _AFTER_LITERAL.match(data, start):
            return None
        if body := _TO_CLOSING_QUOTE.get(mark):
            end = body.match(data, start).end()
        elif (end := data.find(mark, start)) < 0:
            end = len(data)
        if mark == close == b'"' and data.startswith(b'"."', end):
            return None  # "a"."token" = "b"."token"
        # In SQL, double quotes may just as well hold the name of another column.
        if mark == b'"' and self._sql.in_query and not (around and around[1] > start):
            is_alias = not is_assigned and b"select" in data[max(start - 4096, 0) : start].lower()
            if close == b'"' or is_alias or data.startswith(b'".', end):
                return None
        return start, end

    def _is_parameter(self, name_start: int, start: int, before: bytes) -> bool:
        if is_partition(self._data, name_start, start, is_name=self._kind is TextKind.NAME):
            return False
        if before in _VALUE_ENDS:
            return True
        if self._sql.in_query and not self._sql.quoted:
            return False
        return not is_comparison(self._data, name_start, start)

    def _header(self, name: bytes, name_start: int, start: int) -> Span | None:
        """The value of an HTTP header, less its scheme."""
        flag = _HEADER_FLAG.search(self._data, max(name_start - 32, 0), name_start)
        value = (flag or _HEADER_NAME.match(name)) and _HEADER_VALUE.match(self._data, start)
        if not value:
            return None
        if flag and flag[1]:
            end = self._data.find(flag[1], start)
            return value.start(1), end if end >= 0 else len(self._data)
        return value.span(1)

    def _unquoted_end(self, start: int, before: bytes) -> int:
        if braced := _IN_BRACES.match(self._data, start):
            return int(braced.end())
        end = _VALUE_ENDS.get(before, _BARE_VALUE_END).search(self._data, start)
        return end.start() if end else len(self._data)

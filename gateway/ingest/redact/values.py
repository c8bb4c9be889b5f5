"""Finds the value that belongs to a secret name, if there is a value at all.

It may follow the name in a text, or stand in a document that an event quotes: XML, YAML, an INI
file, or the rows of an INSERT.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.redact.lookalikes import (
    DATA_TYPES,
    Span,
    SqlScanner,
    is_comparison,
    is_partition,
)
from gateway.ingest.redact.names import SecretNames
from gateway.ingest.redact.rules import SPACE, Redaction

# In these patterns NAME stands for a name that may be secret. No part of one reads past the start
# of a later match without matching itself, which keeps a search for all of them linear.
_XML_TEXT = r"\s*(?:<!\[CDATA\[((?s:.*?))(?:\]\]>|\z)|([^<]*[^<\s])\s*</)"
_XML_ASIDES = r"(?:\s|<!--[^<]*-->|<(?:description|final|source|tag)>[^<]*</\w+>)*"
_IN_QUOTES = r"""(?:\\"((?:[^"\\]|\\[^"])*)\\"|"((?:[^"\\]|\\.)*)"|'([^']*)')"""
_XML_VALUE = r"""\svalue\s*=\s*(?:\\?"([^"<]*?)\\?"|'([^'<]*)')"""
_XML_LABEL = r"""\s(?:name|key)\s*=\s*\\?["']NAME\\?["']"""
_QUOTE = r"""\\?["']"""
_NAMED_VALUES = (
    rf"<(?:\w+:)?NAME(?:\s[^<>]*[^<>/])?>{_XML_TEXT}",
    rf"<(?:name|key)>\s*NAME\s*</\w+>{_XML_ASIDES}<(?:value|string)>{_XML_TEXT}",
    rf"<property>{_XML_ASIDES}<value>([^<]*)</value>{_XML_ASIDES}<name>\s*NAME\s*</",
    rf"{_XML_LABEL}(?:[^<>]*?{_XML_VALUE}|(?:[^<>]*[^<>/])?>(?:\s*<value>)?{_XML_TEXT})",
    rf"{_XML_VALUE}[^<>]*?{_XML_LABEL}",
    # A container's variable, in YAML, JSON or code.
    rf"\b(?:name|key)(?:{_QUOTE})?\s*[:=]\s*(?:{_QUOTE})?NAME(?:{_QUOTE})?[\s,]+(?:{_QUOTE})?value"
    rf"""(?:(?:{_QUOTE})?\s*[:=]\s*{_IN_QUOTES}|: +([^\s"'{{|>][^\s]*(?: +[^\s#]\S*)*))""",
    # A variable with a type, as in Python and Scala.
    rf"\bNAME *: *[\w.\[]*str(?:ing)?\]*(?: *\| *none)? *= *{_IN_QUOTES}",
)
_INSERT = r"""(?i)\(([\w\s,.`"\[\]]*NAME[\w\s,.`"\[\]]*)\)\s*values\s*\("""
_ROW_TOKEN = r"""(?s)'(?:[^'\\]|\\.|'')*'?|"[^"]*"?|[(),;]"""
_NEXT_ROW = re.compile(rb"\s*+,\s*+(?=\()")


class Documents:
    """Finds values that stand apart from their secret names."""

    def __init__(self, names: SecretNames) -> None:
        self._names = names
        name = rf"[\w.-]*{names.hint}[\w.-]*"
        self._named_values = [
            compile_re2("(?i)" + pattern.replace("NAME", f"(?P<name>{name})"))
            for pattern in _NAMED_VALUES
        ]
        self._insert = compile_re2(_INSERT.replace("NAME", names.hint))
        self._row_token = compile_re2(_ROW_TOKEN)
        self.hint = (
            rf"<(?:\w+:)?{name}(?:>|{SPACE})|{names.hint}[\w.-]*{SPACE}*</"
            rf"""|{names.hint}[\w.-]*(?:{SPACE}|,)+(?:\\*["'])?value[\\"' ]*[:=]"""
            rf"""|{names.hint}(?:[\w ,.`\[\]]|\\[nrtf"])*\){SPACE}*values"""
        )
        """An RE2 pattern for the JSON of such texts, unless a quote or colon follows the name."""

    def named_values(self, data: bytes) -> Iterator[tuple[str, Span]]:
        for pattern in self._named_values:
            name_group = pattern.groupindex[b"name"]
            for found in pattern.finditer(data):
                name = found.group(name_group).decode()
                if self._names.is_secret(name):
                    groups = set(range(1, pattern.groups + 1)) - {name_group}
                    yield name, max(found.span(group) for group in groups)

    def inserted_values(self, data: bytes) -> Iterator[Span]:
        """The literals that an INSERT puts into columns with secret names."""
        position = 0
        while found := self._insert.search(data, position):
            columns = (each.strip().strip('`"[]') for each in found.group(1).decode().split(","))
            secret = {n for n, column in enumerate(columns) if self._names.is_secret(column)}
            column = depth = 0
            for token in self._row_token.finditer(data, found.end() - 1):
                start, position = token.span()
                mark = data[start : start + 1]
                depth += (mark == b"(") - (mark == b")")
                if mark == b"," and depth <= 1:
                    column = column + 1 if depth else 0
                elif mark in b"'\"" and column in secret:
                    yield start + 1, position - data.endswith(mark, start + 1, position)
                elif mark == b";" or (not depth and not _NEXT_ROW.match(data, position)):
                    break


_STARTS_LINE = re.compile(rb"(?:\A|\n)([ \t]*(?:[-#] +)?)\Z")
_STARTS_ITEM = re.compile(rb"""(?:[{,"']\s*|\\(?:n *)?)\Z""")
_REST_OF_LINE = re.compile(rb"\S++(?:[ \t]++(?!#)\S++)*+")
_ITEM = re.compile(rb"""[^\s,{}"'\\]{1,1024}+(?=\s{0,8}(?:[,}"']|\\[n"]|\n|\Z))""")
_SCHEME = re.compile(rb"(?i:bearer|basic|token) +(?=\w)")
_OPENS_BLOCK = re.compile(rb"[|>][+-]?\d?[ \t]*+\r?\n\s*+")
_NO_VALUE = re.compile(
    rf"(?i)[{{\[#]|-\s|(?:yes|no|~)(?![^\s,)])|\S{{1,256}}:(?:\s|\Z)|(?:optional|union|list|dict)\["
    rf"|(?:{DATA_TYPES}|secretstr|any)"
    rf"(?:[,;)>]?[ \t]*(?:[\r\n]|\Z)|[,)]\s|[}}\"']| +[=|(#]| not )".encode()
)
_PASSWORD = re.compile(rb"(?i)passw|passphrase|_pass|pwd")
_PROSE = re.compile(rb"(?i)(?:^| )(?:the|an?|of|for|to|is|in|with|your|used) ")
_TYPE_OR_EXPRESSION = re.compile(
    rb"""[A-Za-z_.]++(?:,?+ .*=|,\Z|\((?!\d).*[(),]\Z|\(\Z|\[.*\](?:,?\Z| =))|f["']"""
)
_PLAIN_WORD = re.compile(rb"[A-Za-z_.]+\Z|.*[()\[]")
_CODE = re.compile(
    rb"""(?:[:@]?[A-Za-z_]+|[A-Za-z_]\w*\.[A-Za-z_][\w.]*|.{0,3})[,;)"']*+\Z|[{`]|.*[\s(\[]"""
)
_INI_SECTION = re.compile(rb"(?m)^\[[\w .:-]{1,64}\]\r?$")
_LONGEST_INDENT = 128


class Settings:
    """Finds the unquoted value in `name: value` and `name = value`, which may be code or prose."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._is_one_line = b"\n" not in data.rstrip()
        self._is_ini = _INI_SECTION.search(data) is not None

    def after_colon(self, name: bytes, name_start: int, start: int) -> Span | None:
        data = self._data
        if _NO_VALUE.match(data, start):
            return None
        is_password = _PASSWORD.search(name) is not None
        is_below = b"\n" in data[name_start:start]
        indent = self._indent(name_start)
        if indent is None:
            item = None if is_below else _ITEM.match(data, start)
            is_item = _STARTS_ITEM.search(data, max(name_start - _LONGEST_INDENT, 0), name_start)
            if item and (is_item or (is_password and not _PLAIN_WORD.match(item[0]))):
                return item.span()
            return None
        if block := _OPENS_BLOCK.match(data, start):
            return self._block(block.end(), indent)
        if is_below and (self._indent(start) or 0) <= indent:
            return None
        if scheme := _SCHEME.match(data, start):
            start = scheme.end()
        value = _REST_OF_LINE.match(data, start)
        if not value or _TYPE_OR_EXPRESSION.match(value[0]):
            return None
        # In a document, a password may be a phrase.
        is_prose = _PROSE.search(value[0]) and (self._is_one_line or not is_password)
        return None if is_prose else value.span()

    def after_equals(self, name_start: int, start: int) -> Span | None:
        if self._indent(name_start) is None or b"\n" in self._data[name_start:start]:
            return None
        value = _REST_OF_LINE.match(self._data, start)
        return value.span() if value and (self._is_ini or not _CODE.match(value[0])) else None

    def _indent(self, position: int) -> int | None:
        """None unless the position is the first of its line, less a list's dash or a #."""
        line = _STARTS_LINE.search(self._data, max(position - _LONGEST_INDENT, 0), position)
        return len(line[1]) if line else None

    def _block(self, start: int, indent: int) -> Span | None:
        """The lines from here on that are indented further than their key."""
        if (self._indent(start) or 0) <= indent:
            return None
        end = re.compile(rb"\r?\n(?: {0,%d}\S|\Z)" % indent).search(self._data, start)
        return start, end.start() if end else len(self._data)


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

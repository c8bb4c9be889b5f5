"""Secrets in a document that an event quotes: XML, YAML, an INI file, or the rows of an INSERT."""

import re
from collections.abc import Iterator

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.secret_lookalikes import DATA_TYPES
from gateway.ingest.secret_names import SecretNames
from gateway.ingest.secret_rules import SPACE
from gateway.ingest.secret_sql import Span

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

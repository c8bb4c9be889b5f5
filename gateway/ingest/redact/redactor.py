"""Replaces the secrets in a decoded event, and tells cheaply that most events have none."""

import re
from collections import Counter
from itertools import chain
from typing import Any

from gateway.config.sections.ingest import EVENT_FIELDS, Redact, compile_re2
from gateway.events.model import Event
from gateway.ingest.redact.commands import PROGRAM_KEYS, passwords_among
from gateway.ingest.redact.lookalikes import DATA_TYPES
from gateway.ingest.redact.names import SecretNames
from gateway.ingest.redact.rules import Redaction
from gateway.ingest.redact.text import MARK, SecretText, is_harmless
from gateway.ingest.redact.values import TextKind

# Under such a key, names are likely those of columns: {"columnMetrics": {"password": ...}}.
_OF_COLUMNS = re.compile(r"(?i)column(?!ar)")
# Under these they may be too, as in {"schema": {"password": "string"}}. The value decides.
_MAYBE_OF_COLUMNS = re.compile(r"(?i)field|metric|schema|type")
_DATA_TYPE = re.compile(DATA_TYPES, re.IGNORECASE)
# Only under such a key can a number be a password rather than a count.
_OF_SETTINGS = re.compile(r"(?i)propert|conf|option|arg|env|param|setting|connection|crypt")
# An operator's pattern for digits or hex must not make these unreadable to backends.
_FORMATTED = frozenset({"eventTime", "eventType", "runId", "schemaURL", "_schemaURL"})
_NEEDED_BY_EVERY_RULE = re.compile(r"""[=@'"$>%\s]|:(?!//)|\.eyJ|[\w-]{20}|hooks\.slack""")
_KIND_BY_KEY = {
    "query": TextKind.SQL,
    "sql": TextKind.SQL,
    "field": TextKind.EXPRESSION,
    "column": TextKind.EXPRESSION,
    "transformationDescription": TextKind.EXPRESSION,
}
_KIND_BY_PARENT_AND_KEY = {
    ("fields", "name"): TextKind.EXPRESSION,
    ("transformations", "description"): TextKind.EXPRESSION,
}
_WHOLE_TEXT_ANCHOR = re.compile(r"\\[Az]|\(\?[a-zA-Z]*-")
_HEADER_FLAGS = ("-H", "--header")
_URL_PARAMETERS = re.compile(r"(?i)url_?params\Z")
_LONGEST_SHOWN = 200


class Redactor:
    def __init__(self, config: Redact) -> None:
        self._names = SecretNames(config.keys)
        self._text = SecretText(self._names, config.patterns)
        self._mention = compile_re2(f"(?i){self._text.mention}")
        # As one pattern, these have more states than RE2 can cache, which makes it far slower.
        hints = (*self._text.hints, _structure_hint(self._names.hint))
        self._hints = [compile_re2(f"(?i){hint}") for hint in hints]
        self._has_patterns = bool(config.patterns)
        self._line_patterns = [compile_re2(_per_line(pattern)) for pattern in config.patterns]

    def may_find(self, canonical: bytes) -> bool:
        """False only if `redact` would change nothing. `canonical` comes from `codec.encode`,
        so no optional escape can hide a word."""
        if self._mention.search(canonical) and any(hint.search(canonical) for hint in self._hints):
            return True
        if not self._has_patterns:
            return False
        lines = _string_per_line(canonical)
        return any(pattern.search(lines) for pattern in self._line_patterns)

    def redact(self, event: Event, counts: Counter[str]) -> None:
        self._object(event, "", counts)

    def scrub(self, text: str) -> str:
        """Make a piece of a request fit to show in a refusal."""
        printable = "".join(c if c.isprintable() else "?" for c in text[: 16 * _LONGEST_SHOWN])
        return self._text.redact(printable, Counter())[:_LONGEST_SHOWN]

    def _value(self, value: Any, key: str, counts: Counter[str], kind: TextKind) -> Any:
        if isinstance(value, str):
            return self._string(value, counts, kind, with_patterns=key not in _FORMATTED)
        if isinstance(value, dict):
            self._object(value, key, counts)
        elif isinstance(value, list):
            self._array(value, key, counts)
        return value

    def _string(
        self, text: str, counts: Counter[str], kind: TextKind, *, with_patterns: bool = True
    ) -> str:
        if self._has_patterns or _NEEDED_BY_EVERY_RULE.search(text):
            return self._text.redact(text, counts, kind, with_patterns=with_patterns)
        return text

    def _object(self, members: dict[str, Any], parent: str, counts: Counter[str]) -> None:
        if "value" in members:
            self._named_value(members, parent, counts)
        if isinstance(arguments := members.get("args") or members.get("arguments"), list):
            _hide_passwords(_program_in(members), arguments, counts)
        renamed = {}
        are_columns = parent == "fields" or _OF_COLUMNS.search(parent)
        kind_of_keys = TextKind.EXPRESSION if are_columns else TextKind.ANY
        for key, value in members.items():
            if key not in EVENT_FIELDS:
                if self._is_secret(key, value, parent):
                    value = self._hide(value, key, parent, counts)
                value = self._connection(value, key, counts)
                if (shown := self._string(key, counts, kind_of_keys)) is not key:
                    renamed[key] = shown
            members[key] = self._value(value, key, counts, _kind(members, key, parent))
        for number, (key, shown) in enumerate(renamed.items()):
            value = members.pop(key)
            members[f"{shown}~{number}" if shown in members else shown] = value

    def _named_value(self, members: dict[str, Any], parent: str, counts: Counter[str]) -> None:
        """Environment variables and tags come as {"name": ..., "value": ...}."""
        for name in (members.get("name"), members.get("key")):
            if isinstance(name, str):
                if self._is_secret(name, members["value"], parent):
                    members["value"] = self._hide(members["value"], name, parent, counts)
                members["value"] = self._connection(members["value"], name, counts)

    def _connection(self, value: Any, name: str, counts: Counter[str]) -> Any:
        """Only its name tells that a variable's type://login:password is no host and port."""
        if name.startswith("AIRFLOW_CONN_") and isinstance(value, str):
            return self._as_if_after("AIRFLOW_CONN_X=", value, counts)
        return value

    def _as_if_after(self, opening: str, text: str, counts: Counter[str]) -> str:
        return self._text.redact(opening + text, counts, with_patterns=False)[len(opening) :]

    def _array(self, items: list[Any], parent: str, counts: Counter[str]) -> None:
        _hide_passwords([], items, counts)
        flag = None
        is_curl = bool(items) and isinstance(items[0], str) and items[0].endswith("curl")
        for index, item in enumerate(items):
            is_flag = isinstance(item, str) and item.startswith("-")
            if flag and isinstance(item, str) and not item.startswith("--"):
                item = self._hide(item, flag, parent, counts)
            if is_curl and isinstance(item, str) and index and items[index - 1] in _HEADER_FLAGS:
                item = self._as_if_after(f"curl {items[index - 1]} '", item, counts)
            flag = item if is_flag and "=" not in item and self._is_flag_secret(item) else None
            items[index] = self._value(item, parent, counts, _KIND_BY_KEY.get(parent, TextKind.ANY))

    def _is_flag_secret(self, flag: str) -> bool:
        return " " not in flag and self._names.is_secret(flag.lstrip("-"))

    def _is_secret(self, name: str, value: Any, parent: str) -> bool:
        if _URL_PARAMETERS.search(parent):
            name = f"urlParams.{name}"
        return self._names.is_secret(name) and not _is_about_a_column(value, parent)

    def _hide(self, value: Any, name: str, parent: str, counts: Counter[str]) -> Any:
        """Return what stands in for the value of a secret name.

        An object stays one: it may be a facet, and its own keys tell what in it is secret.
        """
        if isinstance(value, list):
            return [self._hide(item, name, parent, counts) for item in value]
        if isinstance(value, dict):
            keys = value.keys() if self._names.is_configured(name) else value.keys() & {"value"}
            for key in keys - EVENT_FIELDS:
                value[key] = self._hide(value[key], name, parent, counts)
            return value
        if isinstance(value, str):
            is_secret = not is_harmless(name, value)
        else:
            is_number = value is not None and not isinstance(value, bool)
            is_setting = self._names.is_configured(name) or bool(_OF_SETTINGS.search(parent))
            is_secret = is_number and is_setting
        if not is_secret:
            return value
        counts[Redaction.SECRET_KEY] += 1
        return MARK


def _program_in(members: dict[str, Any]) -> list[Any]:
    program: Any = next((members[key] for key in PROGRAM_KEYS if key in members), [])
    return program if isinstance(program, list) else [program]


def _hide_passwords(program: list[Any], arguments: list[Any], counts: Counter[str]) -> None:
    """Changes `arguments` if, after `program`, they make a command that has a password."""
    if not all(type(item) in (str, int) for item in chain(program, arguments)):
        return
    words = [str(item).encode() for item in chain(program, arguments)]
    for index, (start, end) in passwords_among(words).items():
        word = words[index]
        if index >= len(program) and word[start:end] not in (b"", MARK.encode()):
            arguments[index - len(program)] = word[:start].decode() + MARK + word[end:].decode()
            counts[Redaction.COMMAND] += 1


def _kind(members: dict[str, Any], key: str, parent: str) -> TextKind:
    """Each reference to a dataset or a column has the same kind, so they still agree afterwards."""
    if key == "name" and "namespace" in members:
        return TextKind.NAME
    return _KIND_BY_KEY.get(key) or _KIND_BY_PARENT_AND_KEY.get((parent, key), TextKind.ANY)


def _is_about_a_column(value: Any, parent: str) -> bool:
    is_of_columns = _OF_COLUMNS.search(parent) and not _OF_SETTINGS.search(parent)
    if not (is_of_columns or _MAYBE_OF_COLUMNS.search(parent)):
        return False
    if isinstance(value, str):
        return _DATA_TYPE.fullmatch(value) is not None
    return isinstance(value, dict) and "value" not in value


def _structure_hint(name: str) -> str:
    """Finds, in canonical JSON, a secret name as a key, as a flag, or beside a "value"."""
    inside = r'(?:[^"\\]|\\.)*'
    siblings = rf'(?:[^"{{}}]|"{inside}")*'
    label = rf'"(?:name|key)":"{inside}{name}'
    return (
        rf'{name}{inside}":|"-{inside}{name}'
        rf'|{label}{inside}"{siblings}(?:"value":|\{{)|(?:"value":|\}}){siblings}{label}'
    )


def _per_line(pattern: str) -> str:
    """A pattern that is found among the lines whenever this one is found in one of the strings."""
    return "" if _WHOLE_TEXT_ANCHOR.search(pattern) else f"(?m){pattern}"


def _string_per_line(canonical: bytes) -> bytes:
    masked = canonical.replace(b"\\\\", b"\\x5c").replace(b'\\"', b"\\x22")
    return masked.replace(b'"', b"\n").decode("unicode_escape").encode("latin-1")

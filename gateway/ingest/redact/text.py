"""Secrets inside one string: in URLs, connection strings, SQL, commands and quoted documents.

Each search starts where the last one ended, and whatever could backtrack far is left to RE2. So
time is linear in the text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus, unquote_to_bytes

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.redact import commands, rules
from gateway.ingest.redact.lookalikes import Span
from gateway.ingest.redact.names import SecretNames
from gateway.ingest.redact.rules import Redaction, UrlPasswords
from gateway.ingest.redact.values import Documents, TextKind, ValueReader

MARK = "REDACTED"
"""Letters only, so that a redacted URL is still a URL and a namespace is one everywhere."""
_MARK = MARK.encode()

_ENCODED_CHARACTER = r"[\w.~+*!()/%-]"
# Once for a URL's parameter, and once more for a URL inside it.
_MOST_ENCODINGS = 2

# What may stand between a name and its value. A comma may only in a call such as .option(a, b).
_ASSIGNMENT = (
    r"""(?P<call>\b(?:option|config|set|put|setProperty)\(\s*["'])?"""
    r"(?P<name>[\w.-]*{hint}[\w.-]*)"
    r"""(?P<close>\\*["'`]\]?)?(?P<operator>\s*(?:=>|->|:=|==|[=:,(])\s*|\s+)"""
)
# RE2 is far slower at finding groups than a match, and a blob is no name.
_LONGEST_ASSIGNMENT = 1024
_SWITCHES = frozenset({"", "true", "false", "null", "none", MARK.lower()})
# An operator's pattern may read to the end of the text for each match, so matches are bounded.
_MOST_MATCHES = 1000


def is_harmless(name: str, value: str) -> bool:
    """Whether a value under a secret name is plainly none: a switch, or the shell's directory."""
    return value.lower() in _SWITCHES or (name in ("PWD", "OLDPWD") and value.startswith("/"))


class SecretText:
    def __init__(self, names: SecretNames, patterns: Sequence[str]) -> None:
        self._names = names
        self._rules = [(reason, compile_re2(pattern)) for reason, pattern in rules.RULES]
        self._urls = UrlPasswords()
        self._commands = commands.Commands()
        self._documents = Documents(names)
        assignment = "(?i)" + _ASSIGNMENT.replace("{hint}", names.hint)
        self._assignment = compile_re2(re.sub(r"\(\?P<\w+>", "(?:", assignment))
        self._assignment_parts = compile_re2(assignment)
        self._patterns = [compile_re2(pattern) for pattern in patterns]
        encoded = (
            rf"{names.hint}[\w.-]*\+*%(?:2[0257]|3[AD]|5C)|%(?:25)?(?:3F|26)sig%"
            rf"|%(?:25)?3A{_ENCODED_CHARACTER}*%(?:25)?40"
        )
        self._encoded = compile_re2(rf"(?i){_ENCODED_CHARACTER}*(?:{encoded}){_ENCODED_CHARACTER}*")
        self._has_shape = compile_re2(f"(?i){rules.HINTS}|authorization")
        mention = f"{names.hint}|{rules.HINTS}|{encoded}"
        self._gate = compile_re2(f"(?i){mention}|{commands.GATE}")
        space = rules.SPACE
        self.mention = f"{mention}|{commands.HINT}"
        """An RE2 pattern found in the JSON of every string in which a built-in rule finds any."""
        self.hints = (
            rf"{rules.HINTS}|{encoded}|-[\w.-]*{names.hint}[\w.-]*{space}"
            rf"""|{names.hint}[\w.-]*(?:{space}*(?:[=:('`$]|->|\\["\\])|{space}+[enrbu]['\\$]"""
            rf"|{space}+password)",
            f"{commands.HINT}|{self._documents.hint}",
        )
        """Narrower patterns, of which one is found in the JSON of every such string."""

    def redact(
        self,
        text: str,
        counts: Counter[str],
        kind: TextKind = TextKind.ANY,
        *,
        with_patterns: bool = True,
    ) -> str:
        """Return the same object if nothing is secret."""
        original = text.encode()
        data = self._redact_built_in(original, counts, kind, _MOST_ENCODINGS)
        for pattern in self._patterns if with_patterns else ():
            data = _replace(data, _bounded_spans(pattern, data), Redaction.PATTERN, counts)
        return text if data is original else data.decode(errors="replace")

    def _redact_built_in(
        self, data: bytes, counts: Counter[str], kind: TextKind, encodings: int
    ) -> bytes:
        if not self._gate.search(data):
            return data
        # A job may be named `mysql -prod`, but a name with several options is a command.
        is_name = kind in (TextKind.NAME, TextKind.EXPRESSION)
        if not is_name or data.count(b" -") > 1:
            data = _replace(data, self._commands.passwords(data), Redaction.COMMAND, counts)
        if self._has_shape.search(data):
            for find in (self._urls.like_urls, self._urls.before_host, self._urls.without_host):
                data = _replace(data, find(data), Redaction.URL_PASSWORD, counts)
            for reason, rule in self._rules:
                data = _replace(data, rules.secret_spans(rule, data), reason, counts)
        data = self._redact_documents(data, counts)
        data = self._redact_assignments(data, counts, kind)
        if encodings and b"%" in data:
            data = self._redact_encoded(data, counts, kind, encodings - 1)
        return data

    def _redact_documents(self, data: bytes, counts: Counter[str]) -> bytes:
        spans = sorted(
            (start, end)
            for name, (start, end) in self._documents.named_values(data)
            if not is_harmless(name, data[start:end].decode(errors="replace"))
        )
        data = _replace(data, spans, Redaction.SECRET_KEY, counts)
        return _replace(data, self._documents.inserted_values(data), Redaction.LITERAL, counts)

    def _redact_encoded(
        self, data: bytes, counts: Counter[str], kind: TextKind, encodings: int
    ) -> bytes:
        """A percent-encoded part is decoded, and encoded again only if it held a secret."""
        redacted = bytearray()
        copied = 0
        for found in self._encoded.finditer(data):
            start, end = found.span()
            part = data[start:end]
            plus_is_space = b"+" in part and b"%20" not in part
            plain = unquote_to_bytes(part.replace(b"+", b" ") if plus_is_space else part)
            kept = self._redact_built_in(plain, counts, TextKind.ANY if start else kind, encodings)
            if kept is not plain:
                encode = quote_plus if plus_is_space else quote
                redacted += data[copied:start] + encode(kept, "/" if b"/" in part else "").encode()
                copied = end
        return bytes(redacted + data[copied:]) if copied else data

    def _redact_assignments(self, data: bytes, counts: Counter[str], kind: TextKind) -> bytes:
        reader = ValueReader(data, kind)
        redacted = bytearray()
        copied = position = 0
        while found := self._assignment.search(data, position):
            start, position = found.span()
            if position - start > _LONGEST_ASSIGNMENT:
                continue
            found = self._assignment_parts.fullmatch(data, start, position)
            name = found.group(2).decode()
            if not (self._names.is_secret(name.lstrip("-")) and (value := reader.read(found))):
                continue
            reason, start, position = value
            if not is_harmless(name, data[start:position].decode(errors="replace")):
                counts[reason] += 1
                redacted += data[copied:start] + _MARK
                copied = position
        return bytes(redacted + data[copied:]) if copied else data


def _bounded_spans(pattern: Any, data: bytes) -> Iterator[Span]:
    spans = rules.secret_spans(pattern, data)
    yield from islice(spans, _MOST_MATCHES)
    if surplus := next(spans, None):
        yield surplus[0], len(data)


def _replace(data: bytes, spans: Iterable[Span], reason: Redaction, counts: Counter[str]) -> bytes:
    redacted = bytearray()
    copied = 0
    for start, end in spans:
        if copied <= start < end and data[start:end] != _MARK:
            counts[reason] += 1
            redacted += data[copied:start] + _MARK
            copied = end
    return bytes(redacted + data[copied:]) if copied else data

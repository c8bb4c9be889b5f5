"""Secrets inside one string: in URLs, connection strings, SQL, commands and embedded JSON.

Each search starts where the last one ended, and whatever could backtrack far is left to RE2. So
time is linear in the text.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus, unquote_to_bytes

from gateway.config.ingest import compile_re2
from gateway.ingest import secret_rules as rules
from gateway.ingest.reasons import Redaction
from gateway.ingest.secret_lookalikes import FILE_SCHEMES
from gateway.ingest.secret_names import SecretNames
from gateway.ingest.secret_sql import Span
from gateway.ingest.secret_values import TextKind, ValueReader

MARK = "REDACTED"
"""Letters only, so that a redacted URL is still a URL and a namespace is one everywhere."""
_MARK = MARK.encode()

# host:1433;user=me@corp and host:8020/home/me@corp have a port, not a password.
_PORT = rb"(?:\d+|None|\$?\{+\w+\}+|\$\w+)"
_PORT_AND_MORE = re.compile(_PORT + rb"(?:/|[;?,][^=:]*[=:])")
_PORT_ALONE = re.compile(_PORT + rb"(?:[;,:)]|\Z)|(?i:<?port>?)\Z")
_READS_AS_NAME = re.compile(rb"[a-z_.-]+[\d_]*|[A-Z_.]+[\d_]*")
# file://C:/me@corp and hdfs://nn:/me@corp have a path. An S3 URL may have a key that starts so.
_BEFORE_PATH = re.compile(rf"(?i)\b(?!s3|s?ftp)(?:{FILE_SCHEMES}|sqlite)://[^:]*:\Z".encode())
# proxy://https://me@host is one URL inside another, and no password that starts with //.
_INNER_SCHEME = re.compile(rf"(?i)://(?:https?|thrift|{FILE_SCHEMES}):\Z".encode())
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
        self._url_password = compile_re2(rules.URL_PASSWORD)
        self._without_host = [compile_re2(each) for each in rules.PASSWORDS_WITHOUT_HOST]
        self._maybe_without_host = compile_re2(rules.MAYBE_PASSWORD_WITHOUT_HOST)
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
        self._gate = compile_re2(f"(?i){names.hint}|{rules.HINTS}|{encoded}")
        space = rules.SPACE
        self.hint = (
            rf"{rules.HINTS}|{encoded}|-[\w.-]*{names.hint}[\w.-]*{space}"
            rf"""|{names.hint}[\w.-]*(?:{space}*(?:[=:('`$]|->|\\["\\])|{space}+[enrbu]['\\$]"""
            rf"|{space}+password)"
        )
        """An RE2 pattern found in the JSON of every string in which a built-in rule finds any."""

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
        if self._has_shape.search(data):
            data = _replace(data, self._url_passwords(data), Redaction.URL_PASSWORD, counts)
            data = _replace(data, self._hostless_passwords(data), Redaction.URL_PASSWORD, counts)
            for reason, rule in self._rules:
                data = _replace(data, _secret_spans(rule, data), reason, counts)
        data = self._redact_assignments(data, counts, kind)
        if encodings and b"%" in data:
            data = self._redact_encoded(data, counts, kind, encodings - 1)
        return data

    def _url_passwords(self, data: bytes) -> Iterator[Span]:
        for start, end in _secret_spans(self._url_password, data):
            is_image_digest = data.startswith(b"@sha256:", end)
            before = data[max(start - 256, 0) : start]
            is_path = data.startswith(b"/", start) and _BEFORE_PATH.search(before)
            is_url = data.startswith(b"//", start) and _INNER_SCHEME.search(before)
            if not (is_image_digest or is_path or is_url or _PORT_AND_MORE.match(data, start, end)):
                yield start, end

    def _hostless_passwords(self, data: bytes) -> Iterator[Span]:
        spans = [span for rule in self._without_host for span in _secret_spans(rule, data)]
        maybe = _secret_spans(self._maybe_without_host, data)
        spans += (span for span in maybe if not _READS_AS_NAME.fullmatch(data, *span))
        return (span for span in sorted(spans) if not _PORT_ALONE.match(data, *span))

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


def _secret_spans(pattern: Any, data: bytes) -> Iterator[Span]:
    groups = [index for name, index in pattern.groupindex.items() if name.startswith(b"secret")]
    for found in pattern.finditer(data):
        yield max(found.span(group) for group in groups or [0])


def _bounded_spans(pattern: Any, data: bytes) -> Iterator[Span]:
    spans = _secret_spans(pattern, data)
    yield from islice(spans, _MOST_MATCHES)
    if surplus := next(spans, None):
        yield surplus[0], len(data)


def _replace(data: bytes, spans: Iterator[Span], reason: Redaction, counts: Counter[str]) -> bytes:
    redacted = bytearray()
    copied = 0
    for start, end in spans:
        if copied <= start < end and data[start:end] != _MARK:
            counts[reason] += 1
            redacted += data[copied:start] + _MARK
            copied = end
    return bytes(redacted + data[copied:]) if copied else data

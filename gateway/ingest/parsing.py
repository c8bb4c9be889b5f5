"""From received bytes to a value, mending what almost is JSON."""

import hashlib
import json
import re
from array import array
from collections import Counter
from itertools import accumulate
from typing import Any, NamedTuple

from gateway.events.codec import GZIP_MAGIC, decode, encode, why_not_text
from gateway.ingest.reasons import Repair
from gateway.ingest.refusal import Reason, Refusal

MAX_DEPTH = 200
# An object or array costs up to 200 bytes once decoded, however short its text. Past the first
# million, an event must be no denser than real ones are.
_FREE_CONTAINERS = 1_000_000
_BYTES_PER_CONTAINER = 16

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_QUOTED = re.compile(rb'"[^"]*"?')
# `re` skips to the next backslash, which makes it faster than `in` here.
_NUL_ESCAPE = re.compile(rb"\\u0000")
_COLON_ESCAPE = re.compile(rb"\\u003[aA]")
_NON_FINITE = re.compile(rb"NaN|Infinity")
_SUSPECT_ESCAPE = re.compile(
    rb"\\u(?:(?P<pair>[dD][89abAB]..\\u[dD][c-fC-F]..)|(?P<nul>0000)|[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_REPLACEMENT = "\ufffd"

_NOT_STRICT = {
    Repair.ENCODING: "it has a byte-order mark or is not UTF-8",
    Repair.NON_FINITE_NUMBER: "it holds NaN or Infinity",
    Repair.NUL: "it holds an unescaped NUL",
    Repair.LONE_SURROGATE: "it holds half of a surrogate pair",
}


class Parsed(NamedTuple):
    value: Any
    canonical: bytes
    """The value encoded afresh: no optional escapes, no spaces, no duplicate keys."""


def parse(body: bytes, repairs: Counter[str], *, strict: bool) -> Parsed:
    """Decode as delivery will. Whatever is mended on the way is added to `repairs`."""
    body = _as_utf8(body, repairs)
    _check_nesting(body)
    try:
        parsed = _open(body)
    except ValueError:
        parsed = None
    if parsed is None or (not strict and _has_nul(parsed.canonical)):
        # Two decoded copies of a large event must never be alive together.
        del parsed
        body = _mend(body, repairs, keep_nul=strict)
        try:
            parsed = _open(body)
        except ValueError as error:
            raise malformed(body, str(error)) from None
    if _has_duplicate_keys(body, parsed.canonical):
        repairs[Repair.DUPLICATE_KEY] += 1
        if strict:
            _refuse_differing_duplicates(body)
    if strict:
        refuse_repairs(repairs)
    return parsed


def _open(body: bytes) -> Parsed:
    value = decode(body)
    return Parsed(value, encode(value))


def _has_nul(canonical: bytes) -> bool:
    return b"\\" in canonical and _NUL_ESCAPE.search(canonical) is not None


def malformed(body: bytes, cause: str) -> Refusal:
    if body.startswith(GZIP_MAGIC):
        return Refusal(Reason.NOT_JSON, "the body is gzip: send it with Content-Encoding: gzip")
    if not body.strip():
        return Refusal(Reason.NOT_JSON, "the body is empty; it must be JSON")
    cause = cause.removeprefix("JSON is malformed: ")
    return Refusal(Reason.NOT_JSON, f"the body is not JSON: {cause}")


def too_deep() -> Refusal:
    return Refusal(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} levels deep")


def refuse_repairs(repairs: Counter[str]) -> None:
    for repair, cause in _NOT_STRICT.items():
        if repair in repairs:
            raise Refusal(Reason.NOT_JSON, f"the body is not strict JSON: {cause}")


def most_containers(body: bytes) -> int:
    return max(_FREE_CONTAINERS, len(body) // _BYTES_PER_CONTAINER)


def _check_nesting(body: bytes) -> None:
    """Done on the bytes, since decoding is what would exhaust the stack or the memory."""
    marks = body.translate(_STEPS, _NOT_STRUCTURE)
    if marks.count(1) <= MAX_DEPTH:
        return
    if b'\\"' in body:
        marks = mask_escapes(body).translate(_STEPS, _NOT_STRUCTURE)
    steps = _QUOTED.sub(b"", marks.replace(b'""', b""))
    if max(accumulate(array("b", steps)), default=0) > MAX_DEPTH:
        raise too_deep()
    if steps.count(1) > (most := most_containers(body)):
        raise Refusal(Reason.TOO_LARGE, f"the event has more than {most} objects and arrays")


def mask_escapes(body: bytes) -> bytes:
    """A copy of equal length in which each quote bounds a string and each backslash escapes."""
    return body.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _has_duplicate_keys(body: bytes, canonical: bytes) -> bool:
    """A key that lost to its duplicate takes at least one colon out of the canonical form."""
    if body == canonical:
        return False
    colons = body.count(b":")
    if _COLON_ESCAPE.search(body):
        colons += len(_COLON_ESCAPE.findall(mask_escapes(body)))
    return colons != canonical.count(b":")


def _refuse_differing_duplicates(body: bytes) -> None:
    """Spark repeats keys with the same value, which every reader takes the same way."""
    # Numbers stay as written, since Python holds 1 equal to true and rounds long fractions.
    json.loads(body, object_pairs_hook=_fingerprint, parse_int=str.encode, parse_float=str.encode)


def _fingerprint(pairs: list[tuple[str, Any]]) -> int:
    """Stands in for an object, so that no second copy of a large event is built."""
    members = dict(pairs)
    if len(members) < len(pairs) and any(members[key] != value for key, value in pairs):
        raise Refusal(
            Reason.NOT_JSON,
            "the body is not strict JSON: an object has the same key twice, with different values",
        )
    return int.from_bytes(hashlib.sha256(repr(sorted(members.items())).encode()).digest())


def _mend(body: bytes, repairs: Counter[str], *, keep_nul: bool) -> bytes:
    if nuls := body.count(0):
        repairs[Repair.NUL] += nuls
        body = body.replace(b"\0", _REPLACEMENT.encode())
    return _without_non_finite(_without_bad_escapes(body, repairs, keep_nul), repairs)


def as_text(body: bytes, encoding: str, errors: str) -> str:
    try:
        return body.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise malformed(body, why_not_text(error)) from None


def _as_utf8(body: bytes, repairs: Counter[str]) -> bytes:
    encoding = json.detect_encoding(body)
    text = as_text(body, encoding, "surrogatepass")
    if encoding != "utf-8":
        repairs[Repair.ENCODING] += 1
    if not text.isascii() and _SURROGATE.search(text):
        # Java's modified UTF-8 writes a pair as two halves; UTF-16 joins them again.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        text, halves = _SURROGATE.subn(_REPLACEMENT, text)
        repairs[Repair.LONE_SURROGATE if halves else Repair.ENCODING] += halves or 1
    elif encoding == "utf-8":
        return body
    return text.encode()


def _without_bad_escapes(body: bytes, repairs: Counter[str], keep_nul: bool) -> bytes:
    mended = bytearray(body)
    for escape in _SUSPECT_ESCAPE.finditer(mask_escapes(body)):
        if escape["pair"] or (escape["nul"] and keep_nul):
            continue
        repairs[Repair.NUL if escape["nul"] else Repair.LONE_SURROGATE] += 1
        mended[escape.start() : escape.end()] = b"\\ufffd"
    return bytes(mended)


def _without_non_finite(body: bytes, repairs: Counter[str]) -> bytes:
    masked = mask_escapes(body)
    mended = bytearray()
    copied = counted = quotes = 0
    for word in _NON_FINITE.finditer(masked):
        start = word.start()
        quotes += masked.count(b'"', counted, start)
        counted = start
        if quotes % 2 == 0:
            repairs[Repair.NON_FINITE_NUMBER] += 1
            mended += body[copied:start].removesuffix(b"-") + b"null"
            copied = word.end()
    return b"".join((mended, memoryview(body)[copied:]))

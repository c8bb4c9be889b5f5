"""From received bytes to a value, mending what almost is JSON.

A batch is split into its events without judging any, so that a bad one fails alone. gzip is never
inflated past a cap.
"""

import hashlib
import json
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

import msgspec

from gateway.events.codec import GZIP_MAGIC, decode, encode, why_not_text
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.repair import Repair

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

# Each skips whole strings, and ends on the next mark that matters in or between elements.
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"[^"]*+")*+[\[\]{}]')
_TO_BRACKET_OR_COMMA = re.compile(rb'(?:[^"\[\]{},]++|"[^"]*+")*+[\[\]{},]')

# Small steps keep a body of many tiny members from being copied once per member.
_STEP_BYTES = 16 * 1024
_MOST_MEMBERS = 1024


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
            raise _malformed(body, str(error)) from None
    if _has_duplicate_keys(body, parsed.canonical):
        repairs[Repair.DUPLICATE_KEY] += 1
        if strict:
            _refuse_differing_duplicates(body)
    if strict:
        _refuse_repairs(repairs)
    return parsed


def _open(body: bytes) -> Parsed:
    value = decode(body)
    return Parsed(value, encode(value))


def _has_nul(canonical: bytes) -> bool:
    return b"\\" in canonical and _NUL_ESCAPE.search(canonical) is not None


def _malformed(body: bytes, cause: str) -> Refusal:
    if body.startswith(GZIP_MAGIC):
        return Refusal(Reason.NOT_JSON, "the body is gzip: send it with Content-Encoding: gzip")
    if not body.strip():
        return Refusal(Reason.NOT_JSON, "the body is empty; it must be JSON")
    cause = cause.removeprefix("JSON is malformed: ")
    return Refusal(Reason.NOT_JSON, f"the body is not JSON: {cause}")


def _too_deep() -> Refusal:
    return Refusal(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} levels deep")


def _refuse_repairs(repairs: Counter[str]) -> None:
    for repair, cause in _NOT_STRICT.items():
        if repair in repairs:
            raise Refusal(Reason.NOT_JSON, f"the body is not strict JSON: {cause}")


def _most_containers(body: bytes) -> int:
    return max(_FREE_CONTAINERS, len(body) // _BYTES_PER_CONTAINER)


def _check_nesting(body: bytes) -> None:
    """Done on the bytes, since decoding is what would exhaust the stack or the memory."""
    marks = body.translate(_STEPS, _NOT_STRUCTURE)
    if marks.count(1) <= MAX_DEPTH:
        return
    if b'\\"' in body:
        marks = _mask_escapes(body).translate(_STEPS, _NOT_STRUCTURE)
    steps = _QUOTED.sub(b"", marks.replace(b'""', b""))
    if max(accumulate(array("b", steps)), default=0) > MAX_DEPTH:
        raise _too_deep()
    if steps.count(1) > (most := _most_containers(body)):
        raise Refusal(Reason.TOO_LARGE, f"the event has more than {most} objects and arrays")


def _mask_escapes(body: bytes) -> bytes:
    """A copy of equal length in which each quote bounds a string and each backslash escapes."""
    return body.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _has_duplicate_keys(body: bytes, canonical: bytes) -> bool:
    """A key that lost to its duplicate takes at least one colon out of the canonical form."""
    if body == canonical:
        return False
    colons = body.count(b":")
    if _COLON_ESCAPE.search(body):
        colons += len(_COLON_ESCAPE.findall(_mask_escapes(body)))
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


def _as_text(body: bytes, encoding: str, errors: str) -> str:
    try:
        return body.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise _malformed(body, why_not_text(error)) from None


def _as_utf8(body: bytes, repairs: Counter[str]) -> bytes:
    encoding = json.detect_encoding(body)
    text = _as_text(body, encoding, "surrogatepass")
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
    for escape in _SUSPECT_ESCAPE.finditer(_mask_escapes(body)):
        if escape["pair"] or (escape["nul"] and keep_nul):
            continue
        repairs[Repair.NUL if escape["nul"] else Repair.LONE_SURROGATE] += 1
        mended[escape.start() : escape.end()] = b"\\ufffd"
    return bytes(mended)


def _without_non_finite(body: bytes, repairs: Counter[str]) -> bytes:
    masked = _mask_escapes(body)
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


def split_batch(body: bytes, limit: int, repairs: Counter[str], *, strict: bool) -> list[bytes]:
    """Return each element's own bytes. Only a fault of the array itself raises `Refusal`."""
    encoding = json.detect_encoding(body)
    if encoding != "utf-8":
        repairs[Repair.ENCODING] += 1
        # What is not valid text stays as it is, to count against its own event.
        errors = "surrogateescape" if encoding == "utf-8-sig" else "surrogatepass"
        body = _as_text(body, encoding, errors).encode("utf-8", errors)
    if strict:
        _refuse_repairs(repairs)
    items = _elements(body, limit + 1)
    if len(items) > limit:
        raise Refusal(
            Reason.TOO_LARGE, f"the batch has more than server.max_batch_events ({limit}) events"
        )
    return items


def _elements(body: bytes, most: int) -> list[bytes]:
    try:
        slots = _slots_decoder(most).decode(body)
    except msgspec.ValidationError:
        raise Refusal(
            Reason.INVALID_EVENT, "a batch must be a JSON array; send one event to /api/v1/lineage"
        ) from None
    except (ValueError, RecursionError) as error:
        if not body.lstrip().startswith(b"["):
            raise _malformed(body, str(error)) from None
        return list(islice(_split_by_brackets(body.strip()), most))
    return [bytes(item) for item in msgspec.structs.astuple(slots) if item is not None]


@lru_cache(maxsize=2)
def _slots_decoder(count: int) -> msgspec.json.Decoder[Any]:
    # Unlike a list, a struct skips surplus elements, so millions of them cost no memory.
    fields = [(f"slot{index}", msgspec.Raw, None) for index in range(count)]
    return msgspec.json.Decoder(msgspec.defstruct("Slots", fields, array_like=True))


def _split_by_brackets(array: bytes) -> Iterator[bytes]:
    """For an array with an element that msgspec refuses: it is the slower way."""
    masked, most = _mask_escapes(array), _most_containers(array)
    start = at = depth = 1
    containers = 0
    while found := (_TO_BRACKET if depth > 1 else _TO_BRACKET_OR_COMMA).match(masked, at):
        at = found.end()
        mark = masked[at - 1 : at]
        if mark in b"[{":
            if depth == 1 and array[start : at - 1].strip():
                raise _malformed(array, "a comma is missing between two events")
            depth, containers = depth + 1, containers + 1
            if containers > most:
                raise Refusal(Reason.TOO_LARGE, f"the batch has over {most} objects and arrays")
        elif depth > 1:
            depth -= 1
        else:
            element, start = array[start : at - 1].strip(), at
            if not element or mark == b"}":
                raise _malformed(array, f"a stray comma or brace near byte {at}")
            yield element
            if mark == b"]":
                if at < len(array):
                    raise _malformed(array, "trailing characters follow the array")
                return
    if depth > MAX_DEPTH:
        raise _too_deep()
    raise _malformed(array, "it is truncated, or a quote or bracket is not closed")


def inflate(body: bytes, cap: int) -> bytes | None:
    """Return the content of all members, or None as soon as it exceeds `cap`."""
    pieces = []
    room = cap + 1
    position = 0
    for _ in range(_MOST_MEMBERS + len(body) // 256):
        member = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        while not member.eof:
            step = body[position : position + _STEP_BYTES]
            if not step:
                raise _bad_gzip("it ends too early")
            try:
                pieces.append(member.decompress(step, room))
            except zlib.error as error:
                raise _bad_gzip(str(error).rpartition(": ")[2]) from None
            room -= len(pieces[-1])
            if room == 0:
                return None
            position += len(step) - len(member.unused_data)
        if position == len(body):
            return b"".join(pieces)
    raise _bad_gzip("it has too many members")


def declared_size(tail: bytes) -> int:
    """What the body's last member says it inflates to: good for an estimate, never for a limit."""
    return int.from_bytes(tail[-4:], "little")


def _bad_gzip(cause: str) -> Refusal:
    return Refusal(Reason.BAD_GZIP, f"the body is not the gzip that Content-Encoding says: {cause}")

"""From received bytes to a value, mending what almost is JSON."""

import re
from array import array
from collections import Counter
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from gateway.events.codec import decode, encode
from gateway.events.text import GZIP_MAGIC, decode_text, encoding_of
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
    Repair.DUPLICATE_KEY: "an object has the same key twice",
}


class Parsed(NamedTuple):
    value: Any
    canonical: bytes
    """The value encoded afresh: no optional escapes, no spaces, no duplicate keys."""


def parse(body: bytes, repairs: Counter[str], *, strict: bool) -> Parsed:
    """Decode as delivery will. Whatever is mended on the way is added to `repairs`."""
    if encoding_of(body) != "utf-8":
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
            raise _malformed(body, error) from None
    if _has_duplicate_keys(body, parsed.canonical):
        repairs[Repair.DUPLICATE_KEY] += 1
    if strict:
        _refuse_repairs(repairs)
    return parsed


def split_batch(body: bytes, limit: int, repairs: Counter[str], *, strict: bool) -> list[bytes]:
    """Return each element's own bytes, undecoded, so that one bad event fails alone."""
    if encoding_of(body) != "utf-8":
        body = _as_utf8(body, repairs)
    try:
        items = _elements(body, limit + 1)
    except ValueError:
        body = _mend(body, repairs, keep_nul=True)
        try:
            items = _elements(body, limit + 1)
        except ValueError as error:
            raise _malformed(body, error) from None
    if strict:
        _refuse_repairs(repairs)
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
    except RecursionError:
        raise _too_deep() from None
    return [bytes(item) for item in msgspec.structs.astuple(slots) if item is not None]


@lru_cache(maxsize=2)
def _slots_decoder(count: int) -> msgspec.json.Decoder[Any]:
    # Unlike a list, a struct skips surplus elements, so millions of them cost no memory.
    fields = [(f"slot{index}", msgspec.Raw, None) for index in range(count)]
    return msgspec.json.Decoder(msgspec.defstruct("Slots", fields, array_like=True))


def _open(body: bytes) -> Parsed:
    value = decode(body)
    return Parsed(value, encode(value))


def _has_nul(canonical: bytes) -> bool:
    return b"\\" in canonical and _NUL_ESCAPE.search(canonical) is not None


def _malformed(body: bytes, error: ValueError) -> Refusal:
    if not body.strip():
        return Refusal(Reason.NOT_JSON, "the body is empty; it must be JSON")
    cause = str(error).removeprefix("JSON is malformed: ")
    return Refusal(Reason.NOT_JSON, f"the body is not JSON: {cause}")


def _too_deep() -> Refusal:
    return Refusal(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} levels deep")


def _refuse_repairs(repairs: Counter[str]) -> None:
    for repair, cause in _NOT_STRICT.items():
        if repair in repairs:
            raise Refusal(Reason.NOT_JSON, f"the body is not strict JSON: {cause}")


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
    most = max(_FREE_CONTAINERS, len(body) // _BYTES_PER_CONTAINER)
    if steps.count(1) > most:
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


def _mend(body: bytes, repairs: Counter[str], *, keep_nul: bool) -> bytes:
    body = _as_utf8(body, repairs)
    if nuls := body.count(0):
        repairs[Repair.NUL] += nuls
        body = body.replace(b"\0", _REPLACEMENT.encode())
    return _without_non_finite(_without_bad_escapes(body, repairs, keep_nul), repairs)


def _as_utf8(body: bytes, repairs: Counter[str]) -> bytes:
    if body.startswith(GZIP_MAGIC):
        raise Refusal(Reason.NOT_JSON, "the body is gzip: send it with Content-Encoding: gzip")
    if encoding_of(body) != "utf-8":
        repairs[Repair.ENCODING] += 1
    elif body.isascii():
        return body
    try:
        text = decode_text(body, "surrogatepass")
    except ValueError as error:
        raise Refusal(Reason.NOT_JSON, f"the body is not JSON: {error}") from None
    if _SURROGATE.search(text):
        # Java's modified UTF-8 writes a pair as two halves; UTF-16 joins them again.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        text, halves = _SURROGATE.subn(_REPLACEMENT, text)
        repairs[Repair.LONE_SURROGATE if halves else Repair.ENCODING] += halves or 1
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

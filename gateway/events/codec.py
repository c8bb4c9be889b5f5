"""JSON as events are stored and sent. Whatever ingest stores, `decode` must open.

A number that no int or float holds exactly is decoded as `msgspec.Raw`, which `encode` writes back
digit for digit. So only `encode` can serialise a decoded event.
"""

import json
from functools import lru_cache
from typing import Any, NoReturn

import msgspec

from gateway.events.model import Event

GZIP_MAGIC = b"\x1f\x8b"
# Any decimal of this many digits survives a trip through a float of ordinary magnitude.
_FLOAT_DIGITS = 15

# Three targets that keep pace prepare a 6 KB Spark event in 0.44 ms of CPU with this cache, and in
# 0.47 ms without. It holds 1 MiB of bodies at most, and decoded they take some five times as much.
CACHED_BODIES = 32
LARGEST_CACHED_BODY = 32 * 1024


def _fraction(text: str) -> float | msgspec.Raw:
    value = float(text)
    if (len(text) <= _FLOAT_DIGITS and 1e-300 < abs(value) < 1e300) or repr(value) == text:
        return value
    return msgspec.Raw(text.encode())


def _integer(text: str) -> int | msgspec.Raw:
    return int(text) if len(text) <= 100 else msgspec.Raw(text.encode())


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON is malformed: {name} is no number")


_decoder = msgspec.json.Decoder(float_hook=_fraction)
_encoder = msgspec.json.Encoder()


def decode(body: bytes) -> Event:
    """Raises ValueError for what is not JSON."""
    event: Event = _decode_value(body)
    return event


_decode_small = lru_cache(maxsize=CACHED_BODIES)(decode)


def decode_cached(body: bytes) -> Event:
    """Other callers may get the same object, so no part of it may be changed."""
    return _decode_small(body) if len(body) <= LARGEST_CACHED_BODY else decode(body)


def _decode_value(body: bytes) -> Any:
    try:
        return _decoder.decode(body)
    except msgspec.ValidationError:
        # Python refuses to convert integers of thousands of digits, and msgspec has no hook.
        return json.loads(
            body.decode(),
            parse_int=_integer,
            parse_float=_fraction,
            parse_constant=_refuse_constant,
        )


def encode(value: Any) -> bytes:
    return _encoder.encode(value)


def why_not_text(error: UnicodeDecodeError) -> str:
    """Python's own message gives an offset in bytes, where people look for a line."""
    if error.object.startswith(GZIP_MAGIC):
        return "it is gzip-compressed, not text"
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    name = error.encoding.upper()
    return f"it is not valid {name} ({error.reason} on line {line}); encode it as UTF-8"

"""A small language for what a backend can parse, and for mending JSON until it can.

Each shape has a type, against which msgspec checks a value at C speed, and a `mend` for values that
fail. The type may be stricter than `mend`, never laxer.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from msgspec import UNSET, Meta, UnsetType

from gateway.events.codec import encode
from gateway.targets.conform.names import shortened, utf8_length

# URIs and times are checked as Java parses them. Catalogs refuse an event for one that it cannot.
_PLAIN = r"A-Za-z0-9_\-!.~'()*,;:$&+=/?@"
_BEYOND_ASCII = r"\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"

_LONG = 2**63 - 1
_BEYOND_ASCII += r"\u3001-\U0010ffff"
_RUN = rf"(?:[{_PLAIN}{_BEYOND_ASCII}]++|%[0-9A-Fa-f]{{2}})"
# Java also allows brackets in a few places. They are rare, and escaping them there does no harm.
URI_PATTERN = (
    rf"\A(?:[A-Za-z][A-Za-z0-9+.\-]*+:(?=[^#])|(?![^/?#:]*+:))(?!//\Z){_RUN}*+(?:#{_RUN}*+)?\Z"
)
_URI = re.compile(URI_PATTERN)
_ILLEGAL = re.compile(rf"[^{_PLAIN}{_BEYOND_ASCII}%]|%(?![0-9A-Fa-f]{{2}})")

_CLOCK = r"T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)\Z"
TIME_PATTERN = (
    r"(?a)\A\d{4}-(?!02-(?:29|3)|(?:0[469]|11)-31)(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
    + _CLOCK
)
"""Matches only valid times, and all but those on a leap day."""
_TIME = re.compile(TIME_PATTERN)
_ON_LEAP_DAY = re.compile(r"(?a)\d{4}-02-29" + _CLOCK)


def is_uri(text: str) -> bool:
    return _URI.match(text) is not None


def as_uri(text: str) -> str:
    """Return the text with whatever keeps it from being a URI percent-encoded."""
    if is_uri(text):
        return text
    parts = [_ILLEGAL.sub(lambda found: quote(found[0]), part) for part in text.split("#", 1)]
    escaped = "#".join(parts)
    return escaped if is_uri(escaped) else quote(text, safe="")


def as_time(text: str) -> str | None:
    """Return an ISO 8601 time in the spelling that Java takes, in UTC if it names no zone."""
    if _TIME.match(text):
        return text
    try:
        time = datetime.fromisoformat(text.upper())
        in_utc = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return text if _ON_LEAP_DAY.match(text) else in_utc.isoformat()


@dataclass(frozen=True)
class Shape:
    type: Any
    mend: Callable[[Any], Any]
    """Returns the value or a mended copy, or None if nothing can be made of it."""


@dataclass(frozen=True)
class Required:
    """A key without which its object is discarded, unless `fill` makes a value from the object."""

    shape: Shape
    fill: Callable[[dict[str, Any]], Any] = lambda _: None


@dataclass(frozen=True)
class NotNull:
    """A key that may be absent, but not null."""

    shape: Shape


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else encode(value).decode()


def string(mend: Callable[[str], str | None], **limits: Any) -> Shape:
    """A string that `mend` leaves alone whenever it is within the `msgspec.Meta` limits."""

    def mend_any(value: Any) -> str | None:
        text = as_text(value)
        return None if text is None else mend(text)

    return Shape(Annotated[str, Meta(**limits)], mend_any)


def unchecked(mend: Callable[[Any], Any]) -> Shape:
    """A shape that no type describes: its type fits nothing, so `mend` always decides."""
    return Shape(Annotated[str, Meta(pattern="(?!)")], mend)


def characters(limit: int) -> Shape:
    return string(lambda text: shortened(text, limit, len), max_length=limit)


def utf8_bytes(limit: int) -> Shape:
    return string(lambda text: shortened(text, limit, utf8_length), max_length=limit // 4)


def one_of(*words: str) -> Shape:
    return string(
        lambda text: text.upper() if text.upper() in words else None,
        pattern=rf"\A(?:{'|'.join(words)})\Z",
    )


def array(item: Shape) -> Shape:
    def mend(value: Any) -> list[Any] | None:
        if type(value) is not list:
            return None
        return [mended for each in value if (mended := item.mend(each)) is not None]

    return Shape(list[item.type], mend)  # type: ignore[name-defined]


def mapping(key: Shape, item: Shape, *, at_least: int = 0) -> Shape:
    def mend(value: Any) -> dict[str, Any] | None:
        if type(value) is not dict:
            return None
        pairs = ((key.mend(name), item.mend(each)) for name, each in value.items())
        mended = {name: each for name, each in pairs if name is not None and each is not None}
        return mended if len(mended) >= at_least else None

    entries = dict[key.type, item.type]  # type: ignore[name-defined]
    return Shape(Annotated[entries, Meta(min_length=at_least)], mend)


def record(**keys: Shape | Required | NotNull) -> Shape:
    """An object. Keys that are not named here may hold anything, and are kept."""

    def mend(value: Any) -> dict[str, Any] | None:
        if type(value) is not dict:
            return None
        mended = dict(value)
        for name, rule in keys.items():
            if isinstance(rule, Shape) and value.get(name) is None:
                continue
            shape = rule if isinstance(rule, Shape) else rule.shape
            mended[name] = shape.mend(value.get(name))
            if mended[name] is None and isinstance(rule, Required):
                mended[name] = shape.mend(rule.fill(value))
                if mended[name] is None:
                    return None
            elif mended[name] is None:
                del mended[name]
        return mended

    # A JSON key need not be a Python name.
    names = {f"key{number}": name for number, name in enumerate(keys)}
    fields = [_field(attribute, keys[name]) for attribute, name in names.items()]
    return Shape(msgspec.defstruct("Record", fields, rename=names, kw_only=True, gc=False), mend)


def _field(name: str, rule: Shape | Required | NotNull) -> tuple[str, Any] | tuple[str, Any, Any]:
    if isinstance(rule, Required):
        return name, rule.shape.type
    if isinstance(rule, NotNull):
        return name, rule.shape.type | UnsetType, UNSET
    return name, rule.type | None, None


def _as_long(value: Any) -> int | None:
    try:
        number = int(value)
    except (TypeError, ValueError):
        return None
    return number if type(value) is not bool and abs(number) <= _LONG else None


TEXT = Shape(str, as_text)
NAME = string(lambda text: text or None, min_length=1)
URI = string(as_uri, pattern=URI_PATTERN)
TIME = string(as_time, pattern=TIME_PATTERN)
INTEGER = Shape(Annotated[int, Meta(ge=-_LONG, le=_LONG)], _as_long)
NUMBER = Shape(int | float, lambda value: value if type(value) in (int, float) else None)
BOOLEAN = Shape(bool, lambda value: value if type(value) is bool else None)
OBJECT = record()

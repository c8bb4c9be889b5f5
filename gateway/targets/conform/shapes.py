"""A small language for what a backend can parse, and for mending JSON until it can.

Each shape has a type, against which msgspec checks a value at C speed, and a `mend` for values that
fail. The type may be stricter than `mend`, never laxer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from gateway.events.codec import encode
from gateway.targets.conform.java import TIME_PATTERN, URI_PATTERN, as_time, as_uri
from gateway.targets.conform.names import shortened, utf8_length

_LONG = 2**63 - 1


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

"""Names apart from their events: matching globs, caching work on them, and what a target gets."""

import fnmatch
import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import TypeVar

from msgspec import Struct

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_ENTRIES = 4096
_LONGEST_KEY = 1024


def glob_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a whole text matches any of the globs.

    Every glob in the config means the same: `*` is any text, `?` one character, and case matters.
    """
    return _compile(tuple(globs))


@lru_cache(maxsize=1024)
def _compile(globs: tuple[str, ...]) -> Callable[[str], bool]:
    if not globs or "*" in globs:
        return lambda _: bool(globs)
    # Brackets stay literal, since they occur in IPv6 hosts and in job names.
    match = re.compile("|".join(fnmatch.translate(g.replace("[", "[[]")) for g in globs)).match
    return lambda text: match(text) is not None


class Memo(dict[Key, Value]):
    """A cache that is bounded in bytes, although events choose its keys.

    `memo[key]` is `compute(key)`. A hit costs one dict lookup.
    """

    def __init__(self, compute: Callable[[Key], Value]) -> None:
        super().__init__()
        self._compute = compute

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if len(repr(key)) <= _LONGEST_KEY:
            if len(self) >= _ENTRIES:
                self.clear()
            self[key] = value
        return value


class SentName(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a target is told that a dataset or a job is called."""

    namespace: str
    name: str
    """With the namespace, as the payload spells it."""
    urn: str | None = None
    """The backend's own key for it, which may be all that the payload has."""

    def __str__(self) -> str:
        return self.urn or f"{self.namespace}  {self.name}"

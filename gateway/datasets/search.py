"""Finding a dataset by its name, however someone writes that."""

import re
import unicodedata
from collections.abc import Iterator

from gateway.datasets.model import Spelling

_QUOTES = str.maketrans("", "", "\"'`[]\u2018\u2019\u201c\u201d")
_SEPARATORS = re.compile(r"[\s./]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def unquoted(name: str) -> str:
    return name.translate(_QUOTES).casefold()


def folded(text: str) -> str:
    """Leave out quotes, case and accents, and make a dot of each space and slash."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", unquoted(text)))
    return _SEPARATORS.sub(".", unquoted(text.strip()))


def searched_text(spelling: Spelling) -> str:
    return "\0".join({folded(f"{namespace} {name}"): None for namespace, name in _names(spelling)})


def closeness(spelling: Spelling, text: str) -> int:
    """Return 3 for just that name, 2 for that name once folded, 1 for a part of one, or else 0."""
    names = [
        each
        for namespace, name in _names(spelling)
        for each in (name, f"{namespace.rstrip('/')}/{name.lstrip('/')}", f"{namespace}.{name}")
    ]
    if text in names:
        return 3
    wanted, names = folded(text), [*map(folded, names)]
    return 2 if wanted in names else any(wanted in each for each in names)


def _names(spelling: Spelling) -> Iterator[tuple[str, str]]:
    """Yield it as received and as sent, each once."""
    names = {(spelling.namespace, spelling.name)}
    if spelling.symlink:
        names.add((spelling.symlink.namespace, spelling.symlink.name))
    for sent in (sent for target in spelling.targets.values() for sent in target.all_sent):
        names.update([(sent.namespace, sent.name), *([("", sent.urn)] if sent.urn else ())])
    yield from names

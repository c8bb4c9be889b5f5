"""Finds names that would leave one object in a catalog twice, or two objects there once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gateway.datasets.model import ConflictKind, NameConflict, Named, Spelling
from gateway.datasets.search import unquoted
from gateway.events.names import SentName
from gateway.events.partitions import trim_partitions
from gateway.events.paths import is_within, path_uri
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.stores import engine_of

_Table = TypeVar("_Table")

_MOST_NAMED = 20
_MOST_COMPARED = 200
_ADDRESS = re.compile(r"([^/]*)//([^:/]+)(.*)", re.DOTALL)

_Group = tuple[ConflictKind, str, list[int]]
"""With a target, or none if there are no targets, and the places of the members."""


class _Origin(Struct, frozen=True, gc=False):
    """Where a dataset is, less all that can differ between two spellings of it."""

    family: str
    """Different families are meant to meet, as a table and an engine's name for it do."""
    server: str
    name: str
    location: str = ""


def likeness_keys(spelling: Spelling) -> set[int]:
    """Two spellings that are in conflict share one of these."""
    sent = (each for at in spelling.targets.values() for each in at.all_sent)
    return {hash(_plain_name(spelling)), *map(_sent_key, sent)}


def conflicts_among(
    key: int,
    members: Sequence[tuple[_Table, Spelling]],
) -> Iterator[tuple[NameConflict, set[_Table]]]:
    """Take the spellings that share the key, and yield each conflict with the tables in it."""
    alike = [spelling for _, spelling in members]
    named = (it for each in alike for it in (each, each.symlink) if it)
    addresses = _addresses({each.namespace for each in named})
    groups = *_twins(alike, addresses, key), *_merged(alike, addresses, key)
    found: dict[tuple[ConflictKind, tuple[int, ...]], dict[str, None]] = defaultdict(dict)
    for kind, target, places in (*groups, *_split(alike, key)):
        found[kind, tuple(places)][target] = None
    for (kind, chosen), targets in found.items():
        names = sorted({_received(alike[each]) for each in chosen})
        where = tuple(filter(None, targets))
        conflict = NameConflict(kind, where, tuple(names[:_MOST_NAMED]), len(names))
        yield conflict, {members[each][0] for each in chosen}


def each_once(conflicts: Iterable[NameConflict]) -> tuple[NameConflict, ...]:
    """The same datasets may be in conflict under several keys, each for some targets."""
    targets: dict[NameConflict, set[str]] = defaultdict(set)
    for each in conflicts:
        targets[replace(each, targets=())].update(each.targets)
    joined = (replace(each, targets=tuple(sorted(own))) for each, own in targets.items())
    return tuple(sorted(joined, key=lambda each: (each.kind, each.datasets)))


def _twins(alike: list[Spelling], addresses: dict[str, str], key: int) -> Iterator[_Group]:
    """They look alike as received, or at the very target at which they stay apart."""
    groups: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for place, each in enumerate(alike):
        if hash(name := _plain_name(each)) == key:
            is_path = path_uri(each.namespace, each.name)
            groups[None, "" if is_path else addresses[each.namespace], name].append(place)
        for target, sent in _sent_under(each, key):
            groups[target, sent.namespace.casefold(), unquoted(sent.name)].append(place)
    for (only, *_), places in groups.items():
        members = [alike[each] for each in places]
        if len(set(map(_received, members))) == 1:
            continue
        if not members[0].targets:
            yield "twins", "", places
        for target in [only] if only else members[0].targets:
            if (
                len({str(at.sent) for e in members if (at := e.targets.get(target)) and at.sent})
                > 1
            ):
                yield "twins", target, places


def _merged(alike: list[Spelling], addresses: dict[str, str], key: int) -> Iterator[_Group]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, each in enumerate(alike):
        for target, sent in _sent_under(each, key):
            groups[target, str(sent)].append(place)
    for (target, _), places in groups.items():
        origins = dict.fromkeys(_origin(alike[each], target, addresses) for each in places)
        compared = islice(filter(None, origins), _MOST_COMPARED)
        if any(_differ(*pair) for pair in combinations(compared, 2)):
            yield "merged", target, places


def _split(alike: list[Spelling], key: int) -> Iterator[_Group]:
    groups: dict[Named, list[int]] = defaultdict(list)
    for place, each in enumerate(alike):
        if hash(_plain_name(each)) == key:
            groups[_received(each)].append(place)
    for places in groups.values():
        names: dict[str, set[str]] = defaultdict(set)
        for target, at in (pair for each in places for pair in alike[each].targets.items()):
            names[target].update(map(str, at.all_sent))
        yield from (("split", target, places) for target, own in names.items() if len(own) > 1)


def _sent_under(spelling: Spelling, key: int) -> Iterator[tuple[str, SentName]]:
    for target, at in spelling.targets.items():
        yield from ((target, e) for e in at.all_sent if _sent_key(e) == key)


def _sent_key(name: SentName) -> int:
    return hash(unquoted(name.urn or name.name))


def _origin(spelling: Spelling, target: str, addresses: dict[str, str]) -> _Origin | None:
    """A table is where its symlink says, since its path changes when it is replaced."""
    uri = path_uri(spelling.namespace, spelling.name)
    location = trim_partitions("", uri)[1] if uri else ""
    if uri and not spelling.symlink:
        # Any other rule puts paths under one name on purpose.
        return (
            _Origin("path", "", "", location) if "rename" in spelling.targets[target].rule else None
        )
    table = spelling.symlink or _received(spelling)
    server = servers[table.namespace]
    is_word = not spelling.symlink and ":" not in table.namespace
    family = server.kind if is_word else engine_of(server) or "store"
    return _Origin(family, addresses[table.namespace], _with_database(table), location)


def _differ(one: _Origin, other: _Origin) -> bool:
    near, far = sorted((one.location, other.location), key=len)
    if one.family != other.family or (near and is_within(far, near)):
        return False
    if one.family == "path":
        return True
    # Some producers leave out the database or the schema.
    short, long = sorted((one.name, other.name), key=len)
    parts = iter(long.split("."))
    return one.server != other.server or not all(part in parts for part in short.split("."))


def _received(spelling: Spelling) -> Named:
    return Named(spelling.namespace, spelling.name)


def _plain_name(spelling: Spelling) -> str:
    uri = path_uri(spelling.namespace, spelling.name)
    return uri.casefold() if uri else _with_database(spelling)


def _with_database(table: Named | Spelling) -> str:
    name, database = unquoted(table.name), servers[table.namespace].database.casefold()
    return f"{database}.{name}" if database and not name.startswith(f"{database}.") else name


def _addresses(namespaces: set[str]) -> dict[str, str]:
    """Spell each server in one way. A short host is the only longer one that starts with it."""
    plain = {
        each: servers[each].addresses[0].casefold().replace("//127.0.0.1", "//localhost")
        for each in namespaces
    }
    longer: dict[str, set[str]] = defaultdict(set)
    for address in plain.values():
        if found := _ADDRESS.fullmatch(address):
            scheme, host, rest = found.groups()
            labels = host.split(".")
            for end in range(1, min(len(labels), 8)):
                longer[f"{scheme}//{'.'.join(labels[:end])}{rest}"].add(address)

    def fullest(address: str) -> str:
        ends = [each for each in longer.get(address, ()) if each not in longer]
        return ends[0] if len(ends) == 1 else address

    return {namespace: fullest(address) for namespace, address in plain.items()}

"""From unresolved datasets to the entries that would resolve them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gateway.datasets.model import SeenDataset
from gateway.events.identifiers import PLACEHOLDER
from gateway.events.paths import path_uri, split_root
from gateway.transform.rewrite.decision import Suggestion
from gateway.transform.rewrite.servers import servers

_Entries = dict[Suggestion, dict[int, SeenDataset]]
"""The datasets that each entry would resolve, each once."""


def by_origin(datasets: Iterable[SeenDataset]) -> list[tuple[str, list[SeenDataset]]]:
    """Group unresolved datasets by server or path prefix, the most used group first."""
    groups: dict[str, list[SeenDataset]] = defaultdict(list)
    for each in datasets:
        if unresolved := each.unresolved:
            groups[_origin(each, unresolved.suggestion)].append(each)
    return sorted(groups.items(), key=lambda group: (-_events(group[1]), group[0]))


def suggested_yaml(datasets: Iterable[SeenDataset]) -> Iterator[str]:
    """Yield the lines of the `rewrite` blocks, or none if no entry would help."""
    blocks: dict[str | None, _Entries] = defaultdict(lambda: defaultdict(dict))
    for each in datasets:
        for target, at in each.targets.items():
            if entry := at.suggestion:
                block = target if entry.is_for_own_block else None
                blocks[block][_usable(entry)][id(each)] = each
    if not blocks:
        return
    yield f"# Replace each {PLACEHOLDER} name, and paste this at the end of the config."
    numbers: dict[Suggestion, int] = {}
    if None in blocks:
        yield from _block(blocks.pop(None), numbers)
    if blocks:
        yield "targets:"
    for name, entries in blocks.items():
        yield f"  {_quoted(name or '')}:"
        yield from (f"    {line}" for line in _block(entries, numbers))


def _block(entries: _Entries, numbers: dict[Suggestion, int]) -> Iterator[str]:
    yield "rewrite:"

    # The first source that matches wins, so those for a whole server come last.
    def rank(entry: Suggestion) -> tuple[object, ...]:
        used, is_narrow = (
            -_events(entries[entry].values()),
            entry.name_prefix or entry.storage_layer,
        )
        return entry.kind == "location", not is_narrow, used, repr(entry)

    section = None
    for entry in sorted(entries, key=rank):
        name = f"{PLACEHOLDER}_{numbers.setdefault(entry, len(numbers) + 1)}"
        if entry.kind != section:
            section = entry.kind
            yield f"  {section}s:"
        first, *others = entries[entry].values()
        more = f" and {len(others):,} more" if others else ""
        yield f"    # {_quoted(first.name)}{more}"
        for number, (key, value) in enumerate(entry.matchers.items()):
            yield f"    {' ' if number else '-'} {key}: {_quoted(value)}"
        if entry.kind == "location":
            yield f"      table: {name}.SCHEMA.NAME  # or fileset:"
        else:
            yield f"      catalog: {name}"


def _origin(dataset: SeenDataset, suggestion: Suggestion | None) -> str:
    if suggestion and suggestion.namespace:
        return suggestion.namespace
    if uri := path_uri(dataset.namespace, dataset.name):
        root, path = split_root(suggestion.prefix if suggestion else uri)
        return root + path.rpartition("/")[0] + "/"
    return servers[dataset.namespace].addresses[0]


def _usable(entry: Suggestion) -> Suggestion:
    """A prefix is no glob, so a path that is one gets the directory above it."""
    above, is_glob, _ = entry.prefix.partition("*")
    prefix = above.rpartition("/")[0] if is_glob else above
    return replace(entry, prefix=prefix, is_for_own_block=False)


def _events(datasets: Iterable[SeenDataset]) -> int:
    return sum(each.events for each in datasets)


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too. In the config, `$` would start a variable."""
    return json.dumps(text.replace("$", "$$"), ensure_ascii=False)

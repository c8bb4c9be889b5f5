"""From unresolved datasets to the entries that would resolve them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gateway.datasets.model import SeenDataset
from gateway.events.paths import path_uri, split_root
from gateway.transform.rewrite.decision import Suggestion
from gateway.transform.rewrite.servers import servers

PLACEHOLDER = "CHANGE_ME"


def by_origin(datasets: Iterable[SeenDataset]) -> list[tuple[str, list[SeenDataset]]]:
    """Group unresolved datasets by server or path prefix, the most used group first."""
    groups: dict[str, list[SeenDataset]] = defaultdict(list)
    for each in datasets:
        if unresolved := each.unresolved:
            groups[_origin(each, unresolved.suggestion)].append(each)
    return sorted(groups.items(), key=lambda group: (-_events(group[1]), group[0]))


def suggested_yaml(datasets: Iterable[SeenDataset]) -> Iterator[str]:
    """Yield the lines of a `rewrite` block, or none if no entry would help.

    Each placeholder is different, so that a block pasted unfinished merges no two objects.
    """
    resolving: dict[Suggestion, list[SeenDataset]] = defaultdict(list)
    for each in datasets:
        for suggestion in {at.suggestion for at in each.targets.values()}:
            if suggestion:
                resolving[_usable(suggestion)].append(each)
    if not resolving:
        return
    yield f"# Replace each {PLACEHOLDER} name, and add the entries to the rewrite block in use."
    yield "rewrite:"

    # The first source that matches wins, so those for a whole server come last.
    def rank(entry: Suggestion) -> tuple[object, ...]:
        used = -_events(resolving[entry])
        return entry.kind == "location", not entry.name_prefix, used, repr(entry)

    section = None
    for number, entry in enumerate(sorted(resolving, key=rank), 1):
        if entry.kind != section:
            section = entry.kind
            yield f"  {section}s:"
        first, *others = resolving[entry]
        more = f" and {len(others):,} more" if others else ""
        yield f"    # {_quoted(first.name)}{more}"
        if entry.kind == "location":
            yield f"    - prefix: {_quoted(entry.prefix)}"
            yield f"      table: {PLACEHOLDER}_{number}.SCHEMA.NAME  # or fileset:"
        else:
            yield f"    - namespace: {_quoted(entry.namespace)}"
            if entry.name_prefix:
                yield f"      name_prefix: {_quoted(entry.name_prefix)}"
            yield f"      catalog: {PLACEHOLDER}_{number}"


def _origin(dataset: SeenDataset, suggestion: Suggestion | None) -> str:
    if suggestion and suggestion.namespace:
        return suggestion.namespace
    if uri := path_uri(dataset.namespace, dataset.name):
        root, path = split_root(suggestion.prefix if suggestion else uri)
        return root + path.rpartition("/")[0] + "/"
    return servers[dataset.namespace].addresses[0]


def _usable(entry: Suggestion) -> Suggestion:
    """A prefix is no glob, so a path that is one gets the directory above it."""
    if "*" not in entry.prefix:
        return entry
    return Suggestion("location", prefix=entry.prefix.partition("*")[0].rpartition("/")[0])


def _events(datasets: list[SeenDataset]) -> int:
    return sum(each.events for each in datasets)


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too. In the config, `$` would start a variable."""
    return json.dumps(text.replace("$", "$$"), ensure_ascii=False)

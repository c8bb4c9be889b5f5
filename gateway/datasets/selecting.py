"""Searching, ordering and merging lists of datasets."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gateway.datasets.conflicts import mark_conflicts
from gateway.datasets.model import DatasetQuery, NameAtTarget, Named, SeenDataset


def select(datasets: Iterable[SeenDataset], query: DatasetQuery) -> list[SeenDataset]:
    if query.conflicts:
        datasets = mark_conflicts([*datasets])
    if query.search or query.unresolved:
        datasets = (each for each in datasets if matches(each, query))
    return sorted(datasets, key=lambda e: (not e.unresolved, -e.events, e.namespace, e.name))


def merge_replicas(datasets: Iterable[SeenDataset]) -> list[SeenDataset]:
    merged: dict[tuple[str, str], SeenDataset] = {}
    for older in sorted(datasets, key=lambda each: -each.last_seen):
        kept = merged.setdefault((older.namespace, older.name), older)
        if kept is not older:
            kept.readers = sorted({*kept.readers, *older.readers})
            kept.writers = sorted({*kept.writers, *older.writers})
            kept.events += older.events
            for target, name in older.targets.items():
                kept.targets[target] = chief_name([kept.targets.get(target, name), name])
    return [*merged.values()]


def spellings(dataset: Named | SeenDataset, targets: Iterable[NameAtTarget]) -> Iterator[str]:
    """Yield each way in which someone may write a dataset's name, as received or as sent."""
    names = {(dataset.namespace, dataset.name)}
    for sent in (sent for target in targets for sent in target.all_sent):
        names.add((sent.namespace, sent.name))
        if sent.urn:
            yield sent.urn
    for namespace, name in names:
        yield from (name, f"{namespace.rstrip('/')}/{name.lstrip('/')}", f"{namespace} {name}")


def folded(text: str) -> str:
    """Names are printed with two spaces in them, and pasted with more around them."""
    return " ".join(text.casefold().split())


def longest_word(text: str) -> str:
    """Looking for this first spares nearly every dataset the spelling out of its names."""
    return max(text.casefold().replace("/", " ").split(), key=len, default="")


def matches(dataset: SeenDataset, query: DatasetQuery) -> bool:
    if query.unresolved and not dataset.unresolved:
        return False
    if not query.search:
        return True
    return folded(query.search) in folded("\0".join(spellings(dataset, dataset.targets.values())))


def chief_name(names: list[NameAtTarget]) -> NameAtTarget:
    """Of names that come newest first, prefer an unresolved one, and then one that is sent."""
    chief = min(names, key=lambda each: (not each.fix, each.name is None))
    others = dict.fromkeys(sent for each in names for sent in each.all_sent)
    return replace(chief, also=tuple(each for each in others if each != chief.sent))

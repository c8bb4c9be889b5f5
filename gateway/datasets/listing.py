"""One entry for each table, from its uses or from several gateways' entries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.datasets.conflicts import conflicts_among, each_once, likeness_keys
from gateway.datasets.model import (
    DatasetQuery,
    NameAtTarget,
    Named,
    SeenDataset,
    Spelling,
    dataset_id,
)
from gateway.datasets.search import closeness
from gateway.events.names import SentName

# The command imports this module, and needs no pipeline, which is slow to load.
if TYPE_CHECKING:
    from gateway.datasets.tables import Use

_MOST_SPELLINGS = 100


def entry_of(uses: "Sequence[Use]", target: str | None) -> SeenDataset:
    """The uses are all of one table's. With `target`, the other targets are left out."""
    uses = sorted(uses, key=lambda each: -each.last_at)
    events, used = {}, Counter[tuple[str, str]]()
    readers, writers = set[Named](), set[Named]()
    for each in uses:
        events[each.footprint] = each.events
        used[each.spelling.namespace, each.spelling.name] += each.events
        if each.job:
            (readers if each.side == "inputs" else writers).add(each.job)
    spellings = _joined(_only_at(each.spelling, target) for each in uses)
    targets = _chief_names([each.targets for each in spellings])
    spellings.sort(key=lambda each: (-used[each.namespace, each.name], each.namespace, each.name))
    chief = spellings[0]
    return SeenDataset(
        namespace=chief.namespace,
        name=chief.name,
        readers=sorted(readers),
        writers=sorted(writers),
        last_seen=uses[0].last_at,
        targets=targets,
        events=sum(events.values()),
        table=uses[0].table,
        id=dataset_id(chief.namespace, chief.name, uses[0].table_id),
        spellings=spellings[:_MOST_SPELLINGS],
        spelling_count=len(spellings),
    )


def merge_gateways(entries: Iterable[SeenDataset], query: DatasetQuery) -> list[SeenDataset]:
    """Take the whole lists of gateways that each have a buffer, and answer as one would."""
    merged: dict[SentName, SeenDataset] = {}
    for older in sorted(entries, key=lambda each: -each.last_seen):
        kept = merged.setdefault(older.table, older)
        if kept is not older:
            kept.readers = sorted({*kept.readers, *older.readers})
            kept.writers = sorted({*kept.writers, *older.writers})
            kept.events += older.events
            kept.targets = _chief_names([kept.targets, older.targets])
            kept.spellings = _joined([*kept.spellings, *older.spellings])
            kept.spelling_count = max(kept.spelling_count, len(kept.spellings))
    if query.conflicts:
        _mark_conflicts(merged)
    found = [
        each
        for each in merged.values()
        if (each.conflicts or not query.conflicts)
        and (each.unresolved or not query.unresolved)
        and (not query.search or any(closeness(it, query.search) for it in each.spellings))
    ]
    return sorted(found, key=lambda e: (not e.unresolved, -e.events, e.namespace, e.name))


def _mark_conflicts(entries: dict[SentName, SeenDataset]) -> None:
    alike: dict[int, list[tuple[SentName, Spelling]]] = defaultdict(list)
    for table, entry in entries.items():
        for spelling in entry.spellings:
            for key in likeness_keys(spelling):
                alike[key].append((table, spelling))
    for key, members in alike.items():
        for conflict, tables in conflicts_among(key, members):
            for entry in map(entries.__getitem__, tables):
                entry.conflicts = each_once([*entry.conflicts, conflict])


def _only_at(spelling: Spelling, target: str | None) -> Spelling:
    return replace(spelling, targets={target: spelling.targets[target]}) if target else spelling


def _joined(newest_first: Iterable[Spelling]) -> list[Spelling]:
    """Events describe one name differently, or go to other targets."""
    by_name: dict[tuple[str, str], list[Spelling]] = defaultdict(list)
    for each in newest_first:
        by_name[each.namespace, each.name].append(each)
    return [
        replace(alike[0], targets=_chief_names([each.targets for each in alike]))
        for alike in by_name.values()
    ]


def _chief_names(newest_first: list[dict[str, NameAtTarget]]) -> dict[str, NameAtTarget]:
    """At each target, prefer a name that is unresolved, and then one that is sent."""
    if all(each == newest_first[0] for each in newest_first[1:]):
        return newest_first[0]
    chiefs = {}
    for target in dict.fromkeys(target for each in newest_first for target in each):
        names = [each[target] for each in newest_first if target in each]
        chief = min(names, key=lambda each: (not each.fix, each.name is None))
        others = dict.fromkeys(sent for each in names for sent in each.all_sent)
        others.pop(chief.sent or SentName("", ""), None)
        chiefs[target] = replace(chief, also=tuple(others)[:_MOST_SPELLINGS])
    return chiefs

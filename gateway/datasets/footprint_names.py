"""From a footprint to what each target calls its datasets, and the tables that they stand for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from gateway.buffer.admin import EventGroup, RetainedFootprint
from gateway.datasets.model import NameAtTarget, Named, Spelling
from gateway.events.codec import decode
from gateway.events.footprint import DECLARED
from gateway.events.identifiers import datasets_by_side, identifier_of
from gateway.events.model import SIDES, Event
from gateway.events.names import SentName
from gateway.events.verdicts import Skip, why_dead
from gateway.transform.order import FOR_OTHERS
from gateway.transform.pipeline import Pipeline
from gateway.transform.rewrite.learned import LearnedAt
from gateway.transform.rewrite.mentions import MentionReader
from gateway.transform.sent import SentNaming, SharedNamings

LARGE_FOOTPRINT = 16 * 1024
"""A larger one is named in a thread, since it would take more than a turn."""


class Appearance(Struct, frozen=True, gc=False):
    """One of a footprint's datasets."""

    side: str
    spelling: Spelling
    table: SentName
    path: SentName | None = None
    """Set where the table is known by its symlink. Others who name this path mean that table."""


class NamedFootprint(Struct, frozen=True, gc=False):
    job: Named | None
    appearances: list[Appearance]
    is_declared: bool = False
    """A `lineage` facet says which datasets feed which."""
    depends_on_time: bool = False
    is_contested: bool = False
    """What is learned later may change a name."""


def name_footprint(
    pipelines: Mapping[str, Pipeline], footprint: RetainedFootprint
) -> NamedFootprint:
    event = _with_declared(decode(footprint.content))
    learned, shared = learned_for(pipelines, footprint), defaultdict[object, SharedNamings](dict)
    by_target = names_by_target(pipelines, event, footprint.groups, learned, shared)
    names = dict(zip(pipelines, by_target, strict=True))
    is_rewritten = any(each.rewriter for each in pipelines.values())
    candidates = [*_table_names(pipelines, event, names, learned, shared)]
    appearances, reader = [], MentionReader(event)
    for number, (side, dataset) in enumerate(datasets_by_side(event)):
        links = reader.as_sent(dataset).hints.links
        targets = {target: own[number] for target, own in names.items()}
        spelling = Spelling(*identifier_of(dataset), targets, Named(*links[0]) if links else None)
        sent = (each[number] for each in candidates)
        table = next(filter(None, sent), None) or SentName(*identifier_of(dataset))
        # Without a rewrite it is the backend that joins a path to its symlink.
        if links and not (is_rewritten or table.urn):
            appearances.append(Appearance(side, spelling, SentName(*links[0]), table))
        else:
            appearances.append(Appearance(side, spelling, table))
    views = [each for each in learned.values() if each]
    return NamedFootprint(
        Named(*identifier_of(event["job"])) if "job" in event else None,
        appearances,
        DECLARED in event,
        any(each.was_asked for each in views),
        any(each.is_contested for each in views),
    )


def why_skipped(pipeline: Pipeline, target: str, event: Event, group: EventGroup) -> str | None:
    if group.targets is not None and target not in group.targets:
        return FOR_OTHERS.detail
    return pipeline.sent.why_skipped(event, group.key_name, group.event_type)


def names_by_target(
    pipelines: Mapping[str, Pipeline],
    event: Event,
    groups: list[EventGroup],
    learned: Mapping[str, LearnedAt | None],
    shared: dict[object, SharedNamings] | None = None,
) -> list[list[NameAtTarget]]:
    """Name each of a footprint's datasets, at each target."""
    shared = defaultdict(dict) if shared is None else shared
    return [
        _names_at(pipeline, target, event, groups, learned[target], shared[pipeline.rewriter])
        for target, pipeline in pipelines.items()
    ]


def learned_for(
    pipelines: Mapping[str, Pipeline], footprint: RetainedFootprint
) -> dict[str, LearnedAt | None]:
    at = footprint.last_at
    return {name: each.learned_at(at) for name, each in pipelines.items()}


def why_unnamed(error: Exception) -> str:
    return error.detail if isinstance(error, Skip) else f"dead letter: {why_dead(error)[1]}"


def _with_declared(event: Event) -> Event:
    """List among its datasets those that only a `lineage` facet names."""
    for side, declared in event.get(DECLARED, {}).items():
        own = event.setdefault(side, [])
        listed = set(map(identifier_of, own))
        own += [each for each in declared if identifier_of(each) not in listed]
    if "dataset" in event and any(map(event.get, SIDES)):
        event.setdefault("outputs", []).append(event["dataset"])
    return event


def _table_names(
    pipelines: Mapping[str, Pipeline],
    event: Event,
    names: Mapping[str, list[NameAtTarget]],
    learned: Mapping[str, LearnedAt | None],
    shared: dict[object, SharedNamings],
) -> Iterator[list[SentName | None]]:
    """Yield names for the event's tables, of which each takes the first that it has.

    They are those of the first target with a rewrite, or else of the first target. A filter does
    not count, or a reader that it stops would be missing from its table.
    """
    chosen = [name for name, each in pipelines.items() if each.rewriter] or [*pipelines][:1]
    sent = {name: [each.sent for each in names[name]] for name in chosen}
    if not chosen:
        return
    rewriter = pipelines[next((name for name in chosen if any(sent[name])), chosen[0])].rewriter
    first = next(name for name in chosen if pipelines[name].rewriter is rewriter)
    if not any(sent[first]):
        try:
            namings = pipelines[first].sent.datasets(event, learned[first], shared[rewriter])
            sent[first] = [_at_target(each).sent for each in namings]
        except Exception:  # as at delivery, one event's fault is no other's
            del sent[first]
    yield from (sent[name] for name in dict.fromkeys([first, *chosen]) if name in sent)


def _names_at(
    pipeline: Pipeline,
    target: str,
    event: Event,
    groups: list[EventGroup],
    learned: LearnedAt | None,
    shared: SharedNamings,
) -> list[NameAtTarget]:
    reason: str | None = FOR_OTHERS.detail
    try:
        for each in reversed(groups):
            if each.targets is None or target in each.targets:
                reason = pipeline.sent.why_withheld(event, each.key_name, each.event_type)
                if reason is None:
                    return [*map(_at_target, pipeline.sent.datasets(event, learned, shared))]
        rule = f"skipped: {reason}"
    except Exception as error:  # as at delivery, one event's fault is no other's
        rule = why_unnamed(error)
    return [NameAtTarget(None, None, rule, False)] * len(datasets_by_side(event))


def _at_target(naming: SentNaming) -> NameAtTarget:
    namespace, name = (None, None) if naming.excluded else (naming.namespace, naming.name)
    return NameAtTarget(
        namespace,
        name,
        naming.rule,
        naming.resolved,
        naming.urn,
        naming.hint,
        naming.suggestion,
    )

"""From a footprint to what each target calls its datasets."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import Any, TypeVar

from msgspec import Struct

from gateway.buffer.admin import EventGroup, Inspector, RetainedFootprint
from gateway.datasets.model import NameAtTarget, Named
from gateway.events.codec import decode
from gateway.events.identifiers import datasets_by_side, identifier_of
from gateway.events.model import Event
from gateway.events.verdicts import Skip, why_dead
from gateway.transform.pipeline import Pipeline
from gateway.transform.rewrite.learned import LearnedAt
from gateway.transform.sent import SentNaming, SharedNamings
from gateway.workers import LoopTurns

_Shared = TypeVar("_Shared")

LARGE_FOOTPRINT = 16 * 1024
"""A larger one is named in a thread, since it would take more than a turn."""
_MOST_REMEMBERED = 500_000
"""Names and footprints together, which take some 200 bytes each."""
_FOR_OTHERS = "it was sent to the gateway for other targets only"


class Appearance(Struct, frozen=True, gc=False, cache_hash=True):
    """A dataset, and its name at each target, in some events."""

    dataset: Named
    targets: tuple[NameAtTarget, ...]

    def has_word(self, folded: str) -> bool:
        sent = [f"{each.namespace} {each.name} {each.urn}" for each in self.targets]
        return folded in " ".join([self.dataset.namespace, self.dataset.name, *sent]).casefold()


class NamedFootprint(Struct, frozen=True, gc=False):
    job: Named | None
    sides: tuple[str, ...]
    appearances: tuple[Appearance, ...]
    moment: object
    """What the names were true for, if they depend on what had been learned."""


def why_skipped(pipeline: Pipeline, target: str, event: Event, group: EventGroup) -> str | None:
    if group.targets is not None and target not in group.targets:
        return _FOR_OTHERS
    return pipeline.sent.why_skipped(event, group.key_name, group.event_type)


def names_by_target(
    pipelines: Mapping[str, Pipeline],
    event: Event,
    groups: list[EventGroup],
    learned: Mapping[str, LearnedAt | None],
) -> list[list[NameAtTarget]]:
    """Name each of a footprint's datasets, at each target."""
    shared: dict[object, SharedNamings] = defaultdict(dict)
    return [
        _names_at(pipeline, target, event, groups, learned[target], shared[pipeline.rewriter])
        for target, pipeline in pipelines.items()
    ]


def learned_for(
    pipelines: Mapping[str, Pipeline], footprint: RetainedFootprint
) -> dict[str, LearnedAt | None]:
    at = footprint.last_at
    return {name: each.learned_at(at) for name, each in pipelines.items()}


def _names_at(
    pipeline: Pipeline,
    target: str,
    event: Event,
    groups: list[EventGroup],
    learned: LearnedAt | None,
    shared: SharedNamings,
) -> list[NameAtTarget]:
    reason: str | None = _FOR_OTHERS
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


def why_unnamed(error: Exception) -> str:
    return error.detail if isinstance(error, Skip) else f"dead letter: {why_dead(error)[1]}"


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


async def in_turns(inspector: Inspector) -> AsyncIterator[RetainedFootprint]:
    """Whatever the caller does with each, the event loop gets a turn every few milliseconds."""
    async for page in inspector.footprints():
        turns = LoopTurns()
        for footprint in page:
            yield footprint
            await turns.give_way_if_due()


class FootprintNamer:
    """Remembers its answers, so it serves only as long as the pipelines do."""

    def __init__(self, pipelines: Mapping[str, Pipeline]) -> None:
        self.pipelines = pipelines
        self._named: dict[int, NamedFootprint] = {}
        self._shared: dict[Any, Any] = {}
        self._size = 0

    async def read(
        self, inspector: Inspector
    ) -> AsyncIterator[tuple[RetainedFootprint, NamedFootprint | None]]:
        """Yield every retained footprint with its names, or with None if it is damaged."""
        remembered = 0
        async for footprint in in_turns(inspector):
            senders = [(each.key_name, each.event_type, each.targets) for each in footprint.groups]
            key = hash((footprint.id, *senders))
            named = self._named.get(key)
            is_stale = named is None or (named.moment and named.moment != self._moment(footprint))
            if is_stale and footprint.content:
                if len(footprint.content) > LARGE_FOOTPRINT:
                    named = await asyncio.to_thread(self._name, footprint)
                else:
                    named = self._name(footprint)
                if key in self._named:
                    self._named[key] = named
                elif self._has_room():
                    self._named[key] = named
                    self._size += 1 + len(named.sides) // 16
            remembered += key in self._named
            yield footprint, named
        if remembered < len(self._named) // 2:  # most are of events that are gone
            self._named, self._shared, self._size = {}, {}, 0

    def _name(self, footprint: RetainedFootprint) -> NamedFootprint:
        event = decode(footprint.content)
        own = datasets_by_side(event)
        moment, learned = self._moment(footprint), learned_for(self.pipelines, footprint)
        by_target = names_by_target(self.pipelines, event, footprint.groups, learned)
        appearances = []
        for (_, dataset), *names in zip(own, *by_target, strict=True):
            appearance = Appearance(Named(*identifier_of(dataset)), tuple(names))
            appearances.append(self._share(appearance, 1 + len(names)))
        job = self._share(Named(*identifier_of(event["job"])), 1) if "job" in event else None
        sides = self._share(tuple(side for side, _ in own), 1)
        depends = any(each.was_asked or each.is_contested for each in learned.values() if each)
        return NamedFootprint(job, sides, tuple(appearances), moment if depends else None)

    def _moment(self, footprint: RetainedFootprint) -> object:
        versions = (each.learned.version for each in self.pipelines.values() if each.learned)
        return footprint.last_at, *versions

    def _share(self, value: _Shared, size: int) -> _Shared:
        shared: _Shared = self._shared.get(value, value)
        if shared is value and self._has_room():
            self._shared[value] = value
            self._size += size
        return shared

    def _has_room(self) -> bool:
        return self._size < _MOST_REMEMBERED

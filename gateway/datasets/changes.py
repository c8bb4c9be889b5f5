"""What another config would change. A gateway tells its side, and never sees the other config."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import Literal

from msgspec import Struct
from yarl import URL

from gateway.buffer.admin import EventGroup, RetainedFootprint
from gateway.config.sections.rewrite import Rewrite
from gateway.datasets.footprint_names import (
    LARGE_FOOTPRINT,
    learned_for,
    names_by_target,
    why_skipped,
    why_unnamed,
)
from gateway.datasets.index import DatasetIndex
from gateway.datasets.index_keeper import in_turns
from gateway.datasets.model import FootprintOutcomes, Knowledge, Named, TargetOutcome
from gateway.events.codec import decode
from gateway.events.identifiers import Identifier, identifier_of, parent_jobs
from gateway.events.model import Event, datasets
from gateway.events.names import SentName
from gateway.transform.pipeline import Pipeline

_PAGE_BYTES = 256 * 1024
_NO_TARGET = "the target is not in the config"


class NameChange(Struct, frozen=True, gc=False):
    target: str
    namespace: str
    name: str
    before: SentName | None
    after: SentName | None
    """None, like `before`, where the target does not get it."""


async def outcomes_in_use(index: DatasetIndex) -> AsyncIterator[list[FootprintOutcomes]]:
    pipelines = index.pipelines()

    def judge(footprint: RetainedFootprint) -> FootprintOutcomes:
        event = decode(footprint.content)
        return FootprintOutcomes(footprint, _outcomes(pipelines, event, footprint))

    page, size = [], 0
    async for each in in_turns(index.inspector):
        if not each.content:
            page.append(FootprintOutcomes(each, {}))
        elif len(each.content) > LARGE_FOOTPRINT:
            page.append(await asyncio.to_thread(judge, each))
        else:
            page.append(judge(each))
        if (size := size + len(each.content)) > _PAGE_BYTES:
            yield page
            page, size = [], 0
    yield page


class EventChange(Struct, gc=False):
    """How many events a target would newly get, or no longer get, for one reason."""

    events: int = 0
    certainty: Literal["exactly", "at most", "perhaps"] = "exactly"


class Comparison:
    def __init__(self) -> None:
        self.events = self.unreadable = 0
        self.newly_skipped: dict[str, dict[str, EventChange]] = defaultdict(dict)
        """By target and reason."""
        self.newly_sent: dict[str, dict[str, EventChange]] = defaultdict(dict)
        """The same, by the reason for which they are skipped now."""
        self._jobs: dict[NameChange, None] = {}
        self._parents: set[Identifier] = set()
        self._from_output: dict[tuple[str, Identifier], set[object]] = defaultdict(set)
        """By target and job, the pairs of names that its events' outputs would give it."""
        self._datasets: dict[NameChange, None] = {}
        self._sent_before: dict[str, set[tuple[Named, SentName | None]]] = defaultdict(set)
        self._sent_after: dict[str, set[tuple[Named, SentName | None]]] = defaultdict(set)

    def add(self, in_use: FootprintOutcomes, draft: Mapping[str, Pipeline]) -> None:
        footprint = in_use.footprint
        self.events += footprint.events
        if not footprint.content:
            self.unreadable += footprint.events
            return
        event = decode(footprint.content)
        own = [Named(*identifier_of(each)) for each in datasets(event)]
        job = identifier_of(event["job"]) if "job" in event else ("", "")
        self._parents.update(each for each in parent_jobs(event) if each != job)
        drafted = _outcomes(draft, event, footprint)
        groups = footprint.groups
        absent = TargetOutcome(
            None, [None] * len(own), [_NO_TARGET] * len(groups), [{}] * len(groups)
        )
        for target in in_use.targets | drafted:
            before, after = in_use.targets.get(target, absent), drafted.get(target, absent)
            _count_left_out(self.newly_skipped[target], groups, before, after)
            _count_left_out(self.newly_sent[target], groups, after, before)
            if before.job and after.job and before.job != after.job:
                self._jobs[NameChange(target, *job, before.job, after.job)] = None
            if before.is_named_from_output or after.is_named_from_output:
                self._from_output[target, job].add((before.job, after.job))
            self._sent_before[target].update(zip(own, before.datasets, strict=True))
            self._sent_after[target].update(zip(own, after.datasets, strict=True))
            for dataset, old, new in zip(own, before.datasets, after.datasets, strict=True):
                if old != new:
                    change = NameChange(target, dataset.namespace, dataset.name, old, new)
                    self._datasets[change] = None

    def undecided_targets(self) -> list[str]:
        """Name those of which it is not known just which events they would get."""
        both = *self.newly_skipped.items(), *self.newly_sent.items()
        return sorted(
            {name for name, own in both if any(e.certainty != "exactly" for e in own.values())}
        )

    def jobs(self) -> list[NameChange]:
        return sorted(self._jobs, key=_order)

    def is_certain(self, change: NameChange) -> bool:
        """A run is named for its first outputs, and not at all if a child's event came before.

        Footprints do not tell what came first.
        """
        job = change.namespace, change.name
        names = self._from_output.get((change.target, job), set())
        return not names or (len(names) == 1 and job not in self._parents)

    def datasets(self) -> list[NameChange]:
        return sorted(filter(self._shows, self._datasets), key=_order)

    def _shows(self, change: NameChange) -> bool:
        """A name neither goes nor comes with one job's events while another job's bring it."""
        dataset = Named(change.namespace, change.name)
        if change.after is None:
            return (dataset, change.before) not in self._sent_after[change.target]
        if change.before is None:
            return (dataset, change.after) not in self._sent_before[change.target]
        return True


def _count_left_out(
    changes: dict[str, EventChange],
    groups: list[EventGroup],
    one: TargetOutcome,
    other: TargetOutcome,
) -> None:
    """Add the events that `one` sends and `other` does not, or may not."""
    for number, group in enumerate(groups):
        if one.skips[number]:
            continue
        if reason := other.skips[number]:
            change = changes.setdefault(reason, EventChange())
            change.events += group.events
            if one.undecided[number] and change.certainty == "exactly":
                change.certainty = "at most"
        for setting, _ in other.undecided[number].items() - one.undecided[number].items():
            change = changes.setdefault(setting, EventChange())
            change.events, change.certainty = change.events + group.events, "perhaps"


def _outcomes(
    pipelines: Mapping[str, Pipeline], event: Event, footprint: RetainedFootprint
) -> dict[str, TargetOutcome]:
    names = names_by_target(pipelines, event, footprint.groups, learned_for(pipelines, footprint))
    return {
        target: _outcome(pipeline, target, event, footprint, [each.sent for each in own])
        for (target, pipeline), own in zip(pipelines.items(), names, strict=True)
    }


def _outcome(
    pipeline: Pipeline,
    target: str,
    event: Event,
    footprint: RetainedFootprint,
    names: list[SentName | None],
) -> TargetOutcome:
    groups, learned = footprint.groups, pipeline.learned_at(footprint.last_at)
    skips = [why_skipped(pipeline, target, event, group) for group in groups]
    try:
        # Outputs that are carried to the run's next event name its job there.
        job = pipeline.sent.job(event, learned) if any(names) or not all(skips) else None
    except Exception as error:
        job, skips = None, [each or why_unnamed(error) for each in skips]
    undecided = [
        {} if skip else pipeline.sent.undecided(event, group.event_type, names)
        for group, skip in zip(groups, skips, strict=True)
    ]
    is_named_from_output = bool(job) and pipeline.sent.names_from_output(event)
    return TargetOutcome(job, names, skips, undecided, is_named_from_output)


def _order(change: NameChange) -> tuple[str, ...]:
    return change.target, change.namespace, change.name, str(change.before), str(change.after)


async def knowledge_in(pipelines: Mapping[str, Pipeline]) -> AsyncIterator[Knowledge]:
    """Yield what a gateway has discovered and learned, which a draft config would start from."""
    rewriters = (each.rewriter for each in pipelines.values() if each.rewriter)
    yield Knowledge({key: each.known for each in rewriters if (key := index_key(each.settings))})
    # A target without a rewrite has it too, since a draft may give it one.
    for learned in [each.learned for each in pipelines.values() if each.learned][:1]:
        pages = learned.pages()
        while page := await asyncio.to_thread(next, pages, None):
            yield Knowledge(learned=page)


def index_key(rewrite: Rewrite) -> str | None:
    """Name the Gravitino that a rewrite asks, without the parts of a URL that may be secret."""
    if rewrite.discover is None or not rewrite.use_gravitino_identifier:
        return None
    url = URL(rewrite.discover.url)
    return f"{rewrite.metalake} at {url.origin()}{url.path.rstrip('/')}"

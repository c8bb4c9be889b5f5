"""Judges whether a run is an *orphan*: open at a target, although its parent has long ended.

Time is told by position. Events up to the *horizon* were accepted more than the wait ago.
"""

from contextlib import aclosing
from math import inf

from msgspec import Struct

from gateway.buffer.engine.history import AlikeEvents, TargetHistory
from gateway.events.facets import facet
from gateway.events.jobs import is_parent_by_type, is_rdd_job
from gateway.events.model import ENDS, Event, epoch_seconds
from gateway.events.open_runs import is_footprint_of_made_up_end, made_up_end
from gateway.events.relations import EventHead, run_id_of
from gateway.transform.shape.carrying import ancestors_of

SKEW_SECONDS = 60
"""A run that reports for longer than this after its parent's end does not depend on that parent."""
_MOST_ANCESTORS = 16
_RUNS_PER_READ = 500


class Orphan(Struct):
    end: Event
    """The one made up for it."""
    key_name: str
    first: int
    """The position of its first event."""


class Undue(Struct, frozen=True):
    awaits: frozenset[str] = frozenset()
    """The ids of the runs whose end may change that. With none, only time has to pass."""


class _Family(Struct):
    """An open run and its open ancestors, up to one that has ended."""

    members: list[str]
    """Their ids, from the run upwards."""
    parent_end: AlikeEvents
    may_have_children: bool
    undue: Undue | None = None


class OrphanFinder:
    """For one look at some runs: it keeps what it has read."""

    def __init__(self, history: TargetHistory, target: str, horizon: int, ends_rdd_jobs: bool):
        self._history, self._target, self._horizon = history, target, horizon
        self._ends_rdd_jobs = ends_rdd_jobs
        self._runs: dict[str, dict[str, list[AlikeEvents]]] = {}
        self._ancestors: dict[str, tuple[dict[str, str], bool]] = {}

    async def judge(self, runs: list[str]) -> dict[str, Orphan | Undue]:
        """Take run keys. Those that are left out are no orphans until they have another event."""
        found = {run: each for run in runs if (each := await self._family_if_open(run))}
        families = [each for each in found.values() if isinstance(each, _Family)]
        await self._hear_descendants([each for each in families if each.may_have_children])
        verdicts: dict[str, Orphan | Undue] = {}
        for run, each in found.items():
            if isinstance(each, Undue):
                verdicts[run] = each
            elif verdict := each.undue or await self._orphan(run, each.parent_end):
                verdicts[run] = verdict
        return verdicts

    async def _family_if_open(self, run: str) -> _Family | Undue | None:
        events = (await self._runs_with(run_id_of(run))).get(run, [])
        own = [each for each in events if self._target in (each.last.targets or [self._target])]
        live = _live(own)
        was_ended = any(is_footprint_of_made_up_end(each.last.footprint) for each in own)
        if not live or was_ended or _end_of(own):
            return None
        if any(each.state == "pending" for each in live):
            return Undue()
        return await self._family(run, live) if _sent(live) else None

    async def _family(self, run: str, events: list[AlikeEvents]) -> _Family | Undue | None:
        ancestors, may_have_children = await self._ancestors_of(run, events)
        unseen, seen = [*ancestors.items()], {run}
        members, signs = [run_id_of(run)], [*events]
        while unseen and len(seen) <= _MOST_ANCESTORS:
            key, run_id = unseen.pop()
            if key in seen:
                continue
            seen.add(key)
            # A child may know its parent by another name than the parent itself has.
            runs = await self._runs_with(run_id := run_id.lower())
            key = key if key in runs else next((each for each in runs if each not in seen), "")
            if not (events := _live(runs.get(key, []))):
                continue
            if end := _end_of(events):
                if end.last.position > self._horizon:
                    break
                family = _Family(members, end, may_have_children or len(members) > 1)
                for each in signs:
                    self._note_sign(family, each.last.position, each.last_time)
                return family
            members.append(run_id)
            signs += events
            unseen += (await self._ancestors_of(key, events))[0].items()
        awaited = frozenset(run_id_of(each).lower() for each in seen - {run})
        return Undue(awaited) if awaited else None

    def _note_sign(self, family: _Family, position: int, event_time: str) -> None:
        """Take note of an event that shows a member or a descendant of the family alive."""
        end = family.parent_end
        if _seconds(event_time) > _seconds(end.last_time) + SKEW_SECONDS:
            family.undue = Undue(frozenset({*family.members[1:], run_id_of(end.last.run or "")}))
        elif position > self._horizon:
            family.undue = family.undue or Undue()

    async def _hear_descendants(self, families: list[_Family]) -> None:
        """An application is silent while its queries report, and only their bodies name it."""
        if not (families := [each for each in families if not each.undue]):
            return
        tops = {member: each.members[-1] for each in families for member in each.members}
        by_top: dict[str, list[_Family]] = {}
        for family in families:
            by_top.setdefault(family.members[-1], []).append(family)
        after = min(each.parent_end.last.position for each in families)
        while by_top and (positions := await self._children_after(after)):
            after = positions[-1]
            async for position, event in self._history.frames(positions):
                for top in {tops.get(each.lower(), "") for each in ancestors_of(event).values()}:
                    for family in by_top.get(top, ()):
                        self._note_sign(family, position, event["eventTime"])
                    if all(each.undue and each.undue.awaits for each in by_top.get(top, ())):
                        by_top.pop(top, None)

    async def _children_after(self, after: int) -> list[int]:
        """Return the position of the last event of each of the next runs that have a parent."""
        last: dict[str, int] = {}
        async with aclosing(self._history.heads(after)) as heads:
            async for head in heads:
                if head.run and head.targets is None and _may_name_parent(head):
                    last[head.run] = head.position
                    if len(last) == _RUNS_PER_READ:
                        break
        return sorted(last.values())

    async def _orphan(self, run: str, parent_end: AlikeEvents) -> Orphan | None:
        events = _live(self._runs[run_id_of(run)][run])
        first, last = min(each.first for each in events), _sent(events)[-1].last
        wanted = [first, last.position, parent_end.last.position]
        frames = {position: frame async for position, frame in self._history.frames(wanted)}
        if frames.keys() != set(wanted):
            return None
        first_event, last_event, end_event = (frames[each] for each in wanted)
        is_rdd_start = last.event_type == "START" and is_rdd_job(last_event)
        if self._ends_rdd_jobs and is_rdd_start and not self._history.has_outputs(last):
            return None  # the target got it as a COMPLETE
        latest = max((each.last_time for each in events), key=_seconds)
        return Orphan(made_up_end(first_event, last_event, latest, end_event), last.key_name, first)

    async def _runs_with(self, run_id: str) -> dict[str, list[AlikeEvents]]:
        if run_id not in self._runs:
            self._runs[run_id] = await self._history.runs(run_id)
        return self._runs[run_id]

    async def _ancestors_of(
        self, run: str, events: list[AlikeEvents]
    ) -> tuple[dict[str, str], bool]:
        """Return them as `ancestors_of` does, and whether the run may be a parent itself."""
        if run not in self._ancestors:
            self._ancestors[run] = {}, False
            named = [each.last for each in events if _may_name_parent(each.last)]
            wanted = [min(each.first for each in events), *(each.position for each in named[:1])]
            async for _, event in self._history.frames(wanted):
                if ancestors := ancestors_of(event):
                    is_typed = facet(event["job"], "jobType") is not None
                    self._ancestors[run] = ancestors, is_parent_by_type(event) or not is_typed
                    break
        return self._ancestors[run]


def _live(events: list[AlikeEvents]) -> list[AlikeEvents]:
    """Leave out imported events, and what the gateway has added."""
    return [each for each in events if each.last.targets is None]


def _sent(events: list[AlikeEvents]) -> list[AlikeEvents]:
    return [each for each in events if each.state in ("delivered", "done")]


def _end_of(events: list[AlikeEvents]) -> AlikeEvents | None:
    """Return the run's latest end, unless a START with a later time has retried it."""
    ends = [
        each
        for each in events
        if each.last.event_type in ENDS and not is_footprint_of_made_up_end(each.last.footprint)
    ]
    if not ends:
        return None
    end = max(ends, key=lambda each: _seconds(each.last_time))
    is_retried = any(
        each.last.event_type == "START"
        and each.last.position > min(it.first for it in ends)
        and _seconds(each.last_time) > _seconds(end.last_time)
        for each in events
    )
    return None if is_retried else end


def _may_name_parent(head: EventHead) -> bool:
    return head.footprint is None or b'"parent' in head.footprint


def _seconds(event_time: str) -> float:
    return epoch_seconds(event_time, -inf)

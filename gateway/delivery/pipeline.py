"""From a stored event to what one target is sent: filter, carry, rewrite, shape, adapt, encode.

All of it is a pure function of the config, the event and the run's state, so `preview` shows what
delivery does, and a replay after a fix to the config heals old events.
"""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from gateway.config.rewrite import Rewrite
from gateway.config.targets import Target
from gateway.events.codec import decode, encode
from gateway.events.identifiers import datasets_by_side
from gateway.events.model import Event, kind_of
from gateway.events.sharing import Sources
from gateway.events.verdicts import Skip
from gateway.rewrite.edits import DatasetEdit
from gateway.rewrite.sharing import rewriter_for
from gateway.shape.carrying import carry
from gateway.shape.facets import FacetSelector, render_within
from gateway.shape.filtering import EventFilter
from gateway.shape.names import Names, Naming
from gateway.shape.pacing import drop_after_terminal, throttle
from gateway.shape.reasons import ShapeEdit, ShapeSkip
from gateway.shape.state import RunState, dump_state, load_state
from gateway.targets.adapters import make_adapter
from gateway.targets.reasons import Edit, SkipReason

__all__ = ["EDIT_REASONS", "SKIP_REASONS", "Naming", "Pipeline", "Prepared"]

SKIP_REASONS = tuple(sorted({each.value for each in (*ShapeSkip, *SkipReason)}))
EDIT_REASONS = tuple(sorted({each.value for each in (*DatasetEdit, *ShapeEdit, *Edit)}))

_sources = Sources()


class Prepared(Struct, frozen=True):
    bodies: list[bytes]
    """The requests to send, in order; none for an event that is skipped."""
    skipped: str | None
    """One of SKIP_REASONS."""
    detail: str
    run_state: bytes | None
    """To be stored with the outcome, also that of a skipped event. None if it did not change."""
    edits: Counter[str]
    """By EDIT_REASONS."""


class Pipeline:
    def __init__(
        self,
        target: Target,
        rewrite: Rewrite | None,
        discovered: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        """`discovered` maps storage locations to the names of their filesets."""
        discovered = dict(discovered)
        self._arguments = target, rewrite, discovered
        self._target = target
        self.adapter = make_adapter(target, rewrite)
        self.stateful = bool(
            target.carry_datasets or target.drop_after_terminal or target.throttle.running_seconds
        )
        self._filter = EventFilter(target.filter)
        self._names = Names(target, rewriter_for(rewrite, discovered) if rewrite else None)
        self._is_excluded = self._names.is_excluded if target.datasets.exclude else None
        selects_facets = target.facets.drop or target.facets.keep
        self._facets = FacetSelector(target.facets) if selects_facets else None

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled patterns and caches do not cross to the worker process; it builds its own.
        return Pipeline, self._arguments

    def prepare(
        self, body: bytes, key_name: str, position: int, run_state: bytes | None
    ) -> Prepared:
        """`position` is the event's place in the buffer, the same each time. Raises `Unfit`."""
        edits: Counter[str] = Counter()
        source = _sources.of(body)
        event = state = None
        try:
            # Only these need the event as received; another target may have rewritten it already.
            if self.stateful or self._filter.is_set:
                event = source.open()
                if self.stateful and kind_of(event) == "run":
                    state = load_state(run_state)
                self._select(event, key_name, state, edits)
            event = self._names.apply(source, event, edits)
            self._shape(event, position, state, edits)
            if limit := self._target.max_event_bytes:
                bodies = render_within(limit, event, self._render, edits)
            else:
                bodies = self._render(event, edits)
            skipped, detail = None, ""
        except Skip as skip:
            bodies, skipped, detail = [], str(skip.reason), skip.detail
            edits.clear()
        new_state = dump_state(state, run_state) if state else None
        return Prepared(bodies, skipped, detail, new_state, edits)

    def explain(self, body: bytes) -> list[Naming]:
        """Tell how each of the event's own datasets is named, before the adapter sees it."""
        return [self._names.explain(*each) for each in datasets_by_side(decode(body))]

    def _select(
        self, event: Event, key_name: str, state: RunState | None, edits: Counter[str]
    ) -> None:
        self._filter.check_origin(event, key_name)
        if state and self._target.carry_datasets:
            carry(event, state, edits, self._is_excluded)
        self._filter.check_type(event)

    def _shape(
        self, event: Event, position: int, state: RunState | None, edits: Counter[str]
    ) -> None:
        target = self._target
        if self._facets:
            self._facets.apply(event, edits)
        if state and target.drop_after_terminal:
            drop_after_terminal(event, position, state, edits)
        if state and (seconds := target.throttle.running_seconds):
            throttle(event, position, state, seconds)

    def _render(self, event: Event, edits: Counter[str]) -> list[bytes]:
        return [encode(document) for document in self.adapter.adapt(event, edits)]

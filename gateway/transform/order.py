"""Which jobs and datasets an event touches, under the names that one target gets."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from gateway.config.sections.target import BaseTarget
from gateway.events.codec import decode, encode
from gateway.events.facets import facets_of, map_datasets, text, without_facet
from gateway.events.footprint import as_references, footprint_of
from gateway.events.identifiers import (
    identifier_of,
    lifecycle_change,
    parent_jobs,
    references_in_dataset,
    references_in_jobs,
    symlinks_of,
)
from gateway.events.model import ENDS, SIDES, Dataset, Event, datasets
from gateway.events.relations import (
    BY_JOB_ALONE,
    LARGEST_FOOTPRINT,
    MENTIONED,
    NO_NAMES,
    NO_RELATED_NAMES,
    TO_ALL,
    UNKNOWN,
    EventHead,
    RelatedNames,
    Relations,
    Use,
)
from gateway.events.verdicts import Skip
from gateway.targets.base import Adapter
from gateway.transform.rewrite.learned import EachTime, Learned
from gateway.transform.shape.carrying import carried_sides
from gateway.transform.shape.filtering import EventFilter
from gateway.transform.shape.names import Names
from gateway.transform.shape.reasons import ShapeSkip
from gateway.transform.shape.state import load_state

_CACHED_FOOTPRINTS = 4096
"""Of about 3 KB each. Jobs take turns, so with more of them than this nothing is found again."""
_LARGEST_CACHED = 4096
_MOST_PARTS = 3
_SAID = "said "
FOR_OTHERS = Skip(ShapeSkip.FILTERED, "it was sent to the gateway for other targets only")


class EventOrder:
    """Is the buffer's `Ordering`. Jobs go by name alone, since adapters may merge namespaces."""

    def __init__(
        self,
        target: BaseTarget,
        names: Names,
        adapter: Adapter,
        learned: Learned | None = None,
    ) -> None:
        self._learned = learned
        self._by_job = target.order == "job"
        self._carries_datasets, self._carries_parent = target.carry_datasets, target.carry_parent
        self._holds = target.holds_events
        self._summaries_set_tables = target.carry_datasets and target.needs_listed_columns
        self._renames_parents = target.draws_graph
        self._follows_ends = target.drop_after_terminal
        self.carries = self._carries_datasets or self._carries_parent or self._holds
        self.ties_reads = target.ties_reads
        self.destination = adapter.url
        self._filter = EventFilter(target.filter) if target.filter.model_fields_set else None
        self._names = names
        self._adapter = adapter
        self._cached = lru_cache(_CACHED_FOOTPRINTS)(self._judge)
        self._cached_large = lru_cache(8)(self._judge)
        self._cached_parts = lru_cache(_CACHED_FOOTPRINTS // 4)(self._parts)

    def relations(self, head: EventHead, target: str) -> Relations | Skip:
        if head.targets is not None and target not in head.targets:
            return FOR_OTHERS
        footprint = head.footprint
        if footprint is None and self._filter:
            try:
                self._filter.check_key(head.key_name)
            except Skip as skip:
                return skip.with_traceback(None)
        if not footprint:
            return TO_ALL if footprint is None and not self._by_job else BY_JOB_ALONE
        judge = self._cached if len(footprint) <= _LARGEST_CACHED else self._cached_large
        # A fact is learned before the events that it can name are stored, so none that is ordered
        # already needs ordering again. Only the cache must not outlive it.
        version = self._version()
        if self._filter is None:
            return judge(footprint, "", None, version)
        return judge(footprint, head.key_name, head.event_type, version)

    def remembered(self, head: EventHead, run_state: bytes) -> RelatedNames | None:
        state = load_state(run_state)
        if (carried := carried_sides(state, LARGEST_FOOTPRINT)) is None:
            return None
        if state.parent:
            carried["run"] = {"facets": decode(state.parent.facets)}
        footprints = dict.fromkeys(each.footprint for each in state.held)
        if carried:
            footprints[footprint_of(decode(head.footprint or b"{}") | carried)] = None
        if state.opened and state.opened.outputs:
            footprints[state.opened.outputs] = None
        if sum(map(len, footprints)) > LARGEST_FOOTPRINT:
            return None
        if not footprints:
            return NO_RELATED_NAMES
        is_small = max(map(len, footprints)) <= _LARGEST_CACHED
        parts_of, version = self._cached_parts if is_small else self._parts, self._version()
        parts = zip(*(parts_of(each, version) for each in footprints), strict=True)
        inputs, outputs, parents = (NO_NAMES.union(*each) for each in parts)
        return inputs, outputs, parents

    def _version(self) -> int:
        return self._learned.version if self._learned else 0

    def _views(self) -> Iterable[EachTime | None]:
        return EachTime(self._learned, self._names.was_sent).rounds() if self._learned else [None]

    def _parts(self, footprint: bytes, version: int) -> RelatedNames:
        return self._relate(decode(footprint)).parts

    def _judge(
        self, footprint: bytes, key_name: str, event_type: str | None, version: int
    ) -> Relations | Skip:
        event = decode(footprint) | {"eventType": event_type}
        is_remembered = is_filtered = False
        try:
            if self._filter:
                self._filter.check_origin(event, key_name)
                is_remembered = self._is_remembered(event)
                self._filter.check_type(event)
        except Skip as skip:
            if not is_remembered:
                return skip.with_traceback(None)
            is_filtered = True
        relations = BY_JOB_ALONE if self._by_job else self._relate(event)
        return replace(relations, is_filtered=True) if is_filtered else relations

    def _is_remembered(self, event: Event) -> bool:
        """An event that is stopped for its type may still matter to its run's others."""
        return "run" in event and bool(
            (self._follows_ends and event["eventType"] in ("START", *ENDS))
            or (self._carries_datasets and datasets(event))
            or (self._carries_parent and parent_jobs(event))
        )

    def _relate(self, event: Event) -> Relations:
        """A bare path counts under its own name, and that of each table that has lain there."""
        read, written = [], []
        empty: set[int] = set()
        to_all = False
        try:
            given = map_datasets(event, _with_evidence)
            reads_alone = {**given, "outputs": []}
            for learned in self._views():
                bridged = self._names.bridged(given, learned)
                # It gains inputs that only a state can tell, and reads their current versions.
                to_all |= bool(
                    bridged
                    and self.ties_reads != "no"
                    and self._names.bridged(reads_alone, learned)
                )
                event = self._names.apply(given, Counter(), learned, bridged=bridged)
                of_jobs = self._uses(as_references(references_in_jobs(event)), UNKNOWN)
                read.append(of_jobs.union(*map(self._uses_of, event.get("inputs", ()))))
                others = datasets({**event, "inputs": ()})
                written.append(NO_NAMES.union(*map(self._uses_of, others)))
                empty.update(index for index, side in enumerate(SIDES) if not event.get(side))
            sent_job = str(self._adapter.sent_job(event)) if "job" in event else None
        except Exception:
            return BY_JOB_ALONE  # its attempt will end the same way, and send nothing
        # Marquez makes no current version of a table that a JobEvent reads.
        inputs = _in_any(read if "run" in event else [*read, NO_NAMES])
        parents = frozenset((name, MENTIONED) for name in self._possible_parents(event))
        parts = inputs, _in_any(written), parents
        job = event["job"]["name"] if "job" in event else None
        relations = Relations.of(
            job, parts, self._inherited(parts, empty) if self.carries else None
        )
        is_streaming = "streaming" in given
        return replace(
            relations,
            sent_job=sent_job,
            is_streaming=is_streaming,
            has_summaries=self._summaries_set_tables and not is_streaming and "run" in event,
            to_all=to_all,
        )

    def _possible_parents(self, event: Event) -> list[str]:
        """Spark begins a statement's name with the application's, whatever it calls its parent."""
        named = [name for _, name in parent_jobs(event)]
        own = text(event.get("job"), "name")
        if not (named and self._renames_parents) or own.startswith(named[0] + "."):
            return named
        parts = own.split(".", _MOST_PARTS)
        return named + [".".join(parts[:count]) for count in range(1, len(parts))]

    def _inherited(self, parts: RelatedNames, empty_sides: set[int]) -> tuple[int, ...]:
        """Any event may be the one that its run's held events are sent with.

        Jobs that are named for one output share that, so their new name needs no key of its own.
        """
        if self._holds:
            return 0, 1, 2
        # An output that is named again may get its earlier column lineage, which names datasets.
        sides = sorted({*empty_sides, 1}) if self._carries_datasets else ()
        return (*sides, 2) if self._carries_parent and not parts[2] else tuple(sides)

    def _uses_of(self, dataset: Dataset) -> frozenset[Use]:
        own = without_facet(dataset, "columnLineage")
        aliases = as_references(symlinks_of(own) | references_in_dataset(own))
        mentions = as_references(references_in_dataset(dataset))
        return self._uses([dataset, *aliases], _what_it_says(own)) | self._uses(mentions, MENTIONED)

    def _uses(self, tables: Iterable[Dataset], says: int) -> frozenset[Use]:
        return frozenset((table_name(self._adapter, each), says) for each in tables)


def table_name(adapter: Adapter, dataset: Dataset) -> str:
    return " ".join(adapter.name_of(dataset))


def _with_evidence(dataset: Dataset) -> Dataset:
    """Put what must outlast the renaming into facets, which it rewrites and merges.

    A symlink is sent as it came, but another event that names the same table is rewritten.
    """
    facets = {**facets_of(dataset), _SAID + dataset.get("said", "?"): {}}
    if links := symlinks_of(dataset):
        facets["lineage"] = {"inputs": as_references(links)}
    return {**dataset, "facets": facets}


def _what_it_says(dataset: Dataset) -> int:
    """Of its lifecycle, only a drop lasts. So a read can say the same as the write before it."""
    if _SAID + "?" in (facets := facets_of(dataset)):
        return UNKNOWN
    lasting = [(name, facets[name]) for name in sorted(facets) if name != "lifecycleStateChange"]
    return hash((identifier_of(dataset), lifecycle_change(dataset) == "DROP", encode(lasting)))


def _in_any(rounds: list[frozenset[Use]]) -> frozenset[Use]:
    """What is said of a table is known only if it is said in every round."""
    if len(rounds) == 1:
        return rounds[0]
    certain = rounds[0].intersection(*rounds)
    doubtful = NO_NAMES.union(*rounds) - certain
    return certain.union(
        (name, MENTIONED if says == MENTIONED else UNKNOWN) for name, says in doubtful
    )

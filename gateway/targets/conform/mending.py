"""Mends, or else discards, the parts of an event for which a backend would refuse all of it."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec import ValidationError, convert

from gateway.events.facets import DATASET_FACET_GROUPS, map_datasets, text, with_key
from gateway.events.memo import Memo
from gateway.events.model import Dataset, Event
from gateway.targets.conform.java import as_time, as_uri, is_uri
from gateway.targets.conform.names import shortened
from gateway.targets.conform.shapes import OBJECT, Shape, record
from gateway.targets.conform.spec import FACET_SCHEMA
from gateway.targets.reasons import Edit

_uris: Memo[str, str] = Memo(as_uri)
_is_uri: Memo[str, bool] = Memo(is_uri)


def mend_top_level(event: Event, edits: Counter[str]) -> Event:
    """Respell the few top-level values that the spec allows and Java does not."""
    for key in ("producer", "schemaURL"):
        if type(uri := event.get(key)) is str and _uris[uri] != uri:
            event = {**event, key: _uris[uri]}
            edits[Edit.FIELD_MENDED] += 1
    if (time := as_time(event["eventTime"])) and time != event["eventTime"]:
        event = {**event, "eventTime": time}
        edits[Edit.FIELD_MENDED] += 1
    return event


class FacetRules:
    """What one backend needs of facets."""

    def __init__(
        self,
        shapes: Mapping[str, Mapping[str, Shape]] | None = None,
        *,
        parses_all: bool = False,
        longest_name: int = sys.maxsize,
    ) -> None:
        """`shapes` go by group (run, job, or a dataset's facets, inputFacets or outputFacets), then
        by name. With `parses_all`, a facet without a shape, too, must have URIs for `_producer`
        and `_schemaURL`."""
        self._shapes = shapes or {}
        self._parses_all = parses_all
        self._longest_name = longest_name
        self._group_types = {group: record(**each).type for group, each in self._shapes.items()}

    def apply(self, event: Event, edits: Counter[str]) -> Event:
        """Mend the facets of the run, the job and the event's own datasets."""
        for group in ("run", "job"):
            facets = event[group].get("facets") if group in event else None
            if facets and not self._are_valid(facets, group):
                mended = self._mend_all(event, facets, group, edits)
                event = with_key(event, group, with_key(event[group], "facets", mended))

        def mend_dataset(dataset: Dataset) -> Dataset:
            for group in DATASET_FACET_GROUPS:
                if (facets := dataset.get(group)) and not self._are_valid(facets, group):
                    dataset = with_key(dataset, group, self._mend_all(event, facets, group, edits))
            return dataset

        return map_datasets(event, mend_dataset)

    def _are_valid(self, facets: dict[str, Any], group: str) -> bool:
        """A quick test, which may err toward mending. Nearly every event ends here."""
        longest_name = self._longest_name
        try:
            for name, facet in facets.items():
                if (
                    not _is_uri[facet["_producer"]]
                    or not _is_uri[facet["_schemaURL"]]
                    or "_deleted" in facet
                    or len(name) > longest_name
                ):
                    return False
            if group in self._group_types:
                convert(facets, self._group_types[group])
        except (KeyError, TypeError, ValidationError):
            return False
        return True

    def _mend_all(
        self, event: Event, given: dict[str, Any], group: str, edits: Counter[str]
    ) -> dict[str, Any]:
        producer = _uris[text(event, "producer")]
        shapes = self._shapes.get(group, {})
        facets = given.copy()
        for name, facet in given.items():
            shape, is_long = shapes.get(name), len(name) > self._longest_name
            if not (shape or self._parses_all or is_long) or self._are_valid({name: facet}, group):
                continue
            mended = self._mend(facet, shape, producer)
            if mended is None:
                del facets[name]
                edits[Edit.FACET_DISCARDED] += 1
                continue
            if mended != facet:
                facets[name] = mended
                edits[Edit.FACET_MENDED] += 1
            if is_long:
                facets[shortened(name, self._longest_name, len)] = facets.pop(name)
                edits[Edit.FACET_MENDED] += 1
        return given if facets == given else facets

    def _mend(self, facet: Any, shape: Shape | None, producer: str) -> Any:
        mended = (shape or OBJECT).mend(facet)
        if type(mended) is not dict:
            return mended
        for key, default in (("_producer", producer), ("_schemaURL", FACET_SCHEMA)):
            mended[key] = _uris[mended[key]] if type(mended.get(key)) is str else default
        if self._parses_all and type(mended.get("_deleted")) not in (bool, type(None)):
            del mended["_deleted"]
        return mended

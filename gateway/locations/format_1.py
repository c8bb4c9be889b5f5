"""Reads the claims that release 0.1 stored one by one, in `learned.db` or in Kafka."""

from collections.abc import Iterable, Iterator

import msgspec
import structlog
from msgspec import Struct

from gateway.locations.rows import Facts, Row, merged, row_of
from gateway.locations.statements import subjects_of
from gateway.transform.rewrite.learned import EVERYONE, NOBODY, Claim, Scope, Sighting
from gateway.transform.rewrite.mentions import MentionReader


class _Evidence(Struct, array_like=True):
    link: object
    catalog: str
    layer: str
    dataset_and_producer: bytes


class _Claim(Struct, array_like=True):
    since: float
    event_time: float
    evidence: _Evidence | None
    scope: Scope = EVERYONE


def rows_from_format_1(claims: Iterable[tuple[str, bytes]]) -> list[Row]:
    """A claim's key is its time and its path."""
    found: dict[tuple[str, Scope], Facts] = {}
    for key, value in claims:
        try:
            for facts in _facts_of(key.partition(" ")[2], value):
                place = facts.subject, facts.scope
                found[place] = merged(found[place], facts) if place in found else facts
        except (ValueError, TypeError, KeyError) as error:
            structlog.get_logger().warning("ignoring a stored learned location", problem=str(error))
    return [*map(row_of, found.values())]


def _facts_of(path: str, value: bytes) -> Iterator[Facts]:
    old, mention = msgspec.msgpack.decode(value, type=_Claim), None
    if old.evidence:
        dataset, producer = msgspec.json.decode(old.evidence.dataset_and_producer)
        mention = MentionReader({"producer": producer}).of(dataset)
        # A drop by name finds the path through this. Which targets got the table is not known.
        for subject in subjects_of(mention):
            yield Facts(subject, old.scope, sightings=(Sighting(old.since, mention, NOBODY),))
    yield Facts(path, old.scope, claims=(Claim(old.since, old.event_time, mention, old.scope),))

"""The form in which what is learned is stored: one row for each subject and scope."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from gateway.transform.rewrite.learned import EVERYONE, Claim, Scope, Sighting

Row = tuple[int, int, bytes]
"""The ids of a subject and of a scope, and the encoded `Facts`."""
RowKey = tuple[int, int]

EVERYONES_ID = 0
SEEDED = "#seeded"
"""The subject of the row that says whether the retained events have been learned from."""


class Facts(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    subject: str
    """A path, which has claims, or the letters of a schema and a table, which has sightings."""
    scope: Scope
    week: int = 0
    """When it was last heard of. Rows give way in the order written, so this has it rewritten."""
    claims: tuple[Claim, ...] = ()
    sightings: tuple[Sighting, ...] = ()


_decoder = msgspec.msgpack.Decoder(Facts)


def seeding_mark(*, is_done: bool) -> Facts:
    return Facts(SEEDED, EVERYONE, week=int(is_done))


def id_of(subject: str) -> int:
    return int.from_bytes(blake2b(subject.encode(), digest_size=8).digest(), signed=True)


def row_of(facts: Facts) -> Row:
    scope = EVERYONES_ID if facts.scope == EVERYONE else id_of(repr(facts.scope))
    return id_of(facts.subject), scope, msgspec.msgpack.encode(facts)


def facts_in(bodies: Iterable[bytes]) -> Iterator[Facts]:
    for body in bodies:
        try:
            yield _decoder.decode(body)
        except (ValueError, TypeError) as error:
            structlog.get_logger().warning("ignoring a row of learned names", problem=str(error))


def merged(old: Facts, new: Facts) -> Facts:
    """Each fact has its time, so those of several gateways can be merged."""
    claims = sorted({*old.claims, *new.claims}, key=claim_order)
    sightings = sorted(dict.fromkeys(old.sightings + new.sightings), key=lambda each: each.since)
    week = max(old.week, new.week)
    return replace(old, week=week, claims=tuple(claims), sightings=tuple(sightings))


def claim_order(claim: Claim) -> tuple[float, float]:
    return claim.event_time, claim.since

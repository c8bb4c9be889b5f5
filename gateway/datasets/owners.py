"""Lists which store has each name at each target, from all that was learned."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from math import inf

from gateway.datasets.model import NameOwner
from gateway.transform.pipeline import Pipeline
from gateway.workers import LoopTurns

_PAGE = 500


async def list_owners(
    pipelines: Mapping[str, Pipeline], search: str | None
) -> AsyncIterator[list[NameOwner]]:
    """Without `search`, only the names that some store was refused. Pages may be empty."""
    page: list[NameOwner] = []
    turns, wanted = LoopTurns(), (search or "").casefold()
    learned = next((each.learned for each in pipelines.values() if each.rewriter), None)
    for number, subject in enumerate(learned.subjects() if learned else (), 1):
        for target, pipeline in pipelines.items():
            page += (
                each
                for each in _owners_at(target, pipeline, subject)
                if (wanted in _text_of(each) if wanted else each.refused)
            )
        await turns.give_way_if_due()
        if number % _PAGE == 0:
            yield page
            page = []
    yield page


def _owners_at(target: str, pipeline: Pipeline, subject: str) -> Iterator[NameOwner]:
    if not (pipeline.rewriter and (learned := pipeline.learned_at(inf))):
        return
    places: dict[str, list[tuple[bool, float, str]]] = defaultdict(list)
    for sighting, candidate, is_refused in pipeline.rewriter.owners.outcomes(subject, learned):
        places[candidate.name].append((is_refused, sighting.since, candidate.place))
    for name, found in places.items():
        has_none, since, owner = min(found)
        refused = tuple(dict.fromkeys(place for is_refused, _, place in found if is_refused))
        yield NameOwner(target, name, None if has_none else owner, since, refused)


def _text_of(owner: NameOwner) -> str:
    return " ".join((owner.name, owner.owner or "", *owner.refused)).casefold()

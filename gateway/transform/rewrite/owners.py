"""A name belongs to the first store that a target was sent under it."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from gateway.transform.rewrite.decision import Candidate, Decision, refusal_hint
from gateway.transform.rewrite.learned import MOST_SIGHTINGS, NOBODY, LearnedView, Sighting
from gateway.transform.rewrite.mentions import Mention
from gateway.transform.rewrite.stores import is_another_table, is_same_table

_Rival = tuple[Sighting, Candidate]


class Owners:
    def __init__(self, decide: Callable[[Mention], Decision]) -> None:
        """`decide` knows nothing of other events."""
        self._decide = decide

    def settled(self, decision: Decision, learned: LearnedView) -> Decision:
        """Return the decision for the table as its namesakes leave it."""
        if (own := decision.candidate) is None or own.refused is None:
            return decision
        sightings = learned.sightings(own.subject)
        rivals = [each for each in self._candidates(sightings) if each[1].name == own.name]
        # What could not be remembered might later lose the name to one that is.
        is_unknown = len(sightings) >= MOST_SIGHTINGS and all(
            each.store != own.store for _, each in rivals
        )
        if not (own.is_elsewhere or is_unknown) and all(_agree(own, each) for _, each in rivals):
            return decision
        learned.is_contested = True
        holders: list[Candidate] = []
        has_asked = False
        for sighting, rival in rivals:
            if not learned.was_sent(sighting, rival.granted):
                continue
            # After a refusal, only what was known at the event's time can show that it is the same.
            if has_asked and not learned.was_known(sighting):
                break
            is_own = (rival.store, rival.is_elsewhere) == (own.store, own.is_elsewhere)
            if _may_have(rival, holders):
                if is_own:
                    return own.granted
                holders.append(rival)
            has_asked |= is_own
        if _may_have(replace(own, is_elsewhere=True) if is_unknown else own, holders):
            return own.granted
        owner = next((each for each in holders if not _agree(own, each)), None)
        if owner is None or own.refused.problem:
            return own.refused
        return replace(own.refused, problem=_hint(own, owner))

    def outcomes(
        self, subject: str, learned: LearnedView
    ) -> Iterator[tuple[Sighting, Candidate, bool]]:
        """Yield each table of the subject that the target gets, and whether it is refused."""
        for sighting, each in self._candidates(learned.sightings(subject)):
            if each.subject == subject and learned.was_sent(sighting, each.granted):
                settled = self.settled(self._decide(sighting.mention), learned)
                yield sighting, each, settled.identifier != each.granted.identifier

    def _candidates(self, sightings: tuple[Sighting, ...]) -> Iterator[_Rival]:
        for each in sightings:
            if each.sender != NOBODY and (candidate := self._decide(each.mention).candidate):
                yield each, candidate


def _agree(one: Candidate, other: Candidate) -> bool:
    return is_same_table(one.store, other.store) or not is_another_table(one.store, other.store)


def _may_have(candidate: Candidate, holders: list[Candidate]) -> bool:
    if candidate.refused is None or any(is_same_table(candidate.store, e.store) for e in holders):
        return True
    return not candidate.is_elsewhere and all(_agree(candidate, each) for each in holders)


def _hint(own: Candidate, owner: Candidate) -> str:
    reason = f"{own.name} belongs to {owner.place}, which was sent first"
    if (
        own.entry.namespace == owner.entry.namespace
        or own.store.is_outside
        or owner.store.is_outside
    ):
        return refusal_hint(reason, own.entry, None)
    # One entry alone would put the catalog on that host, and take the name from the other.
    catalog = own.name.partition(".")[0]
    return f"{refusal_hint(reason, own.entry, catalog)}, and {owner.entry.entry(catalog)} too"

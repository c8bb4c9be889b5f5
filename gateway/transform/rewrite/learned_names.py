"""Giving a bare path the name that its table got in the event that claimed it."""

from collections.abc import Callable

import msgspec

from gateway.events.identifiers import identifier_of
from gateway.events.memo import Memo
from gateway.events.model import Dataset
from gateway.transform.rewrite.decision import Decision, Rule
from gateway.transform.rewrite.learned import ClaimChoice, change_of
from gateway.transform.rewrite.references import uris
from gateway.transform.rewrite.table_hints import hints_of


class LearnedNames:
    def __init__(self, decide: Callable[[Dataset, object], Decision]) -> None:
        """`decide` takes a dataset and its producer, and knows nothing of claims."""
        self._decide = decide
        self._claimed: Memo[bytes, Decision | None] = Memo(self._decide_claimed)

    def improve(
        self, decision: Decision, dataset: Dataset, claims: ClaimChoice, job_namespace: str | None
    ) -> Decision:
        """Entries in the config and discovered tables win, and so does a fileset within a table."""
        in_fileset = decision.rule is Rule.DISCOVERED
        if not (in_fileset or decision.rule is Rule.PATH) or hints_of(dataset).links:
            return decision
        uri = uris[identifier_of(dataset)]
        found = claims.find(uri, change_of(dataset) == "DROP", job_namespace) if uri else None
        if found is None:
            return decision
        path, evidence = found
        if (claimed := self._claimed[evidence.dataset]) is None:
            return decision
        if in_fileset:
            around = self._decide({"namespace": dataset["namespace"], "name": path}, None)
            if around.identifier != decision.identifier or not claimed.resolved:
                return decision
        if uri == f"{path}/metadata":
            return Decision(decision.identifier, Rule.BOOKKEEPING, False)
        return msgspec.structs.replace(claimed, is_part=(uri or "").rstrip("/") != path)

    def _decide_claimed(self, evidence: bytes) -> Decision | None:
        """A name that was a guess there is one here too: the same, and as unresolved."""
        decision = self._decide(*msgspec.json.decode(evidence))
        if decision.rule in (Rule.PATH, Rule.BOOKKEEPING) or decision.fileset_location:
            return None
        return msgspec.structs.replace(decision, rule=Rule.LEARNED)

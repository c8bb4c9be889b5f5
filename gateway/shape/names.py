"""Everything that decides which datasets and jobs a target sees, and under which names.

Each step is a pass of the one walk over identifiers, so a reference goes where its dataset goes.
"""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from gateway.config.shaping import Shaping
from gateway.events.globs import glob_matcher
from gateway.events.identifiers import (
    Dataset,
    Identifier,
    Rename,
    rename_datasets,
    rename_jobs,
)
from gateway.events.memo import Memo
from gateway.events.model import Event, kind_of
from gateway.events.paths import path_uri
from gateway.events.sharing import Source
from gateway.events.verdicts import Skip
from gateway.rewrite.edits import DatasetEdit, count_changes
from gateway.rewrite.partitions import trim_partitions
from gateway.rewrite.references import References
from gateway.rewrite.sharing import SharedRewriter
from gateway.shape.reasons import ShapeEdit, ShapeSkip
from gateway.shape.renaming import Renamer


class Naming(Struct, frozen=True):
    """How one of an event's datasets got its name."""

    side: str
    old_namespace: str
    old_name: str
    namespace: str
    name: str
    rule: str
    hint: str | None = None
    """For a dataset that did not resolve to a Gravitino object, the setting that would do it."""
    excluded: bool = False
    """The target does not get it."""


class _Step:
    """One setting, as a remembered function of an identifier."""

    def __init__(self, setting: str, edit: DatasetEdit, rename: Rename) -> None:
        self.setting = setting
        self._edit = edit
        self._answers: Memo[Identifier, Identifier | None] = Memo(lambda old: rename(*old))

    def rename(self, namespace: str, name: str) -> Identifier | None:
        return self._answers[namespace, name]

    def apply(self, event: Event, edits: Counter[str]) -> None:
        references = References(self.rename)

        def rename_own(dataset: Dataset) -> Identifier | None:
            old = dataset["namespace"], dataset["name"]
            references.note(old, new := self._answers[old])
            return new

        count_changes(rename_datasets(event, references.rename, rename_own), self._edit, edits)


class Names:
    def __init__(self, shaping: Shaping, rewriter: SharedRewriter | None) -> None:
        self._rewriter = rewriter
        self._before_rewrite: list[_Step] = []
        self._after_rewrite: list[_Step] = []
        if globs := shaping.datasets.exclude:
            step = _Step("datasets.exclude", DatasetEdit.EXCLUDED, _excluder(glob_matcher(globs)))
            self._before_rewrite.append(step)
            if rewriter:
                self._after_rewrite.append(step)
        if shaping.trim_partitions:
            self._after_rewrite.append(
                _Step("trim_partitions", DatasetEdit.TRIMMED, trim_partitions)
            )
        rules = shaping.rename
        if rules.dataset_namespaces or rules.dataset_names:
            renamer = Renamer(rules.dataset_namespaces, rules.dataset_names)
            self._after_rewrite.append(_Step("rename", DatasetEdit.RENAMED, renamer.rename))
        self._job_names: Memo[Identifier, Identifier] | None = None
        if rules.job_namespaces or rules.job_names:
            jobs = Renamer(rules.job_namespaces, rules.job_names)
            self._job_names = Memo(lambda old: jobs.rename(*old))

    def apply(self, source: Source, event: Event | None, edits: Counter[str]) -> Event:
        """`event` is None if `source` is yet to be opened; without `edits`, the two are equal."""
        if self._rewriter and not edits and not self._before_rewrite:
            event = self._rewriter.rewritten(source, event, edits)
        else:
            event = event or source.open()
            for step in self._before_rewrite:
                step.apply(event, edits)
            if self._rewriter:
                self._rewriter.rewrite(event, edits)
        for step in self._after_rewrite:
            step.apply(event, edits)
        if "dataset" not in event and kind_of(event) == "dataset":
            raise Skip(ShapeSkip.DATASET_EXCLUDED, "its dataset matches datasets.exclude")
        if (job_names := self._job_names) is not None and (
            changed := rename_jobs(event, lambda namespace, name: job_names[namespace, name])
        ):
            edits[ShapeEdit.JOB_RENAMED] += changed
        return event

    def is_excluded(self, dataset: Dataset) -> bool:
        return self.explain("", dataset).excluded

    def explain(self, side: str, dataset: Dataset) -> Naming:
        old = current = dataset["namespace"], dataset["name"]
        for step in self._before_rewrite:
            if step.rename(*old) is None:
                return Naming(side, *old, *old, f"removed by {step.setting}", excluded=True)
        rules, hint = [], None
        if self._rewriter:
            decision = self._rewriter.decide(dataset)
            current, rules, hint = decision.identifier, [decision.rule.value], decision.hint
        for step in self._after_rewrite:
            new = step.rename(*current)
            if new is None:
                return Naming(side, *old, *current, f"removed by {step.setting}", excluded=True)
            if new != current:
                rules.append(step.setting)
                current, hint = new, None if step.setting == "rename" else hint
        return Naming(side, *old, *current, ", ".join(rules) or "kept as sent", hint)


def _excluder(matches: Callable[[str], bool]) -> Rename:
    def exclude(namespace: str, name: str) -> Identifier | None:
        joined = f"{namespace.rstrip('/')}/{name.lstrip('/')}"
        spellings = name, joined, path_uri(namespace, name) or name
        return None if any(map(matches, spellings)) else (namespace, name)

    return exclude

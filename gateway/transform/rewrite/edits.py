"""The labels under which changes to datasets' names are counted."""

from collections import Counter
from enum import StrEnum

from gateway.events.datasets import Changes


class DatasetEdit(StrEnum):
    REWRITTEN = "dataset_rewritten"
    UNRESOLVED = "dataset_unresolved"
    RENAMED = "dataset_renamed"
    TRIMMED = "partitions_trimmed"
    EXCLUDED = "dataset_excluded"
    BOOKKEEPING_OMITTED = "bookkeeping_omitted"
    MERGED = "dataset_merged"
    PART_CHANGE_OMITTED = "change_of_part_omitted"


def count_changes(changes: Changes, edit: DatasetEdit, edits: Counter[str]) -> None:
    """Count the datasets affected, or one edit for an event in which only references were."""
    if changes:
        edits[edit] += changes.renamed + changes.removed or 1
    if changes.merged:
        edits[DatasetEdit.MERGED] += changes.merged

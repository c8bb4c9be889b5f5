"""A change of a partition or a file is not one of the dataset whose name it takes."""

from collections import Counter
from collections.abc import Callable

from gateway.events.facets import facets_of, without_facet
from gateway.events.identifiers import Identifier, previous_identifier, without_previous_identifier
from gateway.events.model import Dataset
from gateway.transform.rewrite.edits import DatasetEdit


def as_part(dataset: Dataset, edits: Counter[str]) -> Dataset:
    """Told of a DROP, DataHub would delete the whole table, and Marquez would hide it."""
    if "lifecycleStateChange" not in facets_of(dataset):
        return dataset
    edits[DatasetEdit.PART_CHANGE_OMITTED] += 1
    return without_facet(dataset, "lifecycleStateChange")


def without_previous_part(
    dataset: Dataset, is_part: Callable[[Identifier], bool], edits: Counter[str]
) -> Dataset:
    """Under the whole's name, a part that was moved away would say that the whole is gone."""
    if not ((previous := previous_identifier(dataset)) and is_part(previous)):
        return dataset
    edits[DatasetEdit.PART_CHANGE_OMITTED] += 1
    return without_previous_identifier(dataset)

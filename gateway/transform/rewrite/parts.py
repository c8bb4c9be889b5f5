"""A change of a partition or a file is not one of the dataset whose name it takes."""

from collections import Counter

from gateway.events.facets import facets_of, without_facet
from gateway.events.model import Dataset
from gateway.transform.rewrite.edits import DatasetEdit


def as_part(dataset: Dataset, edits: Counter[str]) -> Dataset:
    """Told of a DROP, DataHub would delete the whole table, and Marquez would hide it."""
    if "lifecycleStateChange" not in facets_of(dataset):
        return dataset
    edits[DatasetEdit.PART_CHANGE_OMITTED] += 1
    return without_facet(dataset, "lifecycleStateChange")

"""The walk finds every place where the spec names a dataset or a job, and no other."""

import copy
import json

import pytest

from gateway.events.identifiers import datasets, rename_datasets, rename_jobs
from gateway.events.sharing import Source
from tests.rewrite.support import column_lineage, dataset, dataset_event, link, names, reference
from tests.support.events import facet, run_event


def everywhere(source, job):
    """An event with these two identifiers in every place, and look-alikes that are neither."""
    source, job = dataset(*source), dataset(*job)

    def lineage():
        inputs = [{**source, "type": "DATASET"}, {**job, "type": "JOB"}, {"type": "JOB"}]
        return {"inputs": inputs, "fields": {"id": {"inputs": inputs}}}

    output = dataset(
        "kept",
        "output",
        columnLineage={**column_lineage(id=[reference(source)]), "dataset": [reference(source)]},
        lineage=facet(**lineage()),
        lifecycleStateChange=facet(previousIdentifier=source),
        symlinks=link("old", "same"),
        custom=facet(identifier=dataset("old", "same")),
    )
    event = run_event(inputs=[source], outputs=[output])
    entries = [{**source, "type": "DATASET", **lineage()}, {**job, "type": "JOB", **lineage()}]
    event["job"] = {**job, "facets": {"lineage": facet(entries=entries)}}
    nested = {"job": job, "run": {"facets": {"parent": facet(job=job)}}}
    event["run"]["facets"].update(
        parent=facet(**nested, root=nested),
        parentRun=facet(job=job),
        jobDependencies=facet(upstream=[{"job": job}], downstream=[{"job": job}]),
    )
    return json.loads(json.dumps(event))


def to_new(namespace, name):
    return ("new", "name") if namespace == "old" else (namespace, name)


def merged(*outputs):
    event = json.loads(json.dumps(run_event(inputs=[], outputs=outputs)))
    rename_datasets(event, to_new)
    (output,) = event["outputs"]
    return output


OLD, NEW = ("old", "same"), ("new", "name")


def test_datasets_are_renamed_everywhere_and_a_job_of_the_same_name_nowhere():
    event = everywhere(OLD, OLD)
    assert rename_datasets(event, to_new).renamed == 1
    assert event == everywhere(NEW, OLD)


def test_jobs_are_renamed_everywhere_and_a_dataset_of_the_same_name_nowhere():
    event = everywhere(OLD, OLD)
    assert rename_jobs(event, to_new)
    assert event == everywhere(OLD, NEW)


@pytest.mark.parametrize(
    ("walk", "rename"),
    [
        (rename_datasets, to_new),
        (rename_datasets, lambda *_: NEW),
        (rename_datasets, lambda *old: None if old == OLD else old),
        (rename_jobs, to_new),
    ],
)
def test_a_fork_is_renamed_without_touching_the_facets_that_it_shares(walk, rename):
    event = everywhere(OLD, OLD)
    event["outputs"].append(event["outputs"][0] | {"name": "to be merged"})
    source = Source(json.dumps(event).encode())
    source.is_shared = True
    assert walk(source.open(), rename)
    assert source.open() == event


def test_renaming_nothing_reports_nothing():
    event = everywhere(NEW, NEW)
    assert not rename_datasets(event, to_new)
    assert not rename_jobs(event, to_new)
    assert event == everywhere(NEW, NEW)


def test_a_removed_dataset_takes_its_references_and_the_columns_left_without_a_source():
    event = everywhere(("gone", "table"), OLD)
    changes = rename_datasets(event, lambda *old: None if old[0] == "gone" else old)
    assert changes.removed == 1
    assert "gone" not in json.dumps(event)
    assert names(datasets(event)) == ["output"]
    facets = event["outputs"][0]["facets"]
    assert facets["columnLineage"]["fields"] == {}
    assert [each["type"] for each in facets["lineage"]["inputs"]] == ["JOB", "JOB"]


def test_a_dataset_event_loses_its_removed_dataset():
    event = dataset_event(dataset(*OLD))
    rename_datasets(event, lambda *_: None)
    assert "dataset" not in event


def test_merging_unites_columns_and_their_sources():
    source = dataset("kept", "source")
    direct, indirect = {"type": "DIRECT"}, {"type": "INDIRECT"}
    first = dataset(
        "old",
        "a",
        schema=facet(fields=[{"name": "id", "type": "int"}]),
        columnLineage=column_lineage(id=[reference(source, transformations=[direct])]),
        documentation=facet(description="first"),
    )
    second = dataset(
        "old",
        "b",
        schema=facet(fields=[{"name": "sum"}, {"name": "id", "type": "long"}]),
        columnLineage=column_lineage(
            id=[reference(source, transformations=[direct, indirect]), reference(source, "key")],
            sum=[reference(source, "amount")],
        ),
        documentation=facet(description="second"),
        ownership=facet(owners=[]),
    )
    assert merged(first, second)["facets"] == {
        "schema": facet(fields=[{"name": "id", "type": "int"}, {"name": "sum"}]),
        "columnLineage": second["facets"]["columnLineage"],
        "documentation": facet(description="first"),
        "ownership": facet(owners=[]),
    }


def test_merging_keeps_versions_and_statistics_only_where_all_parts_agree():
    first = dataset("old", "a", version=facet(datasetVersion="1"))
    first["outputFacets"] = {"outputStatistics": facet(rowCount=1)}
    second = {**copy.deepcopy(first), "name": "b"}
    second["outputFacets"]["outputStatistics"]["rowCount"] = 2
    assert merged(first, second) == {**first, **dataset(*NEW), "outputFacets": {}}
    assert merged(first, dataset("old", "without a version"))["facets"] == {}

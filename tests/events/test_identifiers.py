"""The walk finds every place where the spec names a dataset or a job, and no other."""

import copy
import json

import pytest

from gateway.events.codec import decode
from gateway.events.datasets import rename_datasets
from gateway.events.footprint import footprint_of
from gateway.events.identifiers import (
    identifier_of,
    parent_jobs,
    references_in_dataset,
    references_in_jobs,
    symlinks_of,
)
from gateway.events.jobs import rename_jobs
from gateway.events.model import datasets
from tests.support.events import facet, run_event
from tests.transform.rewrite.support import (
    column_lineage,
    dataset,
    dataset_event,
    link,
    names,
    reference,
)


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
    (output,) = rename_datasets(event, to_new)[0]["outputs"]
    return output


OLD, NEW = ("old", "same"), ("new", "name")


def test_datasets_are_renamed_everywhere_and_a_job_of_the_same_name_nowhere():
    event, changes = rename_datasets(everywhere(OLD, OLD), to_new)
    assert changes.renamed == 1
    assert event == everywhere(NEW, OLD)


def test_jobs_are_renamed_everywhere_and_a_dataset_of_the_same_name_nowhere():
    event, changed = rename_jobs(everywhere(OLD, OLD), to_new)
    assert changed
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
def test_renaming_leaves_the_given_event_as_it_was(walk, rename):
    event = everywhere(OLD, OLD)
    event["outputs"].append(event["outputs"][0] | {"name": "to be merged"})
    before = json.dumps(event)
    renamed, changes = walk(event, rename)
    assert changes
    assert json.dumps(event) == before != json.dumps(renamed)


def test_renaming_copies_only_the_way_to_what_it_changes():
    event = everywhere(OLD, NEW)
    renamed, _ = rename_datasets(event, to_new)
    assert renamed["run"] is event["run"]
    assert renamed["outputs"][0]["facets"]["custom"] is event["outputs"][0]["facets"]["custom"]


@pytest.mark.parametrize("walk", [rename_datasets, rename_jobs])
def test_renaming_nothing_reports_nothing_and_copies_nothing(walk):
    event = everywhere(NEW, NEW)
    same, changes = walk(event, to_new)
    assert not changes
    assert same is event
    assert event == everywhere(NEW, NEW)


def test_a_removed_dataset_takes_its_references_and_the_columns_left_without_a_source():
    event = everywhere(("gone", "table"), OLD)
    event, changes = rename_datasets(event, lambda *old: None if old[0] == "gone" else old)
    assert changes.removed == 1
    assert "gone" not in json.dumps(event)
    assert names(datasets(event)) == ["output"]
    facets = event["outputs"][0]["facets"]
    assert facets["columnLineage"]["fields"] == {}
    assert [each["type"] for each in facets["lineage"]["inputs"]] == ["JOB", "JOB"]


def test_a_dataset_event_loses_its_removed_dataset():
    event, _ = rename_datasets(dataset_event(dataset(*OLD)), lambda *_: None)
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


def named_datasets(event):
    """All that the event names, which its footprint must name too."""

    def named(each):
        own = datasets(each)
        found = references_in_jobs(each) | set(map(identifier_of, own))
        return found.union(*map(symlinks_of, own), *map(references_in_dataset, own))

    assert named(decode(footprint_of(event))) == named(event)
    return named(event)


def test_named_datasets_are_those_in_every_place_and_no_job():
    places = "own link column indirect input field previous entry entry_input entry_field parent"
    at = {place: dataset("lake", place) for place in places.split()}
    job = {**dataset("lake", "a job"), "type": "JOB"}
    at["own"]["facets"] = {
        "symlinks": link("lake", "link", "LOCATION"),
        "columnLineage": {**column_lineage(id=[at["column"]]), "dataset": [at["indirect"]]},
        "lineage": facet(inputs=[at["input"], job], fields={"id": {"inputs": [at["field"]]}}),
        "lifecycleStateChange": facet(previousIdentifier=at["previous"]),
        "custom": facet(identifier=dataset("lake", "no reference")),
    }
    entries = [
        {**at["entry"], "inputs": [at["entry_input"]]},
        {**job, "fields": {"id": {"inputs": [at["entry_field"]]}}},
    ]
    event = run_event(inputs=[], outputs=[at["own"]])
    event["job"]["facets"] = {"lineage": facet(entries=entries)}
    parent = dataset("airflow", "dag", lineage=facet(entries=[at["parent"]]))
    event["run"]["facets"]["parent"] = facet(job=parent)
    assert named_datasets(event) == {("lake", place) for place in at}


@pytest.mark.parametrize("junk", [None, 7, "text", [], [None, [], {"name": []}], {"id": 1}])
def test_what_names_nothing_is_passed_over(junk):
    keys = "identifiers fields dataset inputs entries previousIdentifier job root"
    for content in (junk, dict.fromkeys(keys.split(), junk)):
        facets = "symlinks columnLineage lineage lifecycleStateChange parent"
        owner = dataset(*OLD, **dict.fromkeys(facets.split(), content))
        event = run_event(inputs=[owner], outputs=[], run=owner) | {"job": owner}
        assert named_datasets(event) == {OLD}
        assert parent_jobs(event) == []


def test_parent_jobs_are_the_parents_and_then_their_roots_each_once():
    task, dag, other = ({"job": dataset("airflow", name)} for name in ("task", "dag", "other"))
    event = run_event()
    assert parent_jobs(event) == parent_jobs(dataset_event(dataset(*OLD))) == []
    event["run"]["facets"].update(
        parent=facet(**task, root=dag),
        parentRun=facet(**other, root=dag),
        jobDependencies=facet(upstream=[{"job": dataset("airflow", "no parent")}]),
    )
    assert parent_jobs(event) == [("airflow", "task"), ("airflow", "other"), ("airflow", "dag")]

import pytest

from tests.standins.gravitino import Gravitino
from tests.support.events import corpus, run_event, sample
from tests.targets.adapting import (
    LAKE,
    adapted,
    columns,
    dataset,
    deliver,
    names,
    parent,
    status_unadapted,
    with_facet,
)

TABLE = dataset("lake", "ice.press.juice")


@pytest.fixture
async def guarded(backend):
    return await backend(Gravitino, authorization=True, metalake="lake")


async def test_the_job_and_its_datasets_arrive_in_the_metalake(backend):
    server = await backend(Gravitino)
    rewrite = {"metalake": "orchard_lake"}
    await deliver(server, *sample("gravitino-foreign-namespace"), rewrite=rewrite)
    (event,) = server.events
    assert names([event["job"], *event["inputs"], *event["outputs"]]) == [
        ("orchard_lake", "press_pears"),
        ("orchard_lake", "s3://orchard-raw/pears"),
        ("orchard_lake", "ice.press.juice"),
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["orchard/press_pears", "airflow/harvest", "scheduler/season"]),
        ({"keep_job_namespace": False}, ["press_pears", "harvest", "season"]),
    ],
)
def test_references_to_jobs_move_to_the_metalake_with_the_job(settings, expected):
    event = with_facet("run", "parent", parent("airflow", root=parent("scheduler", "season")))
    document, edits = adapted("gravitino", event, LAKE, **settings)
    link = document["run"]["facets"]["parent"]
    jobs = [document["job"], link["job"], link["root"]["job"]]
    assert names(jobs) == [("lake", name) for name in expected]
    assert edits["job_name_adapted"] == 3


def test_the_plugins_events_pass_unchanged():
    event = run_event(inputs=[dataset("lake", "hdfs://nn:9000/tmp/a")], outputs=[TABLE])
    event["job"]["namespace"] = "lake"
    assert adapted("gravitino", event, LAKE) == (event, {"dataset_unresolved": 1})


@pytest.mark.parametrize(
    "event",
    [
        {key: value for key, value in run_event().items() if key != "schemaURL"},
        run_event(producer="orchard_loader:1"),
        run_event(inputs=[dataset("file", " ")]),
        with_facet("run", "audit", {"_producer": "a#b#c"}),
        with_facet("outputFacets", "audit", {"_schemaURL": "urn:"}),
        with_facet("job", "audit", {"_deleted": "soon"}),
    ],
)
async def test_what_gravitino_would_refuse_is_mended(backend, event):
    server = await backend(Gravitino)
    assert await status_unadapted(server, event) == 400
    await deliver(server, event)


async def test_with_omit_every_real_event_passes_authorization(guarded):
    counted = await deliver(guarded, *corpus(), rewrite=LAKE, unresolved_datasets="omit")
    assert len(guarded.events) == len(corpus()) - counted["unsupported_kind"] == 183
    assert counted["unresolved_omitted"] > 0
    assert any(event.get("outputs") for event in guarded.events)


@pytest.mark.parametrize(
    "unresolved",
    [
        dataset("s3://raw", "pears"),
        dataset("s3://raw", "pears.csv.gz"),
        dataset("lake", "spark_catalog.db.public.pears"),
        dataset("lake", "db..pears"),
        dataset("other_lake", "ice.press.pears"),
    ],
)
async def test_omit_removes_an_unresolved_dataset_and_references_to_it(guarded, unresolved):
    fruit = dataset("lake", "ice.press.fruit")
    lineage = columns(kind=(unresolved, "kind"), mass=(fruit, "mass"))
    output = dataset("lake", "ice.press.juice", columnLineage=lineage)
    event = run_event(inputs=[unresolved, fruit], outputs=[output])
    kept, _ = adapted("gravitino", event, LAKE)
    assert len(kept["inputs"]) == 2
    assert await status_unadapted(guarded, kept) in (400, 403)

    counted = await deliver(guarded, event, rewrite=LAKE, unresolved_datasets="omit")
    (taken,) = guarded.events
    assert taken["inputs"] == [fruit]
    assert list(taken["outputs"][0]["facets"]["columnLineage"]["fields"]) == ["mass"]
    assert counted["unresolved_omitted"] == 1


async def test_without_a_rewrite_omit_takes_the_jobs_namespace_for_the_metalake(guarded):
    event = run_event(outputs=[TABLE])
    event["job"]["namespace"] = "lake"
    await deliver(guarded, event, unresolved_datasets="omit")
    assert (guarded.events[0]["inputs"], guarded.events[0]["outputs"]) == ([], [TABLE])


async def test_each_object_is_checked_as_the_type_that_it_is(backend):
    inputs = {
        "files.raw.gvfs": dataset("gvfs://fileset", "/files/raw/gvfs/a.csv"),
        "files.raw.located": dataset("s3://raw", "pears/a.csv"),
        "files.raw.plugin": dataset("lake", "files.raw.plugin", **{"fileset-location": {}}),
        "bus.default.pears": dataset("kafka://broker:9092", "pears"),
        "ice.press.view": dataset("lake", "ice.press.view", datasetType={"datasetType": "view"}),
        "ice.press.odd": dataset(
            "lake", "ice.press.odd", datasetType={"datasetType": "JOB_OUTPUT"}
        ),
    }
    types = ["FILESET", "FILESET", "FILESET", "TOPIC", "VIEW", "TABLE"]
    objects = dict(zip(inputs, types, strict=True))
    server = await backend(Gravitino, authorization=True, metalake="lake", objects=objects)
    rewrite = {
        **LAKE,
        "sources": [{"namespace": "kafka://*", "catalog": "bus"}],
        "locations": [{"prefix": "s3://raw/pears", "fileset": "files.raw.located"}],
    }
    event = run_event(inputs=list(inputs.values()), outputs=[])
    await deliver(server, event, rewrite=rewrite, unresolved_datasets="omit")
    assert [each["name"] for each in server.events[0]["inputs"]] == list(inputs)

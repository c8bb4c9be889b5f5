"""`api: ingest`: edges from the `lineage` facets of jobs and datasets."""

import pytest

from tests.support.events import run_event
from tests.targets.adapting import columns, dataset, dataset_event, with_facet
from tests.targets.datahub.test_ingest import ingest
from tests.targets.datahub.test_urns import urn

A, B, OUT = (urn("hive", name) for name in ("a", "b", "out"))


def table(name, **more):
    return {"type": "DATASET", "namespace": "hive://hms", "name": name, **more}


def job(name, **more):
    return {"type": "JOB", "namespace": "orchard", "name": name, **more}


def job_urn(name):
    return f"urn:li:dataJob:(urn:li:dataFlow:(spark,{name},orchard),{name})"


def declaring(*entries):
    return with_facet("job", "lineage", {"entries": entries}, job="own", inputs=[], outputs=[])


FED_BY = {"inputs": [table("a")], "fields": {"f(x)": {"inputs": [table("b", field="y")]}}}
COLUMN = f"urn:li:schemaField:({B},y)", f"urn:li:schemaField:({OUT},f%28x%29)"


@pytest.mark.parametrize("use_patch", [False, True])
@pytest.mark.parametrize(
    "event",
    [
        declaring(table("out", **FED_BY)),
        run_event(inputs=[], outputs=[dataset("hive://hms", "out", lineage=FED_BY)]),
    ],
)
async def test_the_facet_alone_gives_a_job_its_edges(hub, event, use_patch):
    await ingest(hub, event, use_patch=use_patch)
    assert hub.lineage() == ({A, B}, {OUT}, {COLUMN})
    assert hub.shown("dataset") == {A, B, OUT}
    (run,) = hub.urns("dataProcessInstance")
    assert hub.aspects[run]["dataProcessInstanceInput"] == {"inputs": [A, B]}


async def test_the_facet_wins_over_column_lineage_for_its_columns(hub):
    old = columns(**{"f(x)": (table("a"), "x"), "kept": (table("a"), "k")})
    output = dataset("hive://hms", "out", lineage={"fields": {"kept": FED_BY["fields"]["f(x)"]}})
    output["facets"] |= dataset("", "", columnLineage=old)["facets"]
    await ingest(hub, run_event(inputs=[], outputs=[output]))
    assert hub.lineage().columns == {
        (f"urn:li:schemaField:({A},x)", COLUMN[1]),
        (COLUMN[0], f"urn:li:schemaField:({OUT},kept)"),
    }


@pytest.mark.parametrize("as_input", [False, True])
@pytest.mark.parametrize("has_columns", [False, True])
async def test_a_views_sources_are_its_own(hub, as_input, has_columns):
    view = dataset("hive://hms", "out", lineage=FED_BY)
    event = run_event(inputs=[view], outputs=[]) if as_input else dataset_event(view)
    await ingest(hub, event, capture_column_level_lineage=has_columns)
    lineage = hub.aspects[OUT]["upstreamLineage"]
    assert [each["dataset"] for each in lineage["upstreams"]] == [A, B]
    assert len(lineage.get("fineGrainedLineages", ())) == has_columns
    assert [hub.lineage(each).inputs for each in hub.urns("dataJob")] == [{OUT}] * as_input


async def test_other_jobs_get_their_edges_and_keep_those_they_had(hub):
    await ingest(hub, run_event("after", inputs=[table("b")], outputs=[table("c")]))
    event = declaring(
        {"type": "JOB", "inputs": [table("a"), job("before"), job("own")]},
        job("after", inputs=[{"type": "JOB"}, table("a")]),
        table("out", inputs=[job("before")]),
    )
    await ingest(hub, event)

    def edges(name):
        jobs = hub.aspects[job_urn(name)]["dataJobInputOutput"].get("inputDatajobEdges", ())
        return *hub.lineage(job_urn(name))[:2], [each["destinationUrn"] for each in jobs]

    assert edges("own") == ({A}, set(), [job_urn("before")])
    assert edges("before") == (set(), {OUT}, [])
    assert edges("after") == ({A, B}, {urn("hive", "c")}, [job_urn("own")])


async def test_what_is_malformed_in_the_facet_costs_only_itself(hub):
    odd = [None, 3, {"type": "DATASET"}, {"type": "MODEL", "namespace": "n", "name": "m"}]
    entry = table("out", inputs=[*odd, table("a")], fields={"x": None, "y": {"inputs": 1}})
    counted = await ingest(hub, declaring(*odd, entry))
    assert hub.lineage() == ({A}, {OUT}, set())
    assert counted["facet_mended"] == 1

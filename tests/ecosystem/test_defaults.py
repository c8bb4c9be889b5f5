"""Real Spark, and a gateway that is told only Marquez's URL: every edge and state is right."""

from itertools import pairwise

import pytest

from tests.ecosystem.delivering import deliver, drawn_edges, settle
from tests.ecosystem.recordings import PIPELINES
from tests.standins.marquez import Marquez
from tests.transform.shape.test_streaming import EDGES, stream

pytestmark = pytest.mark.timeout(900)


def last_words(edges):
    return {tuple(name.replace(".", "/").rpartition("/")[2] for name in edge) for edge in edges}


def states(graph):
    return sorted(run["state"] for run in graph["runs"].values())


def check_batch(graph, edges):
    assert last_words(edges) == set(pairwise(["pears", "landing", "crates", "juice", "bottles"]))
    assert set(states(graph)) == {"COMPLETED"}


def check_failing(graph, edges):
    assert last_words(edges) == {("pears", "graded")}
    (failed,) = (key for key, run in graph["runs"].items() if run["state"] != "COMPLETED")
    assert graph["runs"][failed]["state"] == "FAILED"
    (current,) = (each for name, each in graph["datasets"].items() if name.endswith("graded"))
    assert graph["runs"][current.rpartition(" ")[2]]["state"] == "COMPLETED"


def check_streaming(graph, edges):
    """Each micro-batch reads one file, and is two runs. The job's input is the last one's."""
    assert last_words(edges) == {("json", "weights")}
    assert states(graph) == ["COMPLETED"] * 11


CHECKS = {"spark": check_batch, "failing": check_failing, "streaming": check_streaming}


@pytest.mark.parametrize("name", CHECKS)
async def test_on_the_stand_in(recordings, backend, gateway, name):
    marquez = await backend(Marquez)
    running = await gateway(targets={"marquez": marquez.target()})

    await deliver(running, (await recordings.of(name)).events)

    CHECKS[name](marquez.graph(), drawn_edges(marquez.edges()))


@pytest.mark.parametrize("name", CHECKS)
async def test_from_spark_into_real_marquez(tmp_path, orchard, marquez, gateway, name):
    running = await gateway(targets={"marquez": {"type": "marquez", "url": marquez.url}})

    await PIPELINES[name](tmp_path / "job", orchard, running.url)
    await settle(running)

    CHECKS[name](marquez.tables.graph(), drawn_edges(marquez.tables.edges()["tables"]))


async def test_real_marquez_keeps_a_streams_edges_through_repeats_and_a_failure(marquez, gateway):
    """Unlike a directory of files, a topic is the same input in every micro-batch."""
    runs = [stream(0).whole(), stream(10).whole(), stream(20).whole(outputs=[], end="FAIL")]
    events = [event for run in runs for event in run]
    for settings, expected in (({"carry_datasets": False}, EDGES[:1]), ({}, EDGES)):
        marquez.tables.clear()
        await deliver(await gateway(targets={"marquez": marquez.target(**settings)}), events)

        assert marquez.tables.edges()["tables"] == expected
        assert states(marquez.tables.graph()) == ["COMPLETED", "COMPLETED", "FAILED"]

"""Real pipelines leave Marquez fewer jobs and runs with shaping, and every edge between tables."""

import pytest

from tests.ecosystem.delivering import LAKE, column_edges, deliver, drawn_edges, table_edges
from tests.standins.marquez import Marquez

pytestmark = pytest.mark.timeout(900)

THINNING = {"skip_runs": "without_outputs", "throttle": {"runs_seconds": 600}}
# Jobs and runs without and with it.
COUNTS = {"delta-pipeline": [(15, 16), (12, 12)], "streaming": [(2, 11), (2, 2)]}


async def deliver_to(marquez, gateway, recording, settings):
    locations = [{"prefix": f"file:{recording.directory}/scales", "fileset": "files.raw.scales"}]
    running = await gateway(
        rewrite={**LAKE, "locations": locations}, targets={"marquez": marquez.target(**settings)}
    )
    await deliver(running, recording.events)
    await running.stop()


def assert_thinner(name, before, after):
    assert [(len(each["jobs"]), len(each["runs"])) for each in (before, after)] == COUNTS[name]
    assert after["jobs"].items() <= before["jobs"].items()
    assert after["runs"].keys() < before["runs"].keys()
    assert all(run["state"] == before["runs"][key]["state"] for key, run in after["runs"].items())


@pytest.mark.parametrize("name", COUNTS)
async def test_every_edge_reaches_the_stand_in(recordings, backend, gateway, name):
    before, after = await backend(Marquez), await backend(Marquez)
    for marquez, settings in ((before, {}), (after, THINNING)):
        await deliver_to(marquez, gateway, await recordings.of(name), settings)

    assert table_edges(after.events) == table_edges(before.events) != set()
    assert column_edges(after.events) == column_edges(before.events) != set()
    assert_thinner(name, before.graph(), after.graph())


async def test_real_marquez_draws_every_edge(recordings, backend, marquez, gateway):
    for name in COUNTS:
        recording, everything = await recordings.of(name), await backend(Marquez)
        await deliver_to(everything, gateway, recording, {})
        edges = {(f"lake:{a}", f"lake:{b}") for a, b in table_edges(everything.events)}
        graphs, drawn = [], []
        for settings in ({}, THINNING):
            marquez.tables.clear()
            await deliver_to(marquez, gateway, recording, settings)
            graphs.append(marquez.tables.graph())
            drawn.append(drawn_edges(marquez.tables.edges()["tables"]))

        assert drawn == [edges, edges]
        assert_thinner(name, *graphs)

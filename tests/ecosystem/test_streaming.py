"""Real Spark Structured Streaming, which reports each micro-batch as runs of its own."""

import pytest

from tests.ecosystem.delivering import LAKE, deliver, table_edges
from tests.standins.marquez import Marquez


@pytest.mark.timeout(600)
async def test_the_files_of_all_micro_batches_are_one_dataset(streaming, backend, gateway):
    locations = [
        {"prefix": f"file:{streaming.directory}/scales", "fileset": "files.raw.scales"},
        {"prefix": f"file:{streaming.directory}/weights", "table": "delta.cellar.weights"},
    ]
    marquez = await backend(Marquez)
    running = await gateway(
        rewrite={**LAKE, "locations": locations}, targets={"marquez": marquez.target()}
    )

    await deliver(running, streaming.events)

    assert len(table_edges(streaming.events)) == 5
    assert table_edges(marquez.events) == {("files.raw.scales", "delta.cellar.weights")}
    assert {run["state"] for run in marquez.graph()["runs"].values()} == {"COMPLETED"}

"""Real dbt on PostgreSQL, reporting through openlineage-dbt."""

import pytest

from tests.ecosystem.delivering import (
    AUTH,
    IMPATIENT,
    LAKE,
    mentions,
    namespaces,
    settle,
    table_edges,
)
from tests.ecosystem.pipelines import dbt_build
from tests.standins.datahub import DataHub
from tests.standins.gravitino import Gravitino
from tests.standins.marquez import Marquez


@pytest.mark.timeout(400)
@pytest.mark.parametrize("mode", [[], ["--consume-structured-logs"]], ids=["artifacts", "logs"])
async def test_models_get_the_names_that_spark_gives_their_tables(
    tmp_path, orchard, backend, gateway, mode
):
    backends = [await backend(kind) for kind in (Gravitino, Marquez, DataHub)]
    running = await gateway(
        auth=AUTH,
        rewrite={**LAKE, "sources": [{"namespace": "postgres://*", "catalog": "pg"}]},
        targets={each.type: each.target(retry=IMPATIENT) for each in backends},
    )

    await dbt_build(tmp_path / "project", orchard, running.url, *mode)
    await settle(running)

    events = backends[0].events
    assert await running.metric("events_refused_total") == 0
    assert {len(each.events) for each in backends} == {len(events)}
    assert namespaces(events) == {"lake"}
    models = [event for event in events if mentions(event["job"], '"jobType": "MODEL"')]
    assert table_edges(models) == {
        ("pg.public.pears", "pg.public.juice"),
        ("pg.public.juice", "pg.public.kegs"),
    }

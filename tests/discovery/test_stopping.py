"""A discovery that outlives its cancellation keeps the gateway from stopping."""

import asyncio

import pytest

from gateway.discovery.refresh import Discovery
from tests.discovery.support import rewrite_for


@pytest.mark.parametrize("answer", [401, 500, None])
@pytest.mark.parametrize("ending", ["/catalogs", "files/schemas", "/landing", "/elsewhere"])
async def test_a_cancellation_ends_it_at_every_turn_of_an_answer(lake, ending, answer):
    rewrite = rewrite_for(lake, table_locations=["*"])
    for turns in range(20):
        asked = asyncio.Event()

        def fault(path, asked=asked):
            if path.endswith(ending):
                asked.set()
                return answer
            return None

        lake.fault = fault
        discovery = Discovery(rewrite.metalake, rewrite.discover, None)
        task = asyncio.create_task(discovery.run(lambda: asyncio.sleep(0)))
        await asked.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=20)
        assert task.cancelled(), f"it went on, when cancelled {turns} turns after the request"

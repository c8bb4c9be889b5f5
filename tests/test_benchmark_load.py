"""The benchmark's producers."""

import asyncio

import pytest
from aiohttp import web

from benchmarks import events, load


@pytest.mark.parametrize("post", [load.saturate, lambda *each: load.pace(*each, 10_000)])
async def test_no_run_ends_before_its_start_is_answered(aiohttp_server, post):
    """The gateway would skip that START, and the benchmark wait for it in vain."""
    taken, is_first, others_taken = [], True, asyncio.Event()

    async def take(request):
        nonlocal is_first
        event = await request.json()
        if is_first:
            is_first = False
            await others_taken.wait()
        taken.append((event["run"]["runId"], event["eventType"]))
        if len(taken) >= 2 * events.JOBS - 2:
            others_taken.set()
        return web.Response()

    app = web.Application()
    app.router.add_post("/api/v1/lineage", take)
    server = await aiohttp_server(app)
    await asyncio.to_thread(post, {server.port: events.stream()}, 2 * events.JOBS)

    assert len(taken) == 2 * events.JOBS
    assert set(dict(taken).values()) == {"COMPLETE"}

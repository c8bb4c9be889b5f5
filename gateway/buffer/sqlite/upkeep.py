"""Work that no producer waits for: writing outcomes and expiring history."""

import asyncio
from contextlib import suppress

from gateway.buffer.sqlite.store import Store

_FLUSH_SECONDS = 0.1
_TIDY_SECONDS = 1


async def write_outcomes(store: Store) -> None:
    while True:
        await store.changed.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await store.urgent.wait()
        store.changed.clear()
        store.urgent.clear()
        try:
            await store.flush()
            await store.trim()
        except Exception as error:
            store.note_problem(error)
            await asyncio.sleep(_TIDY_SECONDS)
            store.changed.set()


async def tidy(store: Store) -> None:
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        try:
            while await store.writer.call(store.space.tidy):
                await store.check_recovery()
            await store.check_recovery()
        except Exception as error:
            store.note_problem(error)

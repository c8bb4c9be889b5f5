"""Work that no producer waits for: writing outcomes and expiring history."""

import asyncio
from time import monotonic

from gateway.buffer.sqlite.store import Store

_SHORTEST_FLUSH_SECONDS = 0.03
_LONGEST_FLUSH_SECONDS = 0.1
_WRITER_SHARE = 0.05
_TIDY_SECONDS = 1


async def write_outcomes(store: Store) -> None:
    """A commit may have to wait behind this, so batches are small for as long as that is cheap."""
    seconds = 0.0
    while True:
        await store.changed.wait()
        await asyncio.sleep(max(_SHORTEST_FLUSH_SECONDS, min(_LONGEST_FLUSH_SECONDS, seconds)))
        store.changed.clear()
        began = monotonic()
        try:
            await store.flush()
            await store.trim()
        except Exception as error:
            store.note_problem(error)
            await asyncio.sleep(_TIDY_SECONDS)
            store.changed.set()
        seconds = (monotonic() - began) / _WRITER_SHARE


async def tidy(store: Store) -> None:
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        try:
            while await store.writer.call(store.space.tidy):
                await store.check_recovery()
            await store.check_recovery()
        except Exception as error:
            store.note_problem(error)

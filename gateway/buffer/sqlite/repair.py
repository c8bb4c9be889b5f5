"""Salvaging the file under a running gateway, as soon as any connection finds it damaged."""

import asyncio
import threading
from collections.abc import Sequence

import structlog

from gateway.buffer.sqlite.database import way_out
from gateway.buffer.sqlite.salvage import finish_swap, salvage
from gateway.buffer.sqlite.store import Store
from gateway.buffer.sqlite.thread import DatabaseThread

log = structlog.get_logger()

_AGAIN_SECONDS = 30


async def repair_when_damaged(store: Store, threads: Sequence[DatabaseThread]) -> None:
    path = store.space.settings.path
    while True:
        await store.damaged.wait()
        store.connected.clear()
        log.error("the buffer is damaged; rebuilding it")
        try:
            await _rebuild(store, threads)
        except Exception as error:
            store.damage = f"the buffer is damaged and cannot be rebuilt: {error}. {way_out(path)}"
            log.error("the buffer is in trouble", reason=store.damage)
            store.connected.set()
            await asyncio.sleep(_AGAIN_SECONDS)
            continue
        store.damage = store.problem = None
        store.damaged.clear()
        store.connected.set()
        for queue in store.queues.values():
            queue.read_anew()
        store.changed.set()
        await asyncio.sleep(1)  # a failing disk may damage the new file at once


async def _rebuild(store: Store, threads: Sequence[DatabaseThread]) -> None:
    """Calls that are made meanwhile wait in their threads' queues, and then find the new file."""
    path, resume = store.space.settings.path, threading.Event()
    store.loop_reader.close()
    closed = [thread.disconnect_until(resume) for thread in threads]
    # Ahead of all those calls, since a connection forgets its settings.
    applied = store.writer.call(store.space.apply)

    def work(configured: list[str]) -> None:
        try:
            salvage(path, configured)
        finally:
            finish_swap(path)

    try:
        await asyncio.gather(*closed)
        await asyncio.to_thread(work, list(store.queues))
    finally:
        resume.set()
        await applied
        store.connect_loop_reader()

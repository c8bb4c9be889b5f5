"""The process's life: start, wait for a signal, drain, exit."""

import asyncio
import gc
import resource
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import structlog
import uvloop
from aiohttp import web

from gateway import __version__
from gateway.admin.app import create_admin_app
from gateway.admin.imports_api import ImportsApi
from gateway.buffer.factory import open_buffer
from gateway.config.loading import Loaded, load
from gateway.logs import set_up_logging
from gateway.service.certificates import check_certificates
from gateway.service.gateway import Gateway
from gateway.service.leftovers import log_kept, log_lost
from gateway.service.listener import Listener
from gateway.service.stored_names import index_store

if TYPE_CHECKING:
    from gateway.buffer.postgres.buffer import PostgresBuffer
    from gateway.service.replica import Replica

log = structlog.get_logger()


def serve(path: Path | None) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    loaded = load(path)
    check_certificates(loaded.config)
    set_up_logging()
    for warning in loaded.warnings:
        log.warning("config", warning=warning)
    _raise_file_limit()
    uvloop.run(_serve(path, loaded))


async def _serve(path: Path | None, loaded: Loaded) -> None:
    loop = asyncio.get_running_loop()
    stop_signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop_signals.put_nowait, number)
    config = loaded.config
    async with AsyncExitStack() as stack:
        buffer = await open_buffer(config)
        stack.push_async_callback(buffer.close)
        gateway = Gateway(path, loaded, buffer)
        stack.push_async_callback(gateway.close)
        loop.add_signal_handler(signal.SIGHUP, gateway.reloader.ask)
        replica = _replica(gateway)
        if replica:
            stack.push_async_callback(replica.stop)
            await gateway.check_plan()
        else:
            await gateway.begin_delivering(index_store(config))

        ingest = Listener(web.Application(), gateway.why_not_ready)
        admin_app = create_admin_app(gateway)
        ImportsApi(gateway, gateway.buffer).add_to(admin_app)
        admin = Listener(
            admin_app,
            lambda: gateway.why_not_ready() if ingest.has_started else "the gateway is starting",
        )
        stack.push_async_callback(admin.close)
        admin_url = await admin.start("admin", config.admin.host, config.admin.port, None)
        if replica:
            await replica.start()
        stack.push_async_callback(ingest.close)
        gateway.http_ingest.add_routes(ingest.app)
        tls = gateway.tls.context if gateway.tls else None
        _tune_collector()
        url = await ingest.start("server", config.server.host, config.server.port, tls)
        log.info(
            "listening", url=url, admin=admin_url, targets=list(config.targets), version=__version__
        )

        reloading = asyncio.create_task(gateway.reloader.run())
        await stop_signals.get()
        gateway.stopping = True
        gateway.reloader.close()
        seconds = gateway.config.server.shutdown_seconds
        log.info("stopping", shutdown_seconds=seconds)
        draining = asyncio.create_task(_drain(gateway, replica, ingest, reloading))
        impatience = asyncio.create_task(_interruption(stop_signals))
        await asyncio.wait([draining, impatience], timeout=seconds, return_when="FIRST_COMPLETED")
        for task in (draining, impatience, reloading):
            task.cancel()
        await asyncio.gather(ingest.close(), gateway.kafka_receivers.close())
        await (replica.stop() if replica else gateway.routing.close())
        status = await gateway.buffer_status()
        if gateway.config.is_ephemeral:
            await log_lost(status, gateway.buffer_admin)
        else:
            log_kept(status)


def _replica(gateway: Gateway) -> "Replica | None":
    if gateway.config.buffer.type != "postgres":
        return None
    from gateway.service.replica import Replica  # psycopg is an extra

    return Replica(gateway, cast("PostgresBuffer", gateway.buffer))


async def _drain(
    gateway: Gateway, replica: "Replica | None", ingest: Listener, reloading: asyncio.Task[None]
) -> None:
    await reloading
    if replica:
        await asyncio.gather(replica.stop(), ingest.finish_requests())
        await gateway.kafka_receivers.finish()
        return
    for loop in gateway.routing.loops.values():
        loop.hurry()
    await asyncio.gather(ingest.finish_requests(), gateway.kafka_receivers.finish())
    await ingest.close()
    # In an ephemeral buffer, held events have no next start, and their hold may yet end in time.
    await gateway.routing.drain(also_held=gateway.config.is_ephemeral)


async def _interruption(stop_signals: asyncio.Queue[int]) -> None:
    """Ctrl-C cuts the drain short. A second SIGTERM does not: supervisors repeat theirs."""
    while await stop_signals.get() != signal.SIGINT:
        pass


def _raise_file_limit() -> None:
    """Each connection is an open file, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _tune_collector() -> None:
    # Events make many objects and no cycles, so frequent collections only cost time.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)

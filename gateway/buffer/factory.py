"""Opens whichever buffer the config names."""

import socket

from gateway.buffer.admin import Inspector
from gateway.buffer.protocol import Buffer, BufferPlan
from gateway.buffer.sqlite.buffer import open_sqlite
from gateway.buffer.sqlite.salvage.inspector import open_sqlite_inspector
from gateway.config.root import Config


def plan_of(config: Config) -> BufferPlan:
    return BufferPlan(
        config.buffer,
        {name: target.max_backlog_bytes for name, target in config.targets.items()},
        config.ingest.deduplicate_seconds,
        {name: getattr(target, "timeout_seconds", 0) for name, target in config.targets.items()},
    )


async def open_buffer(config: Config) -> Buffer:
    if config.buffer.type == "sqlite":
        return await open_sqlite(plan_of(config), config.buffer.path)
    from gateway.buffer.postgres.buffer import open_postgres  # psycopg is an extra

    return await open_postgres(plan_of(config), f"{socket.gethostname()}:{config.server.port}")


async def open_inspector(config: Config) -> Inspector:
    """Open the buffer for reading only, whether or not a gateway is using it."""
    if config.buffer.type == "sqlite":
        return await open_sqlite_inspector(config.buffer)
    from gateway.buffer.postgres.buffer import open_postgres_inspector

    return await open_postgres_inspector(config.buffer)

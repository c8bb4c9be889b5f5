"""Opens whichever buffer the config names."""

from gateway.buffer.admin import Inspector
from gateway.buffer.protocol import Buffer
from gateway.buffer.sqlite.buffer import open_sqlite
from gateway.buffer.sqlite.inspector import open_sqlite_inspector
from gateway.config.root import Config


async def open_buffer(config: Config) -> Buffer:
    return await open_sqlite(config)


async def open_inspector(config: Config) -> Inspector:
    """Open the buffer for reading only, whether or not a gateway is using it."""
    assert config.buffer.type == "sqlite"
    return await open_sqlite_inspector(config.buffer)

"""Opens whichever buffer the config names."""

from importlib.util import find_spec

from gateway.buffer.admin import Inspector
from gateway.buffer.protocol import Buffer, CannotOpen
from gateway.buffer.sqlite.buffer import open_sqlite
from gateway.buffer.sqlite.inspector import open_sqlite_inspector
from gateway.config.root import Config


async def open_buffer(config: Config) -> Buffer:
    if config.buffer.type == "sqlite":
        return await open_sqlite(config)
    _require_kafka()
    from gateway.buffer.kafka.buffer import open_kafka

    return await open_kafka(config)


async def open_inspector(config: Config) -> Inspector:
    """Open the buffer for reading only, whether or not a gateway is using it."""
    if config.buffer.type == "sqlite":
        return await open_sqlite_inspector(config.buffer)
    _require_kafka()
    from gateway.buffer.kafka.buffer import open_kafka_inspector

    return await open_kafka_inspector(config)


def _require_kafka() -> None:
    if find_spec("aiokafka") is None:
        raise CannotOpen("buffer.type is kafka: install the gateway with its `kafka` extra")

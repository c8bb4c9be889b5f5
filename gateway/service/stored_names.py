"""Finds the discovery indexes and the learned names, which lie with the buffer."""

from typing import TYPE_CHECKING

import structlog

from gateway.config.root import Config
from gateway.discovery.index_file import IndexDirectory, IndexStore
from gateway.locations.file import LearnedFile, NewerLearnedFile
from gateway.locations.memory import Copy, Memory, memory_in

if TYPE_CHECKING:
    from gateway.buffer.postgres.names import StoredNames


def index_store(config: Config) -> IndexStore | None:
    buffer = config.buffer
    if buffer.type == "postgres":
        from gateway.buffer.postgres.names import StoredNames  # psycopg is an extra

        return StoredNames(lambda: buffer)
    return IndexDirectory(buffer.path) if buffer.type == "sqlite" else None


def stored_memory(config: Config) -> Memory:
    """For a command, which can do without, unless it is in a newer format."""
    buffer = config.buffer
    try:
        if buffer.type == "sqlite":
            return memory_in(LearnedFile(buffer.path))
        if buffer.type == "postgres" and any(map(config.rewrite_for, config.targets)):
            from gateway.buffer.postgres.names import StoredNames

            return copy_of(StoredNames(lambda: buffer))
    except NewerLearnedFile:
        raise
    except OSError as error:
        structlog.get_logger().warning("ignoring the learned names", problem=str(error))
    return Memory()


def copy_of(stored: "StoredNames") -> Memory:
    """Naming cannot wait for a server, so it reads a copy on the local disk."""
    copy = Copy()
    stored.read_learned(copy.add)
    return copy.memory()

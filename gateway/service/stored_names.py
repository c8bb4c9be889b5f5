"""Finds the discovery indexes and the learned locations, which lie with the buffer."""

import structlog

from gateway.config.root import Config
from gateway.discovery.index_file import IndexDirectory, IndexStore
from gateway.locations.file import LearnedFile
from gateway.locations.learner import Learner


def index_store(config: Config) -> IndexStore | None:
    buffer = config.buffer
    if buffer.type == "postgres":
        from gateway.buffer.postgres.names import StoredNames  # psycopg is an extra

        return StoredNames(lambda: buffer)
    return IndexDirectory(buffer.path) if buffer.type == "sqlite" else None


def stored_learner(config: Config) -> Learner:
    """Return one that starts from what is stored. Only with SQLite does it also store."""
    buffer = config.buffer
    if buffer.type == "sqlite":
        file = LearnedFile(buffer.path)
        return Learner(file, file.read())
    rewrites = map(config.rewrite_for, config.targets)
    if buffer.type == "postgres" and any(each and each.learns for each in rewrites):
        from gateway.buffer.postgres.names import StoredNames

        try:
            return Learner(None, StoredNames(lambda: buffer).locations())
        except OSError as error:
            structlog.get_logger().warning("ignoring the learned locations", problem=str(error))
    return Learner(None)

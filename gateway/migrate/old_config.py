"""Reads from an old config where its buffer is."""

from pathlib import Path

from pydantic import ValidationError

from gateway.config.document import ConfigError
from gateway.config.explaining import explain
from gateway.config.loading import FileSource
from gateway.config.resolving import resolve
from gateway.config.root import Config
from gateway.config.sections.buffer import KafkaSettings, SqliteSettings


def load_old_buffer(path: Path) -> tuple[SqliteSettings | KafkaSettings, list[str]]:
    """Return the buffer's settings and the targets' names. Raises `ConfigError`.

    The rest need not load, since its secrets may be gone and its keys may be of an older release.
    `LINEAGE_GATEWAY_` variables are not applied, since they describe the new buffer.
    """
    document = FileSource(path).document
    section = resolve(document, Config, {"buffer"} & document.values.keys())
    document.problems = {k: v for k, v in document.problems.items() if k[:1] in ((), ("buffer",))}
    try:
        buffer = Config(**section).buffer
    except ValidationError as error:
        explain(error, document)
    if document.problems:
        raise document.error()
    if buffer.type == "postgres":
        raise ConfigError(
            f"{path}: buffer.type: only a sqlite or kafka buffer can be migrated; move a "
            "PostgreSQL schema with pg_dump"
        )
    targets = document.values.get("targets")
    return buffer, list(targets) if isinstance(targets, dict) else []

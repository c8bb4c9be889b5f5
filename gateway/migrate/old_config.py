"""Reads from an old config where its buffer is."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Discriminator, Tag, ValidationError

from gateway.config.document import ConfigError
from gateway.config.explaining import explain
from gateway.config.loading import FileSource
from gateway.config.resolving import resolve
from gateway.config.sections.base import Section
from gateway.config.sections.buffer import SqliteSettings, buffer_type
from gateway.config.sections.kafka import KafkaConnection


class KafkaSettings(KafkaConnection):
    """A buffer of release 0.1.0. Reading it needs none of its other keys."""

    model_config = ConfigDict(extra="ignore")

    type: Literal["kafka"]
    topic: str = "lineage-gateway"

    @property
    def topics(self) -> tuple[str, str, str]:
        """Those of events, of state and of dead letters."""
        return self.topic, f"{self.topic}.state", f"{self.topic}.dead-letters"


class _OldConfig(Section):
    buffer: Annotated[
        Annotated[SqliteSettings, Tag("sqlite")] | Annotated[KafkaSettings, Tag("kafka")],
        Discriminator(buffer_type),
    ] = SqliteSettings()


def load_old_buffer(path: Path) -> tuple[SqliteSettings | KafkaSettings, list[str]]:
    """Return the buffer's settings and the targets' names. Raises `ConfigError`.

    The rest need not load, since its secrets may be gone and its keys may be of an older release.
    `LINEAGE_GATEWAY_` variables are not applied, since they describe the new buffer.
    """
    document = FileSource(path).document
    if buffer_type(document.values.get("buffer")) == "postgres":
        raise ConfigError(
            f"{path}: buffer.type: only a sqlite or kafka buffer can be migrated; move a "
            "PostgreSQL schema with pg_dump"
        )
    section = resolve(document, _OldConfig, {"buffer"} & document.values.keys())
    document.problems = {k: v for k, v in document.problems.items() if k[:1] in ((), ("buffer",))}
    try:
        buffer = _OldConfig(**section).buffer
    except ValidationError as error:
        explain(error, document, _OldConfig)
    if document.problems:
        raise document.error()
    targets = document.values.get("targets")
    return buffer, list(targets) if isinstance(targets, dict) else []

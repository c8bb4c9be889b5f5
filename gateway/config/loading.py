"""Loads the config from its two sources: variables first, and then the file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_settings import EnvSettingsSource, InitSettingsSource

from gateway.config.annotations import FILE_SUFFIX
from gateway.config.document import ConfigError, Document, Fingerprint, read_document
from gateway.config.explaining import explain
from gateway.config.overrides import apply_variables, near_misses
from gateway.config.resolving import expand_variables, resolve
from gateway.config.root import Config
from gateway.config.sections.base import sections
from gateway.config.sections.buffer import buffer_type

__all__ = ["ConfigError", "Loaded", "load"]

_OUTER_SPACE = "begins or ends with a space; remove that unless it is part of the secret"


@dataclass(frozen=True)
class Loaded:
    config: Config
    warnings: list[str]
    files: dict[Path, Fingerprint]
    """The config file and every secret and TLS file that it names, as each was before its use."""


class FileSource(InitSettingsSource):
    """The stock YAML source keeps no line numbers, and reads `no` as false and `0123` as 83."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(Config, {})
        self.document = read_document(path) if path else _default_document()
        expand_variables(self.document)

    def __call__(self) -> dict[str, Any]:
        rest = [key for key in self.document.values if key not in self.current_state]
        return resolve(self.document, Config, rest)


class VariableSource(EnvSettingsSource):
    """The stock source cannot match `TARGETS__DATA_HUB__` to the file's `data-hub`, nor reach into
    a list with `API_KEYS__0__`; and the stock merge cannot take a `token_file` away for a `token`.
    """

    def __init__(self, document: Document) -> None:
        super().__init__(Config)
        self._document = document

    def __call__(self) -> dict[str, Any]:
        return apply_variables(self._document, Config, self.env_vars)


def load(path: Path | None) -> Loaded:
    """Without a file, the gateway listens on loopback and writes events to a file."""
    file = FileSource(path)
    document = file.document
    try:
        config = Config(_build_sources=((VariableSource(document), file), {}))
    except ValidationError as error:
        if buffer_type(document.values.get("buffer")) == "kafka":
            raise ConfigError(
                "buffer.type: kafka no longer serves. Stop every replica, copy the config to "
                "NEW.yaml with a postgres or sqlite buffer, and move the events there with "
                f"`lineage-gateway migrate --from {path or 'OLD.yaml'} --config NEW.yaml`"
            ) from None
        explain(error, document, Config)
    if document.problems:
        raise document.error()
    warnings = []
    for place, section in sections(config):
        warnings += [document.describe(place, warning) for warning in section.warnings()]
        for key, value in section:
            if key.endswith(FILE_SUFFIX) and isinstance(value, Path):
                document.watch(value)
            elif isinstance(value, SecretStr) and _has_outer_space(value.get_secret_value()):
                warnings.append(document.describe((*place, key), _OUTER_SPACE))
    return Loaded(config, warnings + near_misses(Config, os.environ), document.files)


def _has_outer_space(secret: str) -> bool:
    """A password may, so it is kept. But a server's refusal would not tell of a stray one."""
    return secret != secret.strip(" \t")


def _default_document() -> Document:
    archive = {"type": "file", "path": "data/lineage.jsonl", "identifiers": "original"}
    return Document({"targets": {"archive": archive}})

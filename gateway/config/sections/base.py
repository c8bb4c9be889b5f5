"""What all sections of the config share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

KeyPath = tuple[str | int, ...]

PREFIX = "LINEAGE_GATEWAY_"
DELIMITER = "__"


class Section(BaseModel):
    """A field `x` of type SecretStr may also be given as `x_file`.

    The string below a field describes it to users, in the JSON Schema and in docs/settings.md.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,  # the root's validator covers them all, and each costs start-up time
    )

    def warnings(self) -> list[str]:
        """Say which settings have no effect. The loader adds the section's path to each."""
        return []


class Misplaced(ValueError):
    """Raised by a section's validator to blame a key below it, whose line is then shown."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path


class Tls(Section):
    """Certificates, as PEM files. They are read again when they change."""

    cert_file: Path | None = None
    """The gateway's own certificate, followed by its chain."""
    key_file: Path | None = None
    """The certificate's private key, not encrypted."""
    ca_file: Path | None = None
    """The authorities that the other side's certificate must come from."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


def sections(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Section]]:
    """Every section in `value`, at any depth, and `value` itself if it is one."""
    if isinstance(value, Section):
        yield path, value
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from sections(item, (*path, key))
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from sections(item, (*path, index))


def tls_blocks(section: Section) -> list[tuple[KeyPath, Tls]]:
    """A section that has any may name new certificates, though its settings are the same."""
    return [(path, each) for path, each in sections(section) if isinstance(each, Tls)]

import os
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, field_validator

from gateway.config.sections.target import BaseTarget


class FileTarget(BaseTarget):
    type: Literal["file"]
    """A JSON Lines file, rotated by size."""
    path: Path
    """The file to append to."""
    max_file_bytes: PositiveInt = 100 * 1024 * 1024
    """The size at which the file is rotated."""
    max_files: PositiveInt | None = None
    """Deletes the oldest files past this number, the live one included. Unset, all are kept."""

    @field_validator("path")
    @classmethod
    def _names_a_file(cls, path: Path) -> Path:
        if path.name in ("", "..") or "\0" in str(path):
            raise ValueError("must name a file, such as ./data/lineage.jsonl")
        return path

    def exclusive_place(self) -> tuple[str, str]:
        return "path", os.path.realpath(self.path)

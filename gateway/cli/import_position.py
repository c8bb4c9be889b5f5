"""Where an unfinished `import` has got to, so that the same command can go on from there."""

import hashlib
from datetime import datetime
from pathlib import Path

import click
import msgspec

from gateway.cli import output
from gateway.cli.errors import Failure


class ImportPosition(msgspec.Struct, kw_only=True):
    command: list[str]
    """The source, the gateway, the targets and the period as it was typed."""
    since: datetime
    """All older events have been sent."""
    before: datetime
    no_live_until: dict[str, float] = {}
    """By target, a time up to which it had got no live event."""


class PositionFile:
    def __init__(self, path: Path | None, command: list[str]) -> None:
        name = hashlib.sha256(msgspec.json.encode(command)).hexdigest()[:16]
        self.path = path or Path(click.get_app_dir("lineage-gateway"), f"import-{name}.json")
        self._command = command
        self._has_failed = False

    def load(self) -> ImportPosition | None:
        advice = "give another --state, or --restart to replace it"
        try:
            position = msgspec.json.decode(self.path.read_bytes(), type=ImportPosition)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise Failure(f"{self.path} is not the state of an import; {advice}") from error
        if position.command != self._command:
            raise Failure(f"{self.path} is the state of an import with other options; {advice}")
        return position

    def save(self, position: ImportPosition) -> None:
        """A read-only home, as in a container, must not stop the import."""
        draft = self.path.with_name(f"{self.path.name}.new")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(position))
            draft.replace(self.path)
        except OSError as error:
            if not self._has_failed:
                output.note(f"An interrupted import would begin anew; give --state FILE ({error}).")
            self._has_failed = True

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink()

"""How a command ends badly: a message, and exit 1 for a failure or 2 for bad usage or config."""

import os
from typing import IO, Any

import click

from gateway.cli.text import one_line, printable


class Failure(click.ClickException):
    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(f"Error: {printable(self.message)}", file=file, err=True)


class BadConfig(Failure):
    exit_code = 2


def why_failed(error: Exception) -> str:
    """Say why a connection failed, without Python's wrapping."""
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, TimeoutError):
        return "timed out"
    return one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__)

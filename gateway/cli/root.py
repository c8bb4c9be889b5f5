"""The `lineage-gateway` group."""

import atexit
import difflib
import gc
import importlib
import io
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click

from gateway import __version__
from gateway.cli.errors import Failure
from gateway.cli.text import one_line

# In the order that the help lists them, each with its module under commands/.
_COMMANDS = {
    "serve": "serve",
    "check": "check",
    "preview": "preview",
    "send": "send",
    "import": "import_history",
    "status": "status",
    "trace": "trace",
    "datasets": "datasets",
    "diff": "diff",
    "dead-letters": "dead_letters",
    "replay": "replay",
    "pause": "targets",
    "resume": "targets",
    "forget-target": "targets",
    "export": "export",
    "config": "config",
}
_FUNCTIONS = {"import": "import_history"}

# A progress bar hides it.
_SHOW_CURSOR = b"\x1b[?25h"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"gateway.cli.commands.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(
            module, _FUNCTIONS.get(cmd_name, cmd_name.replace("-", "_"))
        )
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and (near := difflib.get_close_matches(args[0], _COMMANDS, 1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise  # Click ends each of these in its own way.
        except OSError as error:
            raise Failure(one_line(str(error))) from error
        except Exception as error:
            raise Failure(_describe_bug(error)) from error


def _describe_bug(error: Exception) -> str:
    origin = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(Path(origin.filename).parts[-2:])}:{origin.lineno}"
    return one_line(f"unexpected {type(error).__name__} at {place} ({__version__}): {error}")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lineage-gateway")
def commands() -> None:
    """One URL for OpenLineage events: stored durably, delivered in order to every catalog.

    Each command takes --config, from which it finds the running gateway, and explains itself
    with --help. It exits with 0, with 1 for a failure, or with 2 for bad usage or config.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names come in any script, whatever the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, _interrupt)
    # Most of a command's time goes to imports, whose objects all stay: collecting finds nothing,
    # neither meanwhile nor at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    commands(prog_name="lineage-gateway")


def _interrupt(*_: object) -> NoReturn:
    """Leave at once: no command holds anything unsaved, and `serve` sets its own handler.

    asyncio's handler would not end a read from stdin, and a KeyboardInterrupt that lands in a
    library's task or finalizer is printed with a traceback.
    """
    with suppress(OSError):
        os.write(2, (_SHOW_CURSOR if os.isatty(2) else b"") + b"\nAborted!\n")
    os._exit(1)

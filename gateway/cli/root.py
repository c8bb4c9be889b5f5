"""The `lineage-gateway` group."""

import difflib
import importlib
import traceback
from pathlib import Path
from typing import Any

import click

from gateway import __version__
from gateway.cli.errors import Failure
from gateway.cli.outline import outlined_commands
from gateway.cli.text import one_line

# In the order that the help lists them, each with its module under commands/.
_COMMANDS = {
    "serve": "serve",
    "check": "check",
    "preview": "preview",
    "send": "send",
    "import": "import_events",
    "status": "status",
    "trace": "trace",
    "datasets": "datasets",
    "diff": "diff",
    "dead-letters": "dead_letters",
    "replay": "replay",
    "verify": "verify",
    "skip": "targets",
    "pause": "targets",
    "resume": "targets",
    "forget-target": "targets",
    "export": "export",
    "migrate": "migrate",
    "config": "config",
}
_FUNCTIONS = {"import": "import_events"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if ctx.resilient_parsing:  # the shell is completing a word
            return outlined_commands()[cmd_name]
        module = importlib.import_module(f"gateway.cli.commands.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(
            module, _FUNCTIONS.get(cmd_name, cmd_name.replace("-", "_"))
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(k, v.short_help or "") for k, v in outlined_commands().items()])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_unknown = args[0] not in _COMMANDS and not ctx.resilient_parsing
        if is_unknown and (near := difflib.get_close_matches(args[0], _COMMANDS, 1)):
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

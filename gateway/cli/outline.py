"""The commands' names, summaries and options, without the code that runs them.

`--help` and shell completion need nothing else, and importing every command takes ten times as
long. `make docs` writes outline.json from the real commands.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import click

FILE = Path(__file__).with_name("outline.json")

_Outline = dict[str, Any]


@cache
def outlined_commands() -> dict[str, click.Command]:
    return {name: _command(name, each) for name, each in json.loads(FILE.read_bytes()).items()}


def outline_of(command: click.Command) -> _Outline:
    outline: _Outline = {
        "summary": command.get_short_help_str(limit=200),
        "params": [*map(_outline_of_param, command.params)],
    }
    if isinstance(command, click.Group):
        outline["commands"] = {name: outline_of(each) for name, each in command.commands.items()}
    return outline


def _outline_of_param(param: click.Parameter) -> _Outline:
    outline: _Outline = {"names": param.opts, "nargs": param.nargs}
    if isinstance(param, click.Option):
        kept = "help", "is_flag", "multiple"
        outline["option"] = {key: value for key in kept if (value := getattr(param, key))}
    if isinstance(param.type, click.Choice):
        outline["choices"] = list(param.type.choices)
    elif isinstance(param.type, click.Path):
        outline["path"] = {"file_okay": param.type.file_okay, "dir_okay": param.type.dir_okay}
    return outline


def _command(name: str, outline: _Outline) -> click.Command:
    shared = {"params": [*map(_param, outline["params"])], "short_help": outline["summary"]}
    if "commands" not in outline:
        return click.Command(name, **shared)
    return click.Group(name, [_command(*each) for each in outline["commands"].items()], **shared)


def _param(outline: _Outline) -> click.Parameter:
    kind: click.ParamType[Any] | None = None
    if "choices" in outline:
        kind = click.Choice(outline["choices"])
    elif "path" in outline:
        kind = click.Path(**outline["path"])
    if "option" in outline:
        return click.Option(outline["names"], type=kind, **outline["option"])
    return click.Argument(outline["names"], type=kind, nargs=outline["nargs"])

"""The options that several commands share, how their values are read, and other decorators."""

import asyncio
import functools
import re
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ParamSpec
from urllib.parse import urlsplit

import click

from gateway.cli.text import SECONDS_IN, stamp

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([wdhms]) ?")

_Parameters = ParamSpec("_Parameters")


def url(value: str) -> str:
    whole = (value if "://" in value else f"http://{value}").rstrip("/")
    try:
        parts = urlsplit(whole)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s?#]", whole) or "@" in parts.netloc:
        raise click.BadParameter("must look like http://HOST:PORT, with no credentials or query")
    return parts.geturl()


def credential(value: str) -> str:
    # One that was read from a file often ends in a line break.
    if not value.strip().isprintable():
        raise click.BadParameter("must not hold control characters")
    return value.strip()


def search_text(value: str) -> str:
    # An unset shell variable must not turn a narrow purge or replay into one of everything.
    if not value:
        raise click.BadParameter("must not be empty")
    try:
        # Under an ASCII locale, Python leaves an argument's other bytes undecoded.
        return value.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise click.BadParameter("is not valid UTF-8") from None


def moment(value: str) -> float:
    """Read `2h`, for that long ago, or an ISO 8601 time (UTC by default), as epoch seconds."""
    text = value.strip()
    if text and not _PART.sub("", text):
        ago = sum(float(number) * SECONDS_IN[unit] for number, unit in _PART.findall(text))
        return max(0.0, time.time() - ago)
    try:
        given = datetime.fromisoformat(text.upper())
    except ValueError:
        hint = "an age such as 90s, 30m, 2h or 1d, or a time such as 2026-03-04T09:30:00Z"
        raise click.BadParameter(f"{value!r} is not {hint}") from None
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp()


def check_period(since: float | None, until: float | None) -> None:
    if since is not None and until is not None and since > until:
        raise click.UsageError(f"--since ({stamp(since)}) is after --until ({stamp(until)})")


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def period_options(what: str) -> Decorator:
    since = f"Only those {what} from this time: an age (30m, 2h, 1d) or 2026-03-04T09:30:00Z."
    return combined(
        click.option("--since", type=moment, metavar="TIME", help=since),
        click.option(
            "--until", type=moment, metavar="TIME", help=f"Only those {what} up to this time."
        ),
    )


config_option = click.option(
    "--config",
    "-c",
    "config_path",
    type=click.Path(path_type=Path),
    envvar="LINEAGE_GATEWAY_CONFIG",
    show_envvar=True,
    metavar="FILE",
    help="The config file.",
)
job_namespace_option = click.option(
    "--job-namespace",
    type=search_text,
    metavar="NAME",
    help="Only the events of jobs in this namespace, as received.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
files_argument = click.argument(
    "files",
    nargs=-1,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    metavar="FILE...",
)


def token_option(description: str) -> Decorator:
    return click.option(
        "--token",
        type=credential,
        metavar="TOKEN",
        envvar="LINEAGE_GATEWAY_ADMIN__TOKEN",
        show_envvar=True,
        help=description,
    )


def asynchronous(
    command: Callable[_Parameters, Coroutine[Any, Any, None]],
) -> Callable[_Parameters, None]:
    @functools.wraps(command)
    def run(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> None:
        asyncio.run(command(*arguments, **options))

    return run

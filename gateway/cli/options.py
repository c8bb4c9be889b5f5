"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from gateway.cli.times import moment

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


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

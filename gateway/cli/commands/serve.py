"""`serve`."""

import importlib
import sys
from pathlib import Path

import click

from gateway.cli.errors import BadConfig, Failure
from gateway.cli.options import config_option


@click.command()
@config_option
def serve(config_path: Path | None) -> None:
    """Run the gateway.

    With no config it listens on loopback, buffers in ./data and writes events to a file. SIGHUP
    or a change to the file reloads the config; SIGTERM drains the backlog for a while and exits.
    The exit code is 1 if events are then lost with an ephemeral buffer, such as a sidecar's.

    \b
    Example:
      lineage-gateway serve --config gateway.yaml
    """
    _import_structlog_without_rich()
    from gateway.buffer.protocol import CannotOpen
    from gateway.config.document import ConfigError
    from gateway.service import run
    from gateway.service.leftovers import EventsLost

    try:
        run.serve(config_path)
    except ConfigError as error:
        raise BadConfig(str(error)) from error
    except CannotOpen as error:
        raise Failure(str(error)) from error
    except EventsLost:
        raise click.exceptions.Exit(1) from None


def _import_structlog_without_rich() -> None:
    """structlog loads Rich and Pygments wherever it finds them, for tracebacks we do not use."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]

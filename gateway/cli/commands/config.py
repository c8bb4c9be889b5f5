"""`config schema`."""

import json
from pathlib import Path

import click

from gateway.cli.options import config_option, json_option


@click.group()
def config() -> None:
    """Describe the config file's format."""


@config.command()
@config_option
@json_option
def schema(config_path: Path | None, as_json: bool) -> None:
    """Print the config's JSON Schema, for editors.

    The output is always JSON, and the same for any config.

    \b
    Example:
      lineage-gateway config schema > gateway.schema.json
    and, as the first line of the config:
      # yaml-language-server: $schema=gateway.schema.json
    """
    from gateway.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))

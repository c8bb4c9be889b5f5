"""What commands take from the config."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.cli.errors import BadConfig
from gateway.cli.text import one_line

# Imported late: with --url and --token a command needs no config, and pydantic is slow to load.
if TYPE_CHECKING:
    from gateway.config.loading import Loaded
    from gateway.config.root import Config
    from gateway.config.sections.admin import Admin
    from gateway.discovery.manager import Rewrites
    from gateway.locations.memory import Memory
    from gateway.transform.pipeline import Pipeline

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def load_config(path: Path | None, advice: str = "") -> "Loaded":
    from gateway.config.document import ConfigError
    from gateway.config.loading import load

    try:
        return load(path)
    except ConfigError as error:
        raise BadConfig(f"{error}\n{advice}".rstrip()) from error


def listener_url(host: str, port: int, scheme: str = "http") -> str:
    host = _WILDCARDS.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def admin_token(admin: "Admin") -> str | None:
    return admin.token.get_secret_value() if admin.token else None


def no_such_target(name: str, known: Iterable[str]) -> str:
    return one_line(f"there is no target {name!r}; the targets are: {', '.join(known) or 'none'}")


def stored_rewrites(config: "Config") -> "Rewrites":
    """Read the stored indexes. From here on, warnings about stored files keep out of the data."""
    import structlog

    from gateway.discovery.manager import plan_rewrites
    from gateway.service.stored_names import index_store

    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    return plan_rewrites(config, index_store(config))


def pipelines_of(
    config: "Config",
    names: Iterable[str],
    memory: "Memory | None" = None,
    rewrites: "Rewrites | None" = None,
) -> dict[str, "Pipeline"]:
    """Build targets' pipelines as the gateway would, with what it has discovered and learned."""
    from gateway.service.routing import pipeline_for
    from gateway.service.stored_names import stored_memory

    names = list(names or config.targets)
    for name in names:
        if name not in config.targets:
            raise BadConfig(no_such_target(name, config.targets))
    rewrites, memory = rewrites or stored_rewrites(config), memory or stored_memory(config)
    return {name: pipeline_for(name, config, rewrites, memory) for name in names}

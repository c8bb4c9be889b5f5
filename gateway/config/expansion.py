"""`${VAR}`, `${VAR:-default}` and `$$` in the file's values.

This runs after parsing, so a variable's content is always one value and never YAML.
"""

import os
import re
from typing import Any

from gateway.config.document import Document
from gateway.config.sections.base import KeyPath

_REFERENCE = re.compile(
    r"\$\$|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\})?", re.ASCII
)


class Unset(str):
    """What `${VAR:-}` leaves: an optional setting is then not set."""


def expand_variables(document: Document) -> None:
    document.values = _expanded(document.values, (), document)


def _expanded(value: Any, path: KeyPath, document: Document) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item, (*path, key), document) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, (*path, n), document) for n, item in enumerate(value)]
    if not value or "$" not in value:
        return value
    try:
        return _REFERENCE.sub(_replacement, value) or Unset()
    except ValueError as error:
        document.problems[path] = str(error)
        return value


def _replacement(match: re.Match[str]) -> str:
    if match[0] == "$$":
        return "$"
    name, default = match["name"], match["default"]
    if name is None:
        raise ValueError("`${` must start ${VAR} or ${VAR:-default}; write $$ for a plain $")
    if value := os.environ.get(name):
        return value
    if default is None:
        state = "empty" if name in os.environ else "not set"
        raise ValueError(f"the environment variable {name} is {state}")
    return default.replace("$$", "$")

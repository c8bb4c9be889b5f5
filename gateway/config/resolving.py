"""The steps between parsing and validation: variables, secret files, paths and blanks.

`${VAR}`, `${VAR:-default}` and `$$` are expanded after parsing, so a variable's content is always
one value and never YAML. The other steps need the model's types.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gateway.config import annotations
from gateway.config.annotations import FILE_SUFFIX
from gateway.config.document import Blank, Document
from gateway.config.sections.base import KeyPath

_REFERENCE = re.compile(
    r"\$\$|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\})?", re.ASCII
)

_MAX_SECRET_BYTES = 1024 * 1024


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


def resolve(document: Document, model: type[BaseModel], keys: Iterable[str]) -> dict[str, Any]:
    """Resolve these top-level sections in the document, and return them."""
    chosen = {key: document.values[key] for key in keys}
    resolved: dict[str, Any] = _resolved(chosen, model, (), document)
    document.values |= resolved
    return resolved


def _resolved(value: Any, annotation: Any, path: KeyPath, document: Document) -> Any:
    if isinstance(value, dict):
        _read_secret_files(value, annotation, path, document)
        return {
            key: _resolved(item, annotations.child(annotation, value, key), (*path, key), document)
            for key, item in value.items()
        }
    if isinstance(value, list):
        inner = annotations.child(annotation, value, 0)
        return [_resolved(item, inner, (*path, n), document) for n, item in enumerate(value)]
    if value:
        if annotations.is_secret(annotation):
            document.secrets.add(value)
        return _at_home(value) if Path in annotations.choices(annotation) else value
    return _empty(value, annotation, path, document)


def _empty(value: str | None, annotation: Any, path: KeyPath, document: Document) -> Any:
    optional = annotations.is_optional(annotation)
    is_section = any(map(annotations.is_mapping, annotations.choices(annotation)))
    if is_section and (value is None or isinstance(value, Blank)):
        return None if optional else {}
    if isinstance(value, Blank) and annotation is not Any:
        # Not the default: a blank `job_namespaces` would then allow every namespace.
        document.problems[path] = "has no value; give one (in quotes if it starts with # or &)"
    if value is None or (optional and isinstance(value, Unset)):
        return None
    return ""


def _at_home(path: str) -> str:
    """No shell reads the file, so `~/data` would otherwise make a directory named `~`."""
    return os.path.expanduser(path) if path.startswith("~/") else path  # noqa: PTH111


def _read_secret_files(
    mapping: dict[str, Any], annotation: Any, path: KeyPath, document: Document
) -> None:
    for key in [key for key in mapping if key.endswith(FILE_SUFFIX)]:
        secret = key.removesuffix(FILE_SUFFIX)
        if not annotations.is_secret(annotations.child(annotation, mapping, secret)):
            continue
        name = mapping.pop(key)
        if name is None or isinstance(name, Unset):
            continue
        place = (*path, secret)
        if mapping.get(secret):
            document.problems[(*path, key)] = f"give {secret} or {key}, not both"
            continue
        document.origins[place] = document.origins.get((*path, key), "")
        try:
            mapping[secret] = _read_secret(name, document)
        except ValueError as error:
            document.problems.setdefault((*path, key), str(error))
            # Stands in, so that the secret is not also reported as missing.
            mapping[secret] = "unreadable-secret-file"


def _read_secret(name: Any, document: Document) -> str:
    if not isinstance(name, str) or not name:
        raise ValueError("must be the path of a file")
    name = _at_home(name)
    # What does not look like a path may be the secret itself, under the wrong key.
    shown = name if name.startswith(("/", ".")) and "=" not in name else "the file"
    document.watch(Path(name))
    try:
        with Path(name).open("rb") as file:
            raw = file.read(_MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {shown}: {error.strerror}") from None
    if len(raw) > _MAX_SECRET_BYTES:
        raise ValueError(f"{shown} is too large to be a secret")
    try:
        secret = raw.decode(json.detect_encoding(raw)).rstrip("\r\n")
    except UnicodeDecodeError:
        raise ValueError(f"{shown} is not text") from None
    if not secret:
        raise ValueError(f"{shown} is empty")
    return secret

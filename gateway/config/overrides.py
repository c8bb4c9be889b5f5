"""Variables such as LINEAGE_GATEWAY_SERVER__PORT, which override the file."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from gateway.config import annotations
from gateway.config.document import ConfigError, Document, dotted, parse_value
from gateway.config.resolving import resolve
from gateway.config.sections.base import DELIMITER, PREFIX, KeyPath

_Model = type[BaseModel]

# Kubernetes adds these to every pod, for each Service whose name starts with lineage-gateway.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?$")
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://")


def apply_variables(
    document: Document, model: _Model, environment: Mapping[str, str | None]
) -> dict[str, Any]:
    """Return each top-level section that a variable changes, with the file's other values in it."""
    variables, changed = _ours(environment), []
    for name in sorted(variables, key=_order):
        if DELIMITER in name or name.lower() in model.model_fields:
            path = _key_path(document, model, name)
            annotation, _ = annotations.descend(model, document.values, path)
            value = _decoded(variables[name], annotation, PREFIX + name)
            _assign(document, model, path, value, PREFIX + name)
            changed.append(str(path[0]))
    return resolve(document, model, changed)


def near_misses(model: _Model, variables: Mapping[str, str | None]) -> list[str]:
    """Warn of LINEAGE_GATEWAY_SERVER_PORT, which looks like an override and is none."""
    warnings = []
    for name in _ours(variables):
        section, _, key = name.lower().partition("_")
        options = annotations.choices(annotations.child(model, {}, section))
        if any(annotations.is_model(each) and key in annotations.keys(each) for each in options):
            meant = f"{PREFIX}{section}{DELIMITER}{key}".upper()
            warnings.append(f"{PREFIX}{name} has no effect; did you mean {meant}?")
    return sorted(warnings)


def _ours(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {
        name.upper().removeprefix(PREFIX): value
        for name, value in variables.items()
        if name.upper().startswith(PREFIX)
        and value
        and not _SERVICE_LINK.search(name.upper())
        and not (name.upper().endswith("_PORT") and _SERVICE_ADDRESS.match(value))
    }


def _order(name: str) -> tuple[int, bool, list[str]]:
    """Outer before inner, `type` before the keys whose meaning it decides, item 2 before 10."""
    parts = [part.zfill(9) if part.isdigit() else part for part in name.split(DELIMITER)]
    return len(parts), parts[-1] != "TYPE", parts


def _key_path(document: Document, model: _Model, name: str) -> KeyPath:
    """Find the keys that a variable means, though it cannot spell their case, dashes or dots."""
    path: KeyPath = ()
    annotation: Any = model
    value: Any = document.values
    rest = name + DELIMITER
    while rest:
        key: str | int
        spelled = rest.partition(DELIMITER)[0]
        if spelled.isdecimal() and any(map(annotations.is_list, annotations.choices(annotation))):
            key = int(spelled)
            if key > (count := len(value) if isinstance(value, list) else 0):
                raise ConfigError(f"{PREFIX}{name}: the next item of {dotted(path)} is {count}")
        else:
            key = _existing_key(value, rest, name) or spelled.lower()
            spelled = key
        rest = rest[len(spelled) + len(DELIMITER) :]
        path = (*path, key)
        annotation, value = annotations.step(annotation, value, key)
    return path


def _existing_key(value: Any, rest: str, name: str) -> str | None:
    known: list[str] = list(value) if isinstance(value, dict) else []
    found = [key for key in known if _spelling(rest).startswith(_spelling(key) + DELIMITER)]
    if len(found) > 1:
        raise ConfigError(f"{PREFIX}{name}: could mean {' or '.join(found)}; rename one of them")
    return found[0] if found else None


def _spelling(key: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", key).upper()


def _decoded(text: str, annotation: Any, variable: str) -> Any:
    options = annotations.choices(annotation)
    if text == "null" and annotations.is_optional(annotation):
        return None
    nested = any(annotations.is_mapping(each) or annotations.is_list(each) for each in options)
    return parse_value(text, variable) if nested and text.lstrip()[:1] in "[{" else text


def _assign(document: Document, model: _Model, path: KeyPath, value: Any, variable: str) -> None:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            _assign(document, model, (*path, key), item, variable)
        return
    parent: Any = document.values
    for depth, key in enumerate(path[:-1], 1):
        kind = list if isinstance(path[depth], int) else dict
        if not isinstance(annotations.step(Any, parent, key)[1], kind):
            _put(document, parent, path[:depth], kind(), variable)
        parent = parent[key]
    _put(document, parent, path, value, variable)
    _drop_other_form(document, model, parent, path)


def _put(document: Document, parent: Any, path: KeyPath, value: Any, variable: str) -> None:
    if isinstance(parent, list) and path[-1] == len(parent):
        parent.append(None)
    parent[path[-1]] = value
    document.forget(path)
    document.origins[path] = variable


def _drop_other_form(document: Document, model: _Model, parent: Any, path: KeyPath) -> None:
    """A variable for `token` overrides the file's `token_file`, and the other way round."""
    key, suffix = str(path[-1]), annotations.FILE_SUFFIX
    secret = key.removesuffix(suffix)
    other = (*path[:-1], secret if key != secret else key + suffix)
    annotation, _ = annotations.descend(model, document.values, (*path[:-1], secret))
    from_variable = document.origins.get(other, "").startswith(PREFIX)
    if annotations.is_secret(annotation) and other[-1] in parent and not from_variable:
        del parent[other[-1]]
        document.forget(other)

"""Pydantic's errors in the config file's terms. A value is never repeated: it may be a secret."""

from collections.abc import Iterable
from difflib import get_close_matches
from types import NoneType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.config import annotations
from gateway.config.document import Document
from gateway.config.sections.base import KeyPath, Misplaced

_Model = type[BaseModel]

_MAPPING = "must be a mapping of keys to values"
_LIST = "must be a list, such as [a, b]"
_MESSAGES = {
    "bool_parsing": "must be true or false",
    "dict_type": _MAPPING,
    "float_parsing": "must be a plain number, such as 30 or 0.5",
    "frozen_set_type": _LIST,
    "int_parsing": "must be a plain whole number, with no unit",
    "list_type": _LIST,
    "model_attributes_type": _MAPPING,
    "model_type": _MAPPING,
    "path_type": "must be a path",
    "string_type": "must be text; put it in quotes",
    "tuple_type": _LIST,
}


def explain(error: ValidationError, document: Document, root: _Model) -> None:
    """Add the errors to the document's problems, unless their cause is there already."""
    found: dict[KeyPath, str] = {}
    for details in error.errors(include_url=False):
        path, message = _explained(details, document, root)
        if path and (*path[:-1], f"{path[-1]}{annotations.FILE_SUFFIX}") in document.problems:
            continue  # the value only stands in for a file that could not be read
        if not any(known[: len(path)] == path for known in document.problems):
            found.setdefault(path, message)
    for path, message in found.items():
        misspelt = f"unknown key; did you mean {path[-1]}?" if path else None
        if not any(other[:-1] == path[:-1] and found[other] == misspelt for other in found):
            document.problems[path] = message


def _explained(details: ErrorDetails, document: Document, root: _Model) -> tuple[KeyPath, str]:
    path = _key_path(details["loc"], document.values, root)
    annotation, value = annotations.descend(root, document.values, path)
    kind = details["type"]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, Misplaced):
        return (*path, *cause.path), str(cause)
    if kind in ("value_error", "assertion_error"):
        return path, str(cause)
    if kind == "extra_forbidden":
        return path, _unknown_key(path, document, root)
    if kind == "missing":
        also = f" (or {path[-1]}{annotations.FILE_SUFFIX})" * annotations.is_secret(annotation)
        return path, f"is required{also}"
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        if not isinstance(value, dict):
            return path, _MAPPING
        models = filter(annotations.is_model, annotations.choices(annotation))
        valid = [tag for model in models for tag in annotations.tags(model)]
        return (*path, "type"), _one_of(valid, value.get("type"))
    if kind == "literal_error":
        valid = [str(each) for c in annotations.choices(annotation) for each in get_args(c)]
        if valid:
            return path, _one_of(valid, value)
    if details["input"] is None:
        return path, 'cannot be null; for the text, write "null" in quotes'
    return path, _MESSAGES.get(kind) or details["msg"].replace("Input should", "must")


def _key_path(location: KeyPath, values: Any, root: _Model) -> KeyPath:
    """Drop the names of union members, which pydantic puts between the keys."""
    path: list[str | int] = []
    annotation: Any = root
    parts = iter(location)
    for key in parts:
        if key == "[key]":
            break
        path.append(key)
        annotation, values = annotations.step(annotation, values, key)
        if len([each for each in annotations.choices(annotation) if each is not NoneType]) > 1:
            next(parts, None)
    return tuple(path)


def _unknown_key(path: KeyPath, document: Document, root: _Model) -> str:
    annotation, section = annotations.descend(root, document.values, path[:-1])
    model = annotations.model_for(annotation, section)
    if model is None:
        return "unknown key"
    key, valid = str(path[-1]), annotations.keys(model)
    models = list(filter(annotations.is_model, annotations.choices(annotation)))
    if owners := [tag for m in models if key in annotations.keys(m) for tag in annotations.tags(m)]:
        return f"unknown key for this type; it belongs to type {' or '.join(owners)}"
    for name, inner in annotations.fields(model).items():
        inner_model = annotations.model_for(inner, None)
        if inner_model and key in annotations.keys(inner_model) and not _nearest(key, valid, 0.8):
            return f"unknown key; did you mean {name}.{key}? Check the indentation"
    if nearest := _nearest(key, valid):
        return f"unknown key; did you mean {nearest}?"
    return f"unknown key; the keys here are {', '.join(sorted(valid))}"


def _one_of(valid: list[str], given: Any) -> str:
    nearest = _nearest(given, valid) if isinstance(given, str) else None
    return f"must be one of {', '.join(valid)}" + (f"; did you mean {nearest}?" if nearest else "")


def _nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {each.lower(): each for each in valid}
    word = word.lower()
    # `timeout` is short for `timeout_seconds`, however few letters they share.
    matches = [each for each in by_lower if each.startswith(word + "_")]
    matches = matches or get_close_matches(word, by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None

"""What the model expects at a place in the config, read from its type annotations."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr

from gateway.config.sections.base import KeyPath

FILE_SUFFIX = "_file"


def choices(annotation: Any) -> list[Any]:
    """The members of a union, or else the one type, without their metadata."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return choices(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [choice for member in get_args(annotation) for choice in choices(member)]
    return [annotation]


def is_secret(annotation: Any) -> bool:
    return SecretStr in choices(annotation)


def is_optional(annotation: Any) -> bool:
    return NoneType in choices(annotation)


def is_model(choice: Any) -> bool:
    return get_origin(choice) is None and isinstance(choice, type) and issubclass(choice, BaseModel)


def is_mapping(choice: Any) -> bool:
    return is_model(choice) or get_origin(choice) in (dict, Mapping)


def is_list(choice: Any) -> bool:
    return get_origin(choice) in (tuple, list, set, frozenset)


def tags(model: type[BaseModel]) -> tuple[str, ...]:
    """The values of `type` that select this model in a union."""
    field = model.model_fields.get("type")
    return get_args(field.annotation) if field and get_origin(field.annotation) is Literal else ()


def model_for(annotation: Any, value: Any) -> type[BaseModel] | None:
    """The model that will validate this mapping, if that can be told."""
    models: list[type[BaseModel]] = [each for each in choices(annotation) if is_model(each)]
    if len(models) > 1 and isinstance(value, dict):
        if "type" in value:
            models = [model for model in models if value["type"] in tags(model)]
        else:
            models = [m for m in models if tags(m) and not m.model_fields["type"].is_required()]
    return models[0] if len(models) == 1 else None


def fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def keys(model: type[BaseModel]) -> list[str]:
    """Every key that the section takes, with `x_file` for each secret."""
    known = fields(model)
    return [*known, *(name + FILE_SUFFIX for name in known if is_secret(known[name]))]


def child(annotation: Any, value: Any, key: str | int) -> Any:
    """The annotation of `value[key]`; Any if the model has no such place."""
    if isinstance(key, str) and (model := model_for(annotation, value)):
        return fields(model).get(key, Any)
    for choice in choices(annotation):
        if isinstance(key, int) and is_list(choice):
            return get_args(choice)[0]
        if isinstance(key, str) and is_mapping(choice) and not is_model(choice):
            return get_args(choice)[1]
    return Any


def step(annotation: Any, value: Any, key: str | int) -> tuple[Any, Any]:
    """The annotation and the value one level down; the value is None if it is absent."""
    inner = None
    if isinstance(value, dict):
        inner = value.get(key)
    elif isinstance(value, list) and isinstance(key, int) and key < len(value):
        inner = value[key]
    return child(annotation, value, key), inner


def descend(annotation: Any, value: Any, path: KeyPath) -> tuple[Any, Any]:
    for key in path:
        annotation, value = step(annotation, value, key)
    return annotation, value

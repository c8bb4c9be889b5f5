"""The config file's JSON Schema, for editors.

The model's own schema describes the config once it is loaded. A file may also have `x_file` keys,
`${VAR}` in place of any scalar, and sections left blank.
"""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from gateway.config.annotations import FILE_SUFFIX
from gateway.config.root import TARGET_NAME, Config
from gateway.config.sections.base import Section

_Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"\$\{[A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?\}"}
_ANNOTATIONS = ("title", "description", "default")
_STRING_LIMITS = {"const", "enum", "format", "maxLength", "minLength", "pattern"}


class _WithDescriptions(GenerateJsonSchema):
    """pydantic's `use_attribute_docstrings` would add a sixth to every start of the program."""

    def model_schema(self, schema: ModelSchema) -> _Schema:
        result = super().model_schema(schema)
        for name, description in descriptions(schema["cls"]).items():
            if name in result["properties"]:
                result["properties"][name]["description"] = description
        return result


def descriptions(section: type[Section]) -> dict[str, str]:
    """Return the string below each field, by the field's key."""
    found = {}
    for each in reversed(section.__mro__):
        body = ast.parse(inspect.getsource(each)).body if issubclass(each, Section) else ()
        for pair in pairwise(node for top in body for node in ast.iter_child_nodes(top)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if field := section.model_fields.get(name):
                        found[field.alias or name] = inspect.cleandoc(text)
    return found


def json_schema() -> _Schema:
    schema = Config.model_json_schema(schema_generator=_WithDescriptions)
    for section in (schema, *schema["$defs"].values()):
        _add_secret_files(section)
    schema = _for_files(schema)
    schema["$defs"]["Variable"] = _VARIABLE
    for named in ("targets", "receivers"):
        schema["properties"][named]["propertyNames"] = {"pattern": f"^{TARGET_NAME}$"}
    for section in schema["properties"].values():
        _allow_blank(section)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "Lineage Gateway",
    }


def _is_secret(schema: _Schema) -> bool:
    return any(each.get("format") == "password" for each in schema.get("anyOf", [schema]))


def _add_secret_files(section: _Schema) -> None:
    properties = section.get("properties", {})
    for name in [name for name in properties if _is_secret(properties[name])]:
        file = name + FILE_SUFFIX
        properties[name].pop("default", None)
        properties[file] = {"type": "string", "description": f"A file that holds `{name}`."}
        rules = section.setdefault("allOf", [])
        if name in section.get("required", ()):
            section["required"].remove(name)
            rules.append({"oneOf": [{"required": [name]}, {"required": [file]}]})
        else:
            rules.append({"not": {"required": [name, file]}})


def _for_files(schema: _Schema) -> _Schema:
    schema = {key: value for key, value in schema.items() if key != "discriminator"}
    if "oneOf" in schema:
        # `type: ${VAR}` fits every member.
        schema["anyOf"] = schema.pop("oneOf")
    if "anyOf" in schema:
        schema["anyOf"] = [_for_files(each) for each in schema["anyOf"]]
    for key in schema.keys() & {"properties", "$defs"}:
        schema[key] = {name: _for_files(each) for name, each in schema[key].items()}
    for key in schema.keys() & {"items", "additionalProperties"}:
        if isinstance(schema[key], dict):
            schema[key] = _for_files(schema[key])
    if schema.get("format") in ("password", "path"):
        del schema["format"]
    if schema.get("type") in ("integer", "number", "boolean") or schema.keys() & _STRING_LIMITS:
        notes = {key: schema.pop(key) for key in _ANNOTATIONS if key in schema}
        return {**notes, "anyOf": [schema, {"$ref": "#/$defs/Variable"}]}
    if schema.get("type") == "string":
        # An editor takes `password: 1234` for a number; the loader keeps it as written.
        schema["type"] = ["string", "number"]
    return schema


def _allow_blank(section: _Schema) -> None:
    if "$ref" in section:
        section["anyOf"] = [{"$ref": section.pop("$ref")}]
    if "type" in section:
        section["type"] = [section["type"], "null"]
    elif {"type": "null"} not in section["anyOf"]:
        section["anyOf"].append({"type": "null"})

"""The JSON Schema that editors use must agree with the loader."""

import jsonschema_rs
import pytest
import yaml

from gateway.config.schema import json_schema

SCHEMA = json_schema()


def target(settings):
    return f"targets: {{a: {{type: marquez, url: 'http://m', {settings}}}}}"


def is_valid(text):
    return jsonschema_rs.is_valid(SCHEMA, yaml.safe_load(text))


def referenced(schema):
    reference = schema.get("anyOf", [schema])[0].get("$ref", "")
    return SCHEMA["$defs"].get(reference.removeprefix("#/$defs/"), {})


def test_it_is_a_schema():
    jsonschema_rs.meta.validate(SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "server: {port: '${PORT:-5080}'}",
        "redact: {enabled: '${REDACT:-true}'}",
        "ingest: {validation: '${MODE:-strict}'}",
        "buffer: {path: data}",
        "receivers: {r: {type: kafka, topic: t, bootstrap_servers: '${BROKERS:-a:1,b:1}'}}",
        "auth:\nbuffer:\ntargets:\n",
        "admin: {token_file: secret}",
        "rewrite: {metalake: m, catalog_mappings: 'a:b,c:d'}",
        "targets: {a: {type: datahub, url: 'http://d', env: '${DATAHUB_ENV:-PROD}'}}",
        target("auth: {type: bearer, token_file: secret}"),
        target("auth: {type: basic, username: u, password: 1234}"),
        target("retry: {max_seconds: '${MAX:-5}'}"),
    ],
)
def test_what_loads_is_valid(loaded, tmp_path, text):
    (tmp_path / "secret").write_text("pear")
    loaded(text)
    assert is_valid(text)


@pytest.mark.parametrize(
    "text",
    [
        "sever: {}",
        "server: {port: many}",
        "server: {port: 99999}",
        "admin: {token: a, token_file: b}",
        "buffer: {type: kafka}",
        "targets: {'a b': {type: file, path: a}}",
        "targets: {a: {type: nowhere}}",
        target("auth: {type: bearer}"),
        target("timeout: 3"),
    ],
)
def test_what_is_refused_is_invalid(refused, text):
    refused(text)
    assert not is_valid(text)


def test_every_key_has_a_description():
    sections = {"Config": SCHEMA, **SCHEMA["$defs"]}
    undescribed = [
        f"{name}.{key}"
        for name, section in sections.items()
        for key, schema in section.get("properties", {}).items()
        if "description" not in schema and "description" not in referenced(schema)
    ]
    assert undescribed == []

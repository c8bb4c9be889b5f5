"""The reference's tables of settings, commands and metrics, made from the code."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from gateway.cli.root import commands
from gateway.config import annotations
from gateway.config.schema import descriptions
from gateway.config.sections import clients, shaping
from gateway.config.sections.admin import Admin
from gateway.config.sections.base import Tls
from gateway.config.sections.buffer import DatabaseSettings, PostgresSettings, SqliteSettings
from gateway.config.sections.ingest import Auth, Ingest, Redact, Server
from gateway.config.sections.kafka import KafkaReceiver, KafkaTopic
from gateway.config.sections.rewrite import Rewrite
from gateway.config.sections.target import BaseTarget
from gateway.targets.registry import TYPES
from tests.docs.pages import anchor_of

# A key is listed once, under the first of these models that has it. Models that are not here are
# listed within the key that has them.
SECTIONS = {
    Server: "server",
    Admin: "admin",
    Auth: "auth",
    Ingest: "ingest",
    Redact: "redact",
    DatabaseSettings: "buffer",
    SqliteSettings: "buffer on SQLite",
    PostgresSettings: "buffer on PostgreSQL",
    Rewrite: "rewrite",
    BaseTarget: "Every target",
    shaping.Match: "A filter's lists",
    shaping.RenameRule: "A rename rule",
    clients.Remote: "HTTP connections",
    clients.BearerAuth: "Bearer auth",
    clients.BasicAuth: "Basic auth",
    clients.OAuth2Auth: "OAuth2 auth",
    Tls: "tls",
    KafkaTopic: "Kafka connections",
    KafkaReceiver: "Every receiver",
    **{each.config: f"type: {name}" for name, each in TYPES.items()},
}
_UNITS = {"GiB": 2**30, "MiB": 2**20}
_PREFIX = "lineage_gateway_"
_ENUMERATED = {"reason", "result", "state", "kind", "writes"}


def settings():
    return "\n".join(
        f"## {title}\n\n{_also(model)}{_table(('Key', 'Default', 'Meaning'), _keys(model))}"
        for model, title in SECTIONS.items()
    )


def _link(model):
    return f"[{SECTIONS[model]}](#{anchor_of(SECTIONS[model])})"


def _bases(model):
    return [each for each in model.__mro__[1:] if each in SECTIONS]


def _also(model):
    links = " and ".join(map(_link, _bases(model)))
    return f"The keys of {links} apply too.\n\n" if links else ""


def _keys(model, prefix=""):
    said, listed = descriptions(model), []
    for name, field in sorted(model.model_fields.items(), key=lambda each: each[0] != "type"):
        key = field.alias or name
        if name != "type" and any(
            name in base.model_fields
            and _default(base.model_fields[name]) == _default(field)
            and descriptions(base)[key] == said[key]
            for base in _bases(model)
        ):
            continue
        if name == "type" and model is BaseTarget:
            continue
        inner = list(_models_in(field.annotation))
        meaning = _text(said[key]) + _values(field.annotation, said[key], listed)
        links = [_link(e) for each in inner for e in ([each] if each in SECTIONS else _bases(each))]
        secret = " †" if annotations.is_secret(field.annotation) else ""
        see = f" See {', '.join(links)}." if links else ""
        yield f"`{prefix}{key}`{secret}", _default(field), meaning + see
        for each in inner:
            if each not in SECTIONS:
                origin = get_origin(annotations.choices(field.annotation)[0])
                step = {tuple: "[]", dict: ".NAME"}.get(origin, "")
                yield from _keys(each, f"{prefix}{key}{step}.")


def _models_in(annotation):
    for each in annotations.choices(annotation):
        if annotations.is_model(each):
            yield each
        elif get_origin(each) in (tuple, dict):
            yield from (model for argument in get_args(each) for model in _models_in(argument))


def _values(annotation, said, listed):
    """Leave out values that the description names, and a list that the table already has."""
    literals = [each for each in annotations.choices(annotation) if get_origin(each) is Literal]
    values = [f"`{value}`" for each in literals for value in get_args(each)]
    if len(values) < 2 or values in listed or all(each in said for each in values):
        return ""
    listed.append(values)
    return f" It is {', '.join(values[:-1])} or {values[-1]}."


def _default(field):
    if get_origin(field.annotation) is Literal and len(values := get_args(field.annotation)) == 1:
        return f"`{values[0]}`"
    if field.is_required():
        return "required"
    match value := field.get_default(call_default_factory=True):
        case bool():
            return f"`{str(value).lower()}`"
        case int() | float():
            sizes = (
                f"{value // n} {unit}" for unit, n in _UNITS.items() if value and not value % n
            )
            return next(sizes, f"{value:,}" if value >= 10_000 else f"{value:g}")
        case str() | Path() if value:
            return f"`{value}`"
        case tuple() | frozenset() if value:
            return f"`[{', '.join(sorted(value))}]`"
    assert not value or isinstance(value, BaseModel), value
    return ""


def leaf_commands(group=commands, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from leaf_commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def command_options():
    """An option that says the same as an earlier command's is only named."""
    explained, parts = set(), []
    for name, command in leaf_commands():
        context, rows, repeated = click.Context(command), [], []
        for option in (each for each in command.params if isinstance(each, click.Option)):
            flags, meaning = _described(option)
            if (flags, meaning) in explained:
                repeated.append(f"`{option.opts[0]}`")
            else:
                explained.add((flags, meaning))
                rows.append((f"`{flags}`", _text(meaning)))
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        also = f" These are as above: {', '.join(repeated)}." if repeated else ""
        parts.append(f"### {usage}\n\n{_text(command.get_short_help_str(200))}{also}\n")
        parts += [_table(("Option", "Meaning"), rows)] if rows else []
    return "\n".join(parts)


def _described(option):
    """Not click's own wording, which changes with its version."""
    value = option.metavar or "|".join(getattr(option.type, "choices", ())) or "FILE"
    if option.metavar is None and option.opts[0].endswith("url"):
        value = "URL"
    default = option.default if option.show_default is True else option.show_default
    notes = (
        option.help,
        option.required and "It is required.",
        default and f"The default is {default}.",
        option.envvar and f"`{option.envvar}` sets it too.",
    )
    flags = ", ".join(sorted(option.opts, key=len)) + ("" if option.is_flag else f" {value}")
    return flags, " ".join(filter(None, notes))


def metrics(scraped):
    rows = []
    for family in sorted(text_string_to_metric_families(scraped), key=lambda each: each.name):
        if family.name.endswith("_created") or family.name.startswith(f"{_PREFIX}process_"):
            continue
        assert family.samples, f"the labels of {family.name} are not known"
        labels = [each for each in family.samples[0].labels if each != "le"]
        name = family.name.removeprefix(_PREFIX) + ("_total" if family.type == "counter" else "")
        meaning = _text(family.documentation)
        for label in _ENUMERATED.intersection(labels):
            values = sorted({each.labels[label] for each in family.samples})
            meaning += f" `{label}` is one of {', '.join(f'`{each}`' for each in values)}."
        rows.append((f"`{name}{{{','.join(labels)}}}`".replace("{}", ""), family.type, meaning))
    return _table(("Name", "Type", "Meaning"), rows)


def _text(text):
    """Outside code, Markdown would take these for marks."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<\\])", r"\\\1", each) for each in parts[::2]]
    return "`".join(parts)


def _table(header, rows):
    cells = ([each.replace("|", r"\|") for each in row] for row in (header, *rows))
    lines = [f"| {' | '.join(each)} |" for each in cells]
    lines.insert(1, "|---" * len(header) + "|")
    return "".join(f"{line.replace('|  |', '| |')}\n" for line in lines)

"""`check`."""

import asyncio
import json
from pathlib import Path
from typing import Any

import click
from msgspec import Struct, structs

from gateway.admin.status import without_secrets
from gateway.cli import output
from gateway.cli.errors import BadConfig
from gateway.cli.options import asynchronous, config_option, json_option
from gateway.cli.output import show_index
from gateway.cli.settings import load_config, pipelines_of
from gateway.cli.text import counted, size
from gateway.clients.failures import NoAnswer
from gateway.config.document import ConfigError
from gateway.config.root import Config
from gateway.config.sections.buffer import PostgresSettings
from gateway.config.sections.kafka import KafkaReceiver
from gateway.discovery.manager import plan_rewrites
from gateway.discovery.summary import IndexSummary
from gateway.ingest.kafka.status import order_warning
from gateway.locations.memory import Memory
from gateway.service.certificates import check_certificates
from gateway.targets.base import Finding
from gateway.targets.registry import probe
from gateway.transform.pipeline import Pipeline

# Each has a line of its own in the summary.
_SHOWN_APART = {"type", "url", "endpoint", "path", "auth", "identifiers", "rewrite"}


class _TargetSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: str
    url: str
    auth: str | None
    identifiers: str
    metalake: str | None
    names: str
    """Which names it gets, in words."""
    settings: dict[str, Any]
    """The other keys that are set, with secrets masked."""
    probe: Finding | None = None


class _ReceiverSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: str
    url: str
    auth: str | None
    group: str
    start: str
    job_namespaces: tuple[str, ...]
    probe: Finding | None = None
    partitions: int = 0
    """As the probe found them."""


@click.command()
@click.option(
    "--probe",
    "probing",
    is_flag=True,
    help="Also reach targets, receivers, discovery and PostgreSQL.",
)
@json_option
@config_option
@asynchronous
async def check(probing: bool, as_json: bool, config_path: Path | None) -> None:
    """Validate the config and sum up each target and receiver.

    A probe tells a failure of DNS, connection, TLS, credentials or path apart, and writes no
    lineage. The exit code is 2 for a bad config and 1 for a failed probe.

    \b
    Examples:
      lineage-gateway check --config gateway.yaml
      lineage-gateway check --config gateway.yaml --probe
    """
    loaded = load_config(config_path)
    config = loaded.config
    try:
        check_certificates(config)
    except ConfigError as error:
        raise BadConfig(f"{config_path or 'The built-in config'}: {error}") from error
    warnings = list(loaded.warnings)
    # Nothing stored is read, since the config may be meant for another machine.
    rewrites = plan_rewrites(config, None)
    pipelines = pipelines_of(config, config.targets, Memory(), rewrites)
    targets = {
        name: _summarize_target(config, name, pipeline) for name, pipeline in pipelines.items()
    }
    indexes: list[IndexSummary] = []
    database = None
    if probing:
        with output.progress("Probing"):
            findings = await asyncio.gather(
                *(probe(config.targets[name], pipelines[name].adapter) for name in targets)
            )
            indexes = [await each.probe() for each in rewrites.discoveries]
            if config.buffer.type == "postgres":
                database = await _probe_database(config.buffer)
        for name, finding in zip(pipelines, findings, strict=True):
            targets[name] = structs.replace(targets[name], probe=finding)
    summaries = (_summarize_receiver(*each, probing) for each in config.receivers.items())
    receivers = dict(zip(config.receivers, await asyncio.gather(*summaries), strict=True))
    for name, receiver in receivers.items():
        if warning := order_warning(receiver.partitions):
            warnings.append(f"receivers.{name}: {warning}")
    probes = [each.probe for each in targets.values()] + [each.probe for each in receivers.values()]
    ok = all(each is None or each.ok for each in [*probes, database])
    ok = ok and not any(index.problems for index in indexes)
    if as_json:
        report = {"ok": ok, "warnings": warnings, "targets": targets}
        optional = {
            "discovery": indexes,
            "receivers": receivers,
            "buffer": database and {"probe": database},
        }
        report |= {key: value for key, value in optional.items() if value}
        output.json_line(output.fields_of(report))
    else:
        _show_gateway(config, database)
        for name, receiver in receivers.items():
            _show_receiver(name, receiver)
        for name, target in targets.items():
            _show_target(name, target)
        for index in indexes:
            show_index(index)
        for warning in warnings:
            output.say(("Warning:", "bold yellow"), warning)
        verdict = "is valid" if ok else "is valid, but a probe failed"
        output.say(f"{config_path or 'The built-in config'} {verdict}.")
    if not ok:
        raise click.exceptions.Exit(1)


def _summarize_target(config: Config, name: str, pipeline: Pipeline) -> _TargetSummary:
    target, rewrite = config.targets[name], config.rewrite_for(name)
    return _TargetSummary(
        type=target.type,
        url=without_secrets(pipeline.adapter.url),
        auth=target.auth_type(),
        identifiers="gravitino" if rewrite else "original",
        metalake=rewrite.metalake if rewrite else None,
        names=target.names_in_words(rewrite),
        settings=target.model_dump(mode="json", exclude_unset=True, exclude=_SHOWN_APART),
    )


async def _summarize_receiver(
    name: str, receiver: KafkaReceiver, probing: bool
) -> _ReceiverSummary:
    finding, partitions = await _probe_receiver(name, receiver) if probing else (None, 0)
    return _ReceiverSummary(
        type=receiver.type,
        url=receiver.url,
        auth=receiver.sasl.mechanism if receiver.sasl else None,
        group=receiver.group_for(name),
        start=receiver.start,
        job_namespaces=receiver.job_namespaces,
        probe=finding,
        partitions=partitions,
    )


async def _probe_receiver(name: str, receiver: KafkaReceiver) -> tuple[Finding, int]:
    from gateway.ingest.kafka.reader import probe as count_partitions

    try:
        partitions = await count_partitions(name, receiver)
    except NoAnswer as failure:
        return Finding.failed(failure.stage, failure.detail), 0
    found = f"the topic may be read in this group; partitions: {partitions}"
    return Finding.passed(found), partitions


async def _probe_database(settings: PostgresSettings) -> Finding:
    from gateway.buffer.postgres.connection import probe as try_a_start  # psycopg is an extra

    stage, detail = await asyncio.to_thread(try_a_start, settings)
    return Finding(stage == "ok", stage, detail)


def _show_gateway(config: Config, database: Finding | None) -> None:
    server, admin, auth, buffer = config.server, config.admin, config.auth, config.buffer
    senders = [counted(len(auth.api_keys), "API key")] if auth.api_keys else []
    senders += ["JWTs"] if auth.jwt else []
    senders += ["anonymous senders"] if auth.allow_anonymous or not senders else []
    if buffer.type == "sqlite":
        storage = f"sqlite in {buffer.path}, up to {size(buffer.max_bytes)}"
    else:
        storage = f"postgres in {buffer.place}, up to {size(buffer.max_bytes)}"
    scheme = "https" if server.tls else "http"
    guard = "with a token" if admin.token else "console and commands on loopback only"
    output.say(("Ingest", "bold"), f"{scheme} on {server.host}:{server.port}; {', '.join(senders)}")
    output.say(("Admin ", "bold"), f"http on {admin.host}:{admin.port}; {guard}")
    output.say(("Buffer", "bold"), storage)
    if database:
        _show_facts({}, database)
    else:
        output.say()


def _show_target(name: str, target: _TargetSummary) -> None:
    output.say((name, "bold"), f"({target.type})", target.url)
    facts: dict[str, output.Cell] = {"identifiers": target.identifiers, "names": target.names}
    if target.auth:
        facts["auth"] = target.auth
    for key, value in target.settings.items():
        facts[key] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    _show_facts(facts, target.probe)


def _show_receiver(name: str, receiver: _ReceiverSummary) -> None:
    output.say((name, "bold"), f"({receiver.type} receiver)", receiver.url)
    facts: dict[str, output.Cell] = {
        "group": receiver.group,
        "start": receiver.start,
        "job_namespaces": ", ".join(receiver.job_namespaces),
    }
    if receiver.auth:
        facts["auth"] = receiver.auth
    _show_facts(facts, receiver.probe)


def _show_facts(facts: dict[str, output.Cell], finding: Finding | None) -> None:
    if finding:
        verdict = "ok" if finding.ok else f"failed ({finding.stage})"
        facts["probe"] = (f"{verdict}: {finding.detail}", "green" if finding.ok else "red")
    output.table(("", ""), [((f"  {key}", "dim"), fact) for key, fact in facts.items()])
    output.say()

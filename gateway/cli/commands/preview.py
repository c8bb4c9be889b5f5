"""`preview`."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from gateway.admin.rendering import Rendering, render
from gateway.cli import options, output
from gateway.cli.documents import InputEvent, Unreadable, read_documents
from gateway.cli.output import warn_of_guesses
from gateway.cli.settings import load_config, pipelines_of, stored_rewrites
from gateway.cli.text import tally
from gateway.config.root import Config
from gateway.config.sections.ingest import ANONYMOUS
from gateway.discovery.manager import Rewrites, plan_rewrites
from gateway.events.relations import run_key
from gateway.ingest.records import CleanEvent, EventCleaner, Principal
from gateway.ingest.refusal import Refusal
from gateway.locations.learner import Learner
from gateway.locations.recorder import Recorder
from gateway.service.stored_names import stored_memory
from gateway.transform.rewrite.learned import EVERYONE, Scope, scope_of
from gateway.transform.sent import SentNaming
from gateway.transform.shape.state import EveryState


@click.command()
@options.files_argument
@click.option(
    "--target", "-t", "targets", multiple=True, metavar="NAME", help="Only this target; repeatable."
)
@click.option(
    "--explain", is_flag=True, help="Show each dataset's old name, new name and the rule instead."
)
@click.option(
    "--key-name",
    metavar="NAME",
    help="The key that filters take the events to be sent with.  [default: the config's first]",
)
@click.option(
    "--fail-on",
    type=click.Choice(["unresolved"]),
    help="Exit with 1 if an event that a target gets has a dataset with no Gravitino name.",
)
@options.json_option
@options.config_option
def preview(
    files: tuple[str, ...],
    targets: tuple[str, ...],
    explain: bool,
    key_name: str | None,
    fail_on: str | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Show what each target would get, without sending anything.

    Events are repaired, redacted, filtered, rewritten and shaped as in the gateway, which need not
    be running. If discovery has stored no index, this asks Gravitino. Earlier events in the input
    count for later ones. A file holds JSON, a JSON array or JSON Lines; `-` or no file is stdin.

    \b
    Examples:
      lineage-gateway preview event.json --config gateway.yaml --explain
      lineage-gateway preview events.jsonl --target hub --json | jq .body
    """
    loaded = load_config(config_path)
    config = loaded.config
    for warning in loaded.warnings:
        output.note(f"Warning: {warning}")
    first_key = next((key.name for key in config.auth.api_keys), ANONYMOUS)
    rewrites, are_guesses = _discover(config, targets)
    previewer = _Previewer(config, rewrites, targets, key_name or first_key)
    if fail_on and not any(each.sent.wants_resolved for each in previewer.pipelines.values()):
        raise click.UsageError("--fail-on unresolved cannot fail: no such target has a rewrite")
    show = _as_json if as_json else _as_text
    seen = failed = False
    unresolved: set[tuple[str, str]] = set()
    for document in read_documents(files):
        seen = True
        cleaned = document if isinstance(document, Unreadable) else previewer.clean(document)
        if isinstance(cleaned, Unreadable):
            failed = True
            output.note(f"{cleaned.place}: {cleaned.problem}")
        else:
            renderings = previewer.deliver(cleaned)
            show(document.place, cleaned, renderings, explain)
            if fail_on:
                _report_unresolved(document.place, renderings, unresolved)
    if not seen:
        output.note("The input holds no events.")
    if failed or unresolved or (fail_on and are_guesses):
        raise click.exceptions.Exit(1)


def _discover(config: Config, targets: Sequence[str]) -> tuple[Rewrites, bool]:
    """Read what a gateway would wait for. Also tell whether names remain guesses."""
    chosen = {name: each for name, each in config.targets.items() if not targets or name in targets}
    config = config.model_copy(update={"targets": chosen})
    rewrites, are_guesses = stored_rewrites(config), False
    for discovery in rewrites.discoveries:
        if discovery.holding:
            with output.progress("Reading Gravitino"):
                asyncio.run(discovery.read_without_tables())
        if not discovery.holding or discovery.index.problems:
            warn_of_guesses([discovery.summary()])
            are_guesses |= discovery.holding and discovery.settings.hold_seconds is None
        elif discovery.settings.table_locations:
            output.note(
                "Warning: preview loads no table, since that imports it into Gravitino. Until a "
                "gateway has stored its index, table_locations names no path here."
            )
    return plan_rewrites(config, None, Rewrites(rewrites.discoveries)), are_guesses


class _Previewer:
    """Ingest and delivery without the buffer or the network."""

    def __init__(
        self, config: Config, rewrites: Rewrites, targets: Sequence[str], key_name: str
    ) -> None:
        self._cleaner = EventCleaner(config.ingest, config.redact, config.server.max_event_datasets)
        self._max_bytes = config.server.max_body_bytes
        memory = stored_memory(config)
        self._recorder = Recorder(Learner(memory))
        self.pipelines = pipelines_of(config, targets, memory, rewrites)
        self._key_name = key_name
        senders = [Principal(key.name, key.job_namespaces) for key in config.auth.api_keys]
        senders += [Principal(name, each.job_namespaces) for name, each in config.receivers.items()]
        self._senders = sorted(senders, key=lambda each: each.key_name != key_name)
        self._position = 0
        self._states = {name: EveryState() for name in self.pipelines}

    def clean(self, document: InputEvent) -> CleanEvent | Unreadable:
        if len(document.body) > self._max_bytes:
            limit = f"server.max_body_bytes ({self._max_bytes})"
            return Unreadable(document.place, f"refused with 413: the event is over {limit}")
        try:
            return self._cleaner.clean(document.body)
        except Refusal as refusal:
            return Unreadable(document.place, f"refused with {refusal.status}: {refusal.detail}")

    def deliver(self, event: CleanEvent) -> dict[str, Rendering]:
        self._position += 1
        # Never saved: what the input teaches lasts as long as the command.
        scope = self._scope_of(event)
        self._recorder.learn(event.footprint, event.summary, self._key_name, scope, time.time())
        return {name: self._render(name, event, time.time()) for name in self.pipelines}

    def _scope_of(self, event: CleanEvent) -> Scope:
        """That of the chosen key, or else of the first that may send the event."""
        allowed = (each for each in self._senders if each.may_report(event.job_namespace))
        return next((scope_of(each.job_namespaces) for each in allowed), EVERYONE)

    def _render(self, target: str, event: CleanEvent, accepted_at: float) -> Rendering:
        summary, states = event.summary, self._states[target]
        run = run_key(summary.run_id, summary.namespace, summary.job) or ""
        given = self.pipelines[target], event.body, self._key_name, self._position, states.get(run)
        rendering, prepared = render(*given, accepted_at=accepted_at, other_states=states)
        if prepared:
            states.update(prepared.other_states)
            if prepared.run_state:
                states[run] = prepared.run_state
        return rendering


def _report_unresolved(
    place: str, renderings: Mapping[str, Rendering], reported: set[tuple[str, str]]
) -> None:
    for target, rendering in renderings.items():
        for naming in () if rendering.skipped else rendering.names:
            if naming.hint and (old := (naming.old_namespace, naming.old_name)) not in reported:
                reported.add(old)
                output.note(f"{place}: {'  '.join(old)} is unresolved at {target}: {naming.hint}")


def _as_json(
    place: str, event: CleanEvent, renderings: Mapping[str, Rendering], explain: bool
) -> None:
    for name, rendering in renderings.items():
        names: dict[str, Any] = {"names": msgspec.to_builtins(rendering.names)} if explain else {}
        if reason := rendering.skipped or rendering.dead:
            why = {"detail": rendering.detail, "dead_letter": rendering.dead is not None}
            output.json_line({"target": name, "skipped": reason, **why, **names})
        for body in rendering.bodies:
            sent = {"url": rendering.url, "body": output.raw_json(body), "edits": rendering.edits}
            output.json_line({"target": name, **sent, **names})


def _as_text(
    place: str, event: CleanEvent, renderings: Mapping[str, Rendering], explain: bool
) -> None:
    summary = event.summary
    kind = summary.event_type or f"{summary.kind} event"
    output.say((f"{kind} {summary.job}", "bold underline"), (f"({place})", "dim"))
    if event.repairs:
        output.say(("Repaired:", "yellow"), tally(event.repairs))
    if event.redactions:
        output.say(("Redacted:", "yellow"), tally(event.redactions))
    for name, rendering in renderings.items():
        output.say()
        _show_outcome(name, rendering)
        if explain:
            _show_names(rendering.names)
        else:
            for body in rendering.bodies:
                output.pretty_json(body)
    output.say()


def _show_outcome(name: str, rendering: Rendering) -> None:
    target = (f"{name}:", "bold")
    if rendering.dead:
        output.say(target, (f"dead letter, {rendering.dead}:", "red"), rendering.detail)
    elif rendering.skipped:
        output.say(target, (f"skipped, {rendering.skipped}:", "cyan"), rendering.detail)
    else:
        output.say(target, rendering.url)
    if rendering.edits:
        output.say(("Edited:", "yellow"), tally(rendering.edits))


def _show_names(names: list[SentNaming]) -> None:
    if not names:
        output.say(("No datasets.", "dim"))
    for naming in names:
        output.say((f"  {naming.side:7}", "dim"), f"{naming.old_namespace}  {naming.old_name}")
        new_name = (naming.urn or f"{naming.namespace}  {naming.name}", "green")
        output.say(("       ->", "dim"), ("(left out)", "cyan") if naming.excluded else new_name)
        if naming.urn and naming.urn != naming.name:
            output.say(("  sent as", "dim"), f"{naming.namespace}  {naming.name}")
        output.say(("     rule", "dim"), naming.rule)
        if naming.hint:
            output.say(("      fix", "dim"), (naming.hint, "yellow"))

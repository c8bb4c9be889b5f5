"""`migrate`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import click
import structlog

from gateway.buffer.admin import NO_TARGET
from gateway.buffer.engine.database import Caller
from gateway.buffer.protocol import CannotOpen, Unavailable
from gateway.cli import output
from gateway.cli.errors import BadConfig, Failure
from gateway.cli.options import asynchronous, config_option
from gateway.cli.settings import load_config, pipelines_of
from gateway.cli.text import counted, one_line, size
from gateway.config.document import ConfigError
from gateway.config.root import Config
from gateway.events.relations import JobOrder
from gateway.migrate import writing
from gateway.migrate.destination import open_destination, progress_in, store_names
from gateway.migrate.kafka_source import open_kafka_source
from gateway.migrate.migration import Migration
from gateway.migrate.old_config import load_old_buffer
from gateway.migrate.overtakers import queue_overtakers
from gateway.migrate.source import CannotMigrate, MigrationSource
from gateway.migrate.sqlite_source import open_sqlite_source

_SECONDS_BETWEEN_NOTES = 10


@click.command()
@click.option(
    "--from",
    "old_configs",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="OLD.yaml",
    help="The config that an old SQLite or Kafka buffer ran with.",
)
@click.option(
    "--from-buffer",
    "directories",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The directory of an old SQLite buffer. Give it once for each.",
)
@config_option
@asynchronous
async def migrate(
    old_configs: tuple[Path, ...], directories: tuple[Path, ...], config_path: Path | None
) -> None:
    """Move stopped SQLite or Kafka buffers into the buffer of --config.

    Pending events, history, dead letters, pauses, the state of runs and learned names all move.
    Give every source in one run: they are merged by time of acceptance, and none is changed. If
    the command is cut short, run it again and it goes on from there.

    \b
    Examples:
      lineage-gateway migrate --from old.yaml --config new.yaml
      lineage-gateway migrate --from-buffer /mnt/0 --from-buffer /mnt/1 \\
        --config new.yaml
    """
    if not old_configs and not directories:
        raise click.UsageError("name the old buffer with --from OLD.yaml or --from-buffer DIR")
    if config_path is None:
        raise click.UsageError("name the new buffer's config with --config NEW.yaml")
    config = load_config(config_path).config
    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    try:
        async with AsyncExitStack() as resources:
            sources = await _open_sources(resources, old_configs, directories, config)
            migration = Migration(sources)
            if not migration.is_done_by(await progress_in(config.buffer)):
                db = await resources.enter_async_context(open_destination(config.buffer))
                # Another run may have finished while this one waited for its turn.
                if not migration.is_done_by(await db.call(writing.stored_progress)):
                    return await _carry_out(migration, sources, db, config)
    except ConfigError as error:
        raise BadConfig(str(error)) from error
    except (CannotMigrate, CannotOpen) as error:
        raise Failure(one_line(str(error))) from error
    except Unavailable as error:
        raise Failure(one_line(f"{error}; run the command again to go on from here")) from error
    output.say("These sources have been migrated already. Nothing was changed.")
    return None


async def _open_sources(
    resources: AsyncExitStack,
    old_configs: Sequence[Path],
    directories: Sequence[Path],
    new: Config,
) -> list[MigrationSource]:
    old = [load_old_buffer(path) for path in old_configs]
    directories = [*(each.path for each, _ in old if each.type == "sqlite"), *directories]
    for index, directory in enumerate(directories):
        if any(_is_same(directory, other) for other in directories[:index]):
            raise click.UsageError(f"the buffer in {directory} is given twice")
        if new.buffer.type == "sqlite" and _is_same(directory, new.buffer.path):
            raise click.UsageError(
                f"{directory} is both an old buffer and the new one; give the new config another "
                "buffer.path. A gateway opens its own SQLite buffer of any release as it is"
            )
    sources: list[MigrationSource] = [
        resources.enter_context(open_sqlite_source(d)) for d in directories
    ]
    for settings, targets in old:
        if settings.type == "kafka":
            sources.append(
                await resources.enter_async_context(open_kafka_source(settings, targets))
            )
    return sources


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


async def _carry_out(
    migration: Migration, sources: Sequence[MigrationSource], db: Caller, config: Config
) -> None:
    for source in sources:
        output.note(f"Reading {source.name}, with {counted(source.size, 'event')}.")
    await migration.begin(db, output.note)
    with _progress(migration.size) as advance:
        await migration.copy_events(db, advance)
    await migration.copy_references(db)
    await store_names(config.buffer, db, sources)
    repeated = {}
    if migration.reorders:
        pipelines = pipelines_of(config, ())
        for name in migration.targets:
            ordering = pipelines[name].order if name in pipelines else JobOrder()
            repeated[name] = await queue_overtakers(db, name, ordering)
    await migration.finish(db, list(config.targets))
    output.say(f"Migrated {counted(migration.progress.events, 'event')}.")
    await _report(db, config, repeated)
    for warning in (warning for source in sources for warning in source.warnings):
        output.say(warning)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A log, as a Kubernetes job's, gets a line now and then in place of the bar."""
    noted_at = time.monotonic()

    def note(done: int) -> None:
        nonlocal noted_at
        if time.monotonic() - noted_at > _SECONDS_BETWEEN_NOTES:
            output.note(f"Copied {done:,} of {counted(total, 'event')}.")
            noted_at = time.monotonic()

    with output.progress("Migrating", total) as advance:
        yield advance if sys.stderr.isatty() else note


async def _report(db: Caller, config: Config, repeated: dict[str, int]) -> None:
    backlogs = await db.call(writing.backlogs)
    shown = [each for each in backlogs if each.name in config.targets or each.pending or each.dead]
    rows = [(each.name, f"{each.pending:,}", f"{each.dead:,}") for each in shown]
    headers = "Target", "Pending", "Dead letters"
    output.table(headers, rows, right=headers[1:])
    for name, paused, *_ in shown:
        if name not in config.targets and name != NO_TARGET:
            output.say(
                f"{name}: not in the config, so it is kept as a removed target. Add it to have "
                f"its backlog sent, or free that with `forget-target {name}`"
            )
        elif paused:
            output.say(f"{name}: paused; `resume {name}` sends its backlog")
        if repeated.get(name):
            output.say(
                f"{name}: {counted(repeated[name], 'event')} had overtaken related pending ones, "
                "and will be sent again after those"
            )
    if (held := await db.call(writing.held_bytes)) > config.buffer.max_bytes:
        output.say(
            f"The undelivered events take {size(held)}, which is over buffer.max_bytes. Raise "
            "that, or new events are refused until enough has been delivered."
        )

"""Opens the new buffer for a migration, and stores there what the sources knew of names."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial, reduce

import msgspec

from gateway.buffer.engine.database import Caller, Database, DatabaseThread
from gateway.buffer.protocol import CannotOpen
from gateway.buffer.sqlite import file
from gateway.config.sections.buffer import PostgresSettings, SqliteSettings
from gateway.discovery.index_file import IndexDirectory, IndexStore
from gateway.locations.file import LearnedFile, temporary_file
from gateway.locations.rows import facts_in, merged, row_of, seeding_mark
from gateway.migrate import writing
from gateway.migrate.source import CannotMigrate, MigrationSource

NewBuffer = SqliteSettings | PostgresSettings

OTHER_WAY = (
    "To add a source's events to it, print them with `lineage-gateway export` and pass them to "
    "`lineage-gateway import`"
)


async def progress_in(buffer: NewBuffer) -> tuple[str, writing.MigrationProgress] | None:
    """This also works while gateways run on the buffer. Raises if it has events of its own."""
    if buffer.type == "sqlite" and not (buffer.path / file.FILE_NAME).exists():
        return None
    thread = DatabaseThread("migration", partial(_connect, buffer, is_locked=False))
    try:
        stored = await thread.call(writing.stored_progress)
        if stored is None and await thread.call(lambda db: db.events_ever_stored() > 0):
            raise _has_events()
        return stored
    except CannotOpen:
        return None  # opening it for writing either makes the tables, or says what is wrong
    finally:
        await thread.close()


@asynccontextmanager
async def open_destination(buffer: NewBuffer) -> AsyncIterator[Caller]:
    """No gateway delivers from the buffer from here on, until a migration is marked as done."""
    async with AsyncExitStack() as resources:
        if buffer.type == "sqlite":
            resources.enter_context(file.lock(buffer.path))
        db = DatabaseThread("migration", partial(_connect, buffer, is_locked=True))
        resources.push_async_callback(db.close)
        is_reserved = await db.call(writing.reserve)
        if is_reserved and buffer.type == "postgres":
            from gateway.buffer.postgres.buffer import migration_writer  # psycopg is an extra

            db = await resources.enter_async_context(migration_writer(buffer))
            is_reserved = await db.call(writing.reserve)
        if not is_reserved:
            raise _has_events()
        yield db


async def store_names(buffer: NewBuffer, db: Caller, sources: Sequence[MigrationSource]) -> None:
    indexes: IndexStore
    if buffer.type == "sqlite":
        indexes = IndexDirectory(buffer.path)
        with closing(LearnedFile(buffer.path)) as learned:
            _gather_learned(learned, sources)
    else:
        from gateway.buffer.postgres.names import StoredNames, write_learned

        indexes = StoredNames(lambda: buffer)
        with closing(temporary_file()) as learned:
            _gather_learned(learned, sources)
            for page in learned.pages():
                await db.call(write_learned, {row[:2]: row[2] for row in page})
    found = [each for source in sources for each in source.indexes.items()]
    for name, content in sorted(found, key=lambda each: _read_at(each[1])):
        indexes.write(name, content)


def _gather_learned(learned: LearnedFile, sources: Sequence[MigrationSource]) -> None:
    for page in (each for source in sources for each in source.learned()):
        rows = []
        for subject, scope, body in page:
            bodies = filter(None, (learned.bodies(subject).get(scope), body))
            if found := [*facts_in(bodies)]:
                rows.append(row_of(reduce(merged, found)))
        learned.save(rows)
    # A source may be from a release that kept no owners, so its events have yet to be read.
    learned.save([row_of(seeding_mark(is_done=False))])


def _connect(buffer: NewBuffer, *, is_locked: bool) -> Database:
    if buffer.type == "sqlite":
        return (file.connect_writer if is_locked else file.connect_reader)(buffer.path)
    from gateway.buffer.postgres.database import PostgresDatabase

    return PostgresDatabase(lambda: buffer, writes=True)


def _read_at(index: bytes) -> float:
    """Of two indexes with one name, the one that was read last is kept."""
    try:
        return float(msgspec.json.decode(index)["index"]["read_at"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return 0


def _has_events() -> CannotMigrate:
    return CannotMigrate(
        "the new buffer has events of its own, and older ones can no longer go ahead of them. "
        + OTHER_WAY
    )

"""Reaching the server, making or checking our tables there, and saying why that failed."""

import re
import zlib
from importlib.resources import files
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from gateway.buffer.protocol import Full, Unavailable
from gateway.config.sections.buffer import PostgresSettings

FORMAT = 1
_OLDEST_SERVER = 14

# The URL may set each otherwise. A server that has vanished is noticed within about ten seconds.
_DEFAULTS = {
    "application_name": "lineage-gateway",
    "connect_timeout": 3,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# libpq gives a failed connection no error code, so only its words tell these from an outage.
_REFUSALS = re.compile(
    "authentication failed|no password supplied|pg_hba.conf|does not exist|no such database"
    "|permission denied|not permitted to log in|certificate|does not support SSL|invalid .*value"
)
_TABLES_DENIED = """SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = ANY (%s) AND NOT (
        SELECT bool_and(has_table_privilege(pg_class.oid, each)) FROM unnest(%s::text[]) AS each)"""


class Misconfigured(Unavailable):
    """Waiting will not help: a person must change the config or the database."""


def connect(settings: PostgresSettings, *, writes: bool) -> psycopg.Connection[Any]:
    """Raises `psycopg.Error` and `Misconfigured`."""
    options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(settings.url.get_secret_value())
    if settings.password:
        options["password"] = settings.password.get_secret_value()
    if writes:
        options.setdefault("target_session_attrs", "read-write")
    options["client_encoding"] = "UTF8"
    # A prepared statement would keep a plan that was made while its table was empty.
    connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    try:
        _check_server(connection, settings)
        with connection.transaction():
            _check_tables(connection, settings, writes=writes)
    except BaseException:
        connection.close()
        raise
    return connection


def explain(error: psycopg.Error, settings: PostgresSettings) -> Unavailable:
    """The server's details are left out, since they may quote a row."""
    cause = error.diag.message_primary or " ".join(str(error).split("\n")[0].split())
    message = f"PostgreSQL, {settings.place}: {cause}"
    if isinstance(error, errors.InsufficientPrivilege):
        return Misconfigured(
            f"{message}. The gateway's user must own the schema, or be allowed to create it"
        )
    if isinstance(error, errors.DuplicateTable | errors.DuplicateFunction):
        return Misconfigured(f"{message}. Set buffer.schema to one that nothing else uses")
    if error.sqlstate is None and _REFUSALS.search(str(error)):
        return Misconfigured(message)
    return Full(message) if isinstance(error, errors.DiskFull) else Unavailable(message)


def _check_server(connection: psycopg.Connection[Any], settings: PostgresSettings) -> None:
    version = connection.info.server_version // 10_000
    if version < _OLDEST_SERVER:
        raise Misconfigured(
            f"PostgreSQL, {settings.place}: it is version {version}, and the gateway needs "
            f"{_OLDEST_SERVER} or later"
        )
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise Misconfigured(
            f"PostgreSQL, {settings.place}: the database's encoding is {encoding}, which cannot "
            "hold every name. Create one with ENCODING 'UTF8'"
        )


def _check_tables(
    connection: psycopg.Connection[Any], settings: PostgresSettings, *, writes: bool
) -> None:
    name, script = settings.schema_name, files(__package__).joinpath("schema.sql").read_text()
    schema = sql.Identifier(name).as_string()

    def value(query: str, *values: Any) -> Any:
        return connection.execute(query, values or None).fetchall()[0][0]

    def is_made() -> bool:
        query = "SELECT count(*) FROM pg_tables WHERE schemaname = %s AND tablename = %s"
        return bool(value(query, name, "buffer_format"))

    connection.execute(f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL search_path = {schema}""")
    if not is_made():
        if not writes:
            raise Misconfigured(f"there is no buffer in {settings.place}")
        # Replicas that start together take turns.
        value("SELECT pg_advisory_xact_lock(%s::bigint)", zlib.crc32(f"gateway {name}".encode()))
        if not value("SELECT count(*) FROM pg_namespace WHERE nspname = %s", name):
            connection.execute(f"CREATE SCHEMA {schema}")
        if not is_made():
            connection.execute(script.replace("buffer_format (", f"{schema}.buffer_format ("))
    if (version := value(f"SELECT version FROM {schema}.buffer_format")) > FORMAT:
        raise Misconfigured(
            f"{settings.place} has format {version}, written by a newer gateway; this one reads "
            f"up to format {FORMAT}. Upgrade the gateway"
        )
    tables = re.findall(r"CREATE (?:UNLOGGED TABLE|TABLE) (\w+)", script)
    needed = ["SELECT", "INSERT", "UPDATE", "DELETE"] if writes else ["SELECT"]
    for (table,) in connection.execute(_TABLES_DENIED, (name, tables, needed)):
        raise errors.InsufficientPrivilege(f"{', '.join(needed)} is not granted on {table}")

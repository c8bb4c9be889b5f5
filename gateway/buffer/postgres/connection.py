"""Reaching the server, making or checking our tables there, and saying why that failed."""

import re
import zlib
from collections.abc import Generator
from contextlib import closing
from importlib.resources import files
from time import monotonic
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from gateway.buffer.protocol import Full, Unavailable
from gateway.config.sections.buffer import PostgresSettings

FORMAT = 1
SILENCE_SECONDS = 10
LOCK_TIMEOUT = "8s"
"""The server must give up first, or each session that we abandon would go on waiting there."""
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
# Readers need the primary too: a standby lags, and cannot read the unlogged tables.
_FIXED = {"client_encoding": "UTF8", "target_session_attrs": "read-write"}

# libpq gives a failed connection no error code, so only its words tell these from an outage.
_REFUSALS = {
    "tls": "certificate|private key|alert unknown ca|does not support SSL",
    "credentials": "authentication failed|no password supplied|pg_hba.conf|no such user"
    "|not permitted to log in|permission denied",
    "path": "does not exist|no such database",
    "answer": "(invalid|bad) .*value|invalid port|could not match"
    "|(configuration|startup) parameter",
}
_OUTAGES = {"dns": "resolve host|translate host name|Name or service not known"}

_NOT_GRANTED = """
    SELECT name, privilege FROM unnest(%s::text[]) AS name, unnest(%s::text[]) AS privilege
    WHERE NOT has_table_privilege(name, privilege)
    UNION ALL SELECT name, 'EXECUTE' FROM unnest(%s::text[]) AS name
    WHERE NOT has_function_privilege(name::regproc, 'EXECUTE')"""


class Misconfigured(Unavailable):
    """Waiting will not help: a person must change the config or the database."""


class WatchedConnection(psycopg.Connection[Any]):
    """Gives up on a silent server. TCP cannot tell when a proxy answers its probes in its place."""

    silence_seconds: float = SILENCE_SECONDS

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._until_silence(gen), *args, **kwargs)

    def _until_silence(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Ten times a second, psycopg (from 3.2.11) tells this that the socket is not ready."""
        heard_at = monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    heard_at = monotonic()
                elif monotonic() > heard_at + self.silence_seconds:
                    self.close()
                    raise errors.ConnectionTimeout(f"no answer in {self.silence_seconds} s")
                awaited = steps.send(ready)
        except StopIteration as end:
            return end.value


def connect(settings: PostgresSettings, *, writes: bool) -> WatchedConnection:
    """Raises `psycopg.Error` and `Misconfigured`."""
    connection = _reach(settings)
    try:
        _check_buffer(connection, settings, writes=writes)
        connection.execute("COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection


def probe(settings: PostgresSettings) -> tuple[str, str]:
    """Do what a start does, but commit nothing. Return `ok` or the failed stage, and the facts."""
    try:
        with closing(_reach(settings)) as connection:
            verb = "use" if _check_buffer(connection, settings, writes=True) else "make"
            version = connection.info.server_version // 10_000
            found = f"PostgreSQL {version}, in which the gateway can {verb} its tables"
            if connection.execute("SHOW fsync").fetchone() == ("off",):
                found += "; with fsync=off, its crash can lose accepted events"
            return "ok", found
    except psycopg.Error as error:
        stage = "answer" if error.sqlstate else _stage(error, _REFUSALS | _OUTAGES)
        return stage or "connection", str(explain(error, settings))
    except Misconfigured as error:
        return "answer", str(error)


def explain(error: psycopg.Error, settings: PostgresSettings) -> Unavailable:
    """The server's details are left out, since they may quote a row."""
    # With several hosts, the failure that matters may be any one's.
    whole = str(error).rpartition("All failures were:")[2]
    cause = (error.sqlstate and error.diag.message_primary) or " ".join(whole.split())
    message = f"PostgreSQL, {settings.place}: {cause}"
    if isinstance(error, errors.InsufficientPrivilege):
        advice = "must own the schema and all that it holds, or be allowed to create it"
        return Misconfigured(f"{message}. The gateway's user {advice}")
    if error.sqlstate is None and _stage(error, _REFUSALS):
        return Misconfigured(message)
    return Full(message) if isinstance(error, errors.DiskFull) else Unavailable(message)


def _stage(error: psycopg.Error, words: dict[str, str]) -> str | None:
    return next((stage for stage, each in words.items() if re.search(each, str(error))), None)


def _reach(settings: PostgresSettings) -> WatchedConnection:
    options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(settings.url.get_secret_value()) | _FIXED
    if settings.password:
        options["password"] = settings.password.get_secret_value()
    # A prepared statement would keep a plan that was made while its table was empty.
    return WatchedConnection.connect(autocommit=True, prepare_threshold=None, **options)


def _check_buffer(
    connection: WatchedConnection, settings: PostgresSettings, *, writes: bool
) -> bool:
    """Tell whether the tables were there already. The transaction is left open."""
    version = connection.info.server_version // 10_000
    encoding = connection.info.parameter_status("server_encoding")
    if version < _OLDEST_SERVER:
        problem = f"it is version {version}, and the gateway needs {_OLDEST_SERVER} or later"
    elif encoding != "UTF8":
        problem = (
            f"the database's encoding is {encoding}, which cannot hold every name. "
            "Create one with ENCODING 'UTF8'"
        )
    else:
        try:
            return _check_tables(connection, settings, writes=writes)
        except errors.InsufficientPrivilege:
            raise
        except psycopg.ProgrammingError as error:  # a name of ours is missing, or another's
            problem = (
                f"{error.diag.message_primary}. Set buffer.schema to one that nothing else uses"
            )
    raise Misconfigured(f"PostgreSQL, {settings.place}: {problem}")


def _check_tables(
    connection: WatchedConnection, settings: PostgresSettings, *, writes: bool
) -> bool:
    name, script = settings.schema_name, files(__package__).joinpath("schema.sql").read_text()
    schema = sql.Identifier(name).as_string()

    def value(query: str, *values: Any) -> Any:
        return connection.execute(query, values or None).fetchall()[0][0]

    def is_made() -> bool:
        query = "SELECT count(*) FROM pg_tables WHERE schemaname = %s AND tablename = %s"
        return bool(value(query, name, "buffer_format"))

    connection.execute(f"""BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = '{LOCK_TIMEOUT}';
        SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL search_path = {schema}""")
    if not (was_made := is_made()):
        if not writes:
            raise Misconfigured(f"there is no buffer in {settings.place}")
        # Replicas that start together take turns.
        value("SELECT pg_advisory_xact_lock(%s::bigint)", zlib.crc32(f"gateway {name}".encode()))
        if not value("SELECT count(*) FROM pg_namespace WHERE nspname = %s", name):
            connection.execute(f"CREATE SCHEMA {schema}")
        if not is_made():
            connection.execute(script.replace("buffer_format (", f"{schema}.buffer_format ("))
    if (version := value(f"SELECT coalesce(max(version), 0) FROM {schema}.buffer_format")) > FORMAT:
        raise Misconfigured(
            f"{settings.place} has format {version}, written by a newer gateway; this one reads "
            f"up to format {FORMAT}. Upgrade the gateway"
        )
    tables = re.findall(r"CREATE (?:UNLOGGED TABLE|TABLE|VIEW) (\w+)", script)
    privileges = ["SELECT", "INSERT", "UPDATE", "DELETE"] if writes else ["SELECT"]
    functions = re.findall(r"CREATE FUNCTION (\w+)", script) if writes else []
    for denied, privilege in connection.execute(_NOT_GRANTED, (tables, privileges, functions)):
        raise errors.InsufficientPrivilege(f"{privilege} is not granted on {denied}")
    return was_made

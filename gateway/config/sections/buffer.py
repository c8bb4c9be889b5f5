"""Where accepted events are stored."""

import os
import re
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)

from gateway.config.sections.base import Section


class DatabaseSettings(Section):
    max_bytes: PositiveInt = 10 * 1024**3
    """At this size the history is deleted, and then new events are refused with 503."""
    retention_hours: NonNegativeFloat = 24
    """How long after acceptance a delivered event is kept for `trace` and `replay`."""
    keep_latest_days: NonNegativeFloat = 400
    """How long after a job's last event its latest runs are kept, for `replay --latest` and
    `verify`. 0 turns that off, which is the default for an ephemeral buffer."""

    @property
    def keep_latest_seconds(self) -> float:
        return self.keep_latest_days * 24 * 3600


class SqliteSettings(DatabaseSettings):
    type: Literal["sqlite"] = "sqlite"
    """Keeps events in a database file on this machine."""
    path: Path = Path("data")
    """The directory that holds the buffer; one gateway at a time may use it."""
    ephemeral: bool = False
    """The directory ends with the process, as a sidecar's does. Events that are undelivered when
    the gateway stops are then logged as lost, and it exits with 1."""

    @property
    def keep_latest_seconds(self) -> float:
        is_off = self.ephemeral and "keep_latest_days" not in self.model_fields_set
        return 0 if is_off else super().keep_latest_seconds


class PostgresSettings(DatabaseSettings):
    type: Literal["postgres"]
    """Keeps events in PostgreSQL 14 or later, which any number of replicas can share."""
    url: SecretStr
    """A connection URL as libpq takes it, such as postgresql://user@host/db?sslmode=verify-full."""
    password: SecretStr | None = None
    """The user's password, in place of one in the URL."""
    schema_name: str = Field(default="lineage_gateway", alias="schema")
    """The schema in which the gateway makes its tables. Replicas share a buffer by sharing it."""
    await_migration: bool = False
    """Accept events, but deliver none until `migrate` has moved an older buffer into this one."""

    @property
    def place(self) -> str:
        """Says where the buffer is, without the password."""
        from psycopg.conninfo import conninfo_to_dict
        from psycopg.pq import Conninfo

        defaults = [each for each in Conninfo.get_defaults() if each.val]  # with PGHOST and so on
        parts: dict[str, Any] = {
            each.keyword.decode(): os.fsdecode(each.val or b"") for each in defaults
        }
        parts |= conninfo_to_dict(self.url.get_secret_value())
        hosts = parts.get("hostaddr") or parts.get("host") or parts.get("service") or "localhost"
        addresses = zip(hosts.split(","), cycle(parts["port"].split(",")))
        servers = ",".join(f"{host}:{port or 5432}" for host, port in addresses)
        return f"schema {self.schema_name} of {servers}/{parts.get('dbname') or parts.get('user')}"

    @field_validator("url")
    @classmethod
    def _is_for_libpq(cls, url: SecretStr) -> SecretStr:
        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict
        except ImportError:
            raise ValueError(
                "install the gateway with its `postgres` extra: pip install '.[postgres]'"
            ) from None
        text = url.get_secret_value().strip()
        if text.startswith("jdbc:"):
            raise ValueError("is a JDBC URL; remove `jdbc:` from its start")
        try:
            if (parts := conninfo_to_dict(text)) and not _is_misread(text, parts):
                return SecretStr(text)
        except (ProgrammingError, UnicodeError):
            pass  # libpq's message quotes the URL, and so the password
        raise ValueError(
            "must be a URL such as postgresql://user@host:5432/database?sslmode=require, with "
            "only libpq's parameters; give a password with special characters as buffer.password"
        )

    @field_validator("schema_name")
    @classmethod
    def _is_a_schema_name(cls, name: str) -> str:
        if not (0 < len(name.encode()) < 64 and name.isprintable()) or name.startswith("pg_"):
            raise ValueError("must be a name of 1 to 63 bytes that does not start with pg_")
        if name == "$user":
            raise ValueError("cannot be $user; give the user's name")
        return name


def _is_misread(url: str, parts: dict[str, Any]) -> bool:
    """Tell whether libpq has taken some of a password for a part that messages show."""
    shown = " ".join(value for key, value in parts.items() if "password" not in key)
    return bool(
        re.match(r"postgres(ql)?://[^@/]*[@/][^?]*@", url)
        or re.search("password=|[\r\n]", shown, re.IGNORECASE)
        or "@" in parts.get("host", "")
        or re.search("[^0-9,]", parts.get("port", ""))
    )


def buffer_type(buffer: Any) -> str:
    """Tell which model a `buffer` section is for."""
    if isinstance(buffer, dict):
        return str(buffer.get("type", "sqlite"))
    return getattr(buffer, "type", "sqlite")

"""The whole config, and the checks that span its sections."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from gateway.config.sections.admin import Admin, refuse_shared_token
from gateway.config.sections.base import DELIMITER, PREFIX, Misplaced, Section
from gateway.config.sections.buffer import PostgresSettings, SqliteSettings, buffer_type
from gateway.config.sections.ingest import (
    ANONYMOUS,
    JWT,
    Auth,
    Ingest,
    Redact,
    Server,
    require_auth_off_loopback,
)
from gateway.config.sections.kafka import KafkaReceiver, check_topics, topic_warnings
from gateway.config.sections.rewrite import Rewrite
from gateway.events.names import glob_matcher
from gateway.targets.registry import Target

# A name is a metric's label, part of a URL and, for a receiver, of a Kafka group's name.
TARGET_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_EVERY_ADDRESS = ("0.0.0.0", "::")


class Config(BaseSettings, Section):
    """Lineage Gateway's config."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter=DELIMITER, validate_default=False
    )

    server: Server = Server()
    """The port that producers send events to."""
    admin: Admin = Admin()
    """The port for metrics, the console and the commands."""
    auth: Auth = Auth()
    """Who may send events."""
    receivers: dict[str, KafkaReceiver] = Field(default_factory=dict)
    """Topics to read events from. A receiver's name stands where a key's name would."""
    ingest: Ingest = Ingest()
    """How events are checked and repaired before they are stored."""
    redact: Redact = Redact()
    """Which secrets are removed from events before they are stored."""
    buffer: Annotated[
        Annotated[SqliteSettings, Tag("sqlite")] | Annotated[PostgresSettings, Tag("postgres")],
        Discriminator(buffer_type),
    ] = SqliteSettings()
    """Where accepted events wait for their targets."""
    rewrite: Rewrite | None = None
    """Rewrites dataset identifiers into Gravitino's form. Without it they pass unchanged."""
    targets: dict[str, Target] = Field(default_factory=dict)
    """Where events go. A target's name is its identity in the buffer."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """A config built in code holds just what it is given; `load` brings its own sources."""
        return (init_settings,)

    @property
    def is_ephemeral(self) -> bool:
        return self.buffer.type == "sqlite" and self.buffer.ephemeral

    def rewrite_for(self, name: str) -> Rewrite | None:
        """Return the rewrite that applies to a target, if any does."""
        target = self.targets[name]
        return None if target.identifiers == "original" else target.rewrite or self.rewrite

    def key_names(self) -> list[str]:
        """The names under which events can arrive."""
        names = [key.name for key in self.auth.api_keys]
        if self.auth.jwt:
            names.append(JWT)
        if self.auth.allow_anonymous or self.auth.is_unset:
            names.append(ANONYMOUS)
        return [*names, *self.receivers]

    @model_validator(mode="after")
    def _check_listeners(self) -> Self:
        hosts = {_address(self.server.host), _address(self.admin.host)}
        overlap = len(hosts) == 1 or not hosts.isdisjoint(_EVERY_ADDRESS)
        if overlap and self.server.port == self.admin.port != 0:
            raise Misplaced(("admin", "port"), f"must differ from server.port, {self.server.port}")
        require_auth_off_loopback(self.server, self.auth)
        refuse_shared_token(self.admin, self.auth)
        return self

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        writers: dict[str, str] = {}
        for name, target in self.targets.items():
            _check_name("target", name)
            key = (
                "identifiers" if target.identifiers == "gravitino" else target.key_needing_rewrite()
            )
            if key and not self.rewrite_for(name):
                raise Misplaced(
                    ("targets", name, key),
                    "needs a rewrite block with the metalake, here or at the top level",
                )
            if place := target.exclusive_place():
                key, where = place
                if (first := writers.setdefault(where, name)) != name:
                    raise Misplaced(("targets", name, key), f"target {first} writes there too")
        return self

    @model_validator(mode="after")
    def _check_receivers(self) -> Self:
        taken = {ANONYMOUS, JWT, *(key.name for key in self.auth.api_keys)}
        for name in self.receivers:
            _check_name("receiver", name)
            if name in taken:
                raise Misplaced(
                    ("receivers", name),
                    "filters and metrics know a key by this name already; choose another",
                )
        check_topics(self.receivers, self.targets)
        return self

    def warnings(self) -> list[str]:
        if not self.targets:
            return ["there are no targets: events wait in the buffer for the first that is added"]
        return [
            *self._rewrite_warnings(),
            *self._key_name_warnings(),
            *topic_warnings(self.receivers, self.targets),
            *self._replica_warnings(),
            *self._retention_warnings(),
        ]

    def _rewrite_warnings(self) -> Iterator[str]:
        if self.rewrite and all(self.rewrite_for(n) is not self.rewrite for n in self.targets):
            yield "rewrite has no effect: every target has `identifiers: original` or its own"

    def _key_name_warnings(self) -> Iterator[str]:
        senders = self.key_names()
        for name, target in self.targets.items():
            for glob in (*target.filter.include.key_names, *target.filter.exclude.key_names):
                if not any(map(glob_matcher([glob]), senders)):
                    yield (
                        f"targets.{name}.filter: {glob!r} matches no key name; "
                        f"there are {', '.join(senders)}"
                    )

    def _replica_warnings(self) -> Iterator[str]:
        for name, target in self.targets.items():
            if self.buffer.type == "postgres" and (place := target.exclusive_place()):
                yield (
                    f"targets.{name}.{place[0]} is written by whichever replica delivers, so it "
                    "gets all events only on a volume that the replicas share"
                )

    def _retention_warnings(self) -> Iterator[str]:
        kept = self.buffer.retention_hours * 3600
        for name, target in self.targets.items():
            if target.end_open_runs and target.end_open_runs_after_seconds >= kept:
                yield (
                    f"targets.{name}.end_open_runs has no effect: buffer.retention_hours must be "
                    "longer than end_open_runs_after_seconds"
                )


def _check_name(kind: str, name: str) -> None:
    if not re.fullmatch(TARGET_NAME, name):
        raise Misplaced(
            (f"{kind}s", name),
            f"a {kind}'s name must be at most 64 letters, digits, dots, dashes and "
            "underscores, and start with a letter or digit",
        )


def _address(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else host

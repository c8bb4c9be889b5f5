"""Loading the config again: on SIGHUP, and when it or a file that it names changes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge
from pydantic import ValidationError

from gateway.buffer.protocol import CannotOpen, Unavailable
from gateway.config.document import ConfigError, fingerprint
from gateway.config.loading import Loaded, load
from gateway.config.root import Config
from gateway.config.sections.base import Section
from gateway.config.sections.buffer import DatabaseSettings
from gateway.service.certificates import check_certificates

log = structlog.get_logger()

_POLL_SECONDS = 0.5
_POLLS_BETWEEN_RETRIES = 10
_LIVE_BUFFER_SETTINGS = {*DatabaseSettings.model_fields, "await_migration", "password"}


class Reloader:
    def __init__(
        self,
        path: Path | None,
        loaded: Loaded,
        adopt: Callable[[Config], Awaitable[None]],
        registry: CollectorRegistry,
    ) -> None:
        self.problem: str | None = None
        self._path = path
        self._config = loaded.config
        self._adopt = adopt
        self._seen = loaded.files
        self._asked = asyncio.Event()
        self._failing = self._closing = False

        prefix = "lineage_gateway_config_"
        reloads = Counter(
            f"{prefix}reloads", "Reloads of the config.", ["result"], registry=registry
        )
        self._reloads = {result: reloads.labels(result) for result in ("ok", "failed")}
        self._successful = Gauge(
            f"{prefix}last_reload_successful",
            "0 while the config has a mistake.",
            registry=registry,
        )
        self._restart = Gauge(
            f"{prefix}restart_required", "1 while a change awaits a restart.", registry=registry
        )
        self._successful.set(1)

    def ask(self) -> None:
        self._asked.set()

    def close(self) -> None:
        """Make `run` return, though not in the middle of a reload."""
        self._closing = True
        self._asked.set()

    async def run(self) -> None:
        previous, quiet_polls = self._seen, 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._asked.wait()
            if self._closing:
                return
            current = {file: fingerprint(file) for file in self._seen}
            # Only once it has stopped changing: half a file may be valid, and lack targets.
            has_changed = current != self._seen and current == previous
            previous, quiet_polls = current, quiet_polls + 1
            # A failure may be over a file that is not watched yet, such as a new secret's.
            is_retry = self._failing and quiet_polls >= _POLLS_BETWEEN_RETRIES
            if (is_news := self._asked.is_set() or has_changed) or is_retry:
                self._asked.clear()
                self._seen, quiet_polls = current, 0
                await self._reload(is_news)

    async def _reload(self, is_news: bool) -> None:
        try:
            loaded = await asyncio.to_thread(load, self._path)
            config, waiting = _keep_fixed_settings(self._config, loaded.config)
            await asyncio.to_thread(check_certificates, config)
            await self._adopt(config)
        except Exception as error:
            if is_news:
                self._note_failure(error)
            return
        self._config = config
        self._seen = loaded.files
        self._failing = False
        self.problem = f"a restart is needed to change {', '.join(waiting)}" if waiting else None
        self._reloads["ok"].inc()
        self._successful.set(1)
        self._restart.set(bool(waiting))
        log.info("config reloaded", targets=list(config.targets))
        for warning in [*loaded.warnings, *filter(None, [self.problem])]:
            log.warning("config", warning=warning)

    def _note_failure(self, error: Exception) -> None:
        self._failing = True
        self.problem = f"the old config stays in force: {error}"
        self._reloads["failed"].inc()
        self._successful.set(0)
        expected = isinstance(error, ConfigError | CannotOpen | Unavailable)
        log.error("config not reloaded", error=self.problem, exc_info=not expected)


def _keep_fixed_settings(running: Config, new: Config) -> tuple[Config, list[str]]:
    """Return the new config less the changes that need a restart, and those changes' keys."""
    waiting: list[str] = []

    def keep(section: str, keys: Iterable[str]) -> Section:
        old, wanted = getattr(running, section), getattr(new, section)
        changed = [key for key in keys if getattr(old, key) != getattr(wanted, key)]
        fields = type(wanted).model_fields
        waiting.extend(f"{section}.{fields[key].alias or key}" for key in changed)
        kept: Section = wanted.model_copy(update={key: getattr(old, key) for key in changed})
        return kept

    tls_toggled = (running.server.tls is None) != (new.server.tls is None)
    sections = {
        "server": keep("server", ["host", "port", *["tls"] * tls_toggled]),
        "admin": keep("admin", ["host", "port"]),
    }
    if running.buffer.type == new.buffer.type:
        fixed = [key for key, _ in new.buffer if key not in _LIVE_BUFFER_SETTINGS]
        if getattr(running.buffer, "place", 0) == getattr(new.buffer, "place", 1):
            fixed.remove("url")  # the same database, with other credentials or options
        sections["buffer"] = keep("buffer", fixed)
    else:
        sections["buffer"] = running.buffer
        waiting.append("buffer.type")
    if not waiting:
        return new, []
    try:
        # The mixture must be safe too: keys may have gone because the new host is loopback.
        return Config(**{**dict(new), **sections}), waiting
    except ValidationError as error:
        causes = "; ".join(each["msg"] for each in error.errors())
        raise ConfigError(
            f"a restart is needed to change {', '.join(waiting)}, and without that: {causes}"
        ) from None

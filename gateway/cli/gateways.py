"""Finding what a command works on: running gateways, or the buffer of a stopped one."""

import functools
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.admin.status import Status, TargetStatus
from gateway.buffer.admin import Conflict, NeedsForce, NotFound
from gateway.cli import options, output
from gateway.cli.client import AdminClient, NotListening, targets_in
from gateway.cli.errors import Failure
from gateway.cli.options import asynchronous
from gateway.cli.settings import admin_token, listener_url, load_config, no_such_target
from gateway.cli.text import one_line

if TYPE_CHECKING:
    from gateway.cli.stopped import StoppedBuffer
    from gateway.config.root import Config

_Result = TypeVar("_Result")

_WITHOUT_CONFIG = "To reach the gateway without its config, pass --url."


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One admin port, or a buffer that is read directly."""

    name: str
    reader: "AdminClient | StoppedBuffer"
    buffer: str
    """The same for replicas that share a buffer."""
    labelled: bool = False
    """Whether there are others, so that output must say which one this is."""

    @property
    def client(self) -> AdminClient:
        assert isinstance(self.reader, AdminClient), "only commands that read go to the buffer"
        return self.reader

    @property
    def prefix(self) -> str:
        return f"{self.name}: " if self.labelled else ""

    @property
    def label(self) -> dict[str, str]:
        return {"replica": self.name} if self.labelled else {}

    async def status(self) -> Status:
        return await self.reader.status()

    async def require_target(self, name: str) -> TargetStatus:
        """A misspelt name must not look like a target that has nothing to show."""
        targets = targets_in(await self.status())
        if name not in targets:
            raise Failure(no_such_target(name, targets))
        return targets[name]


@dataclass
class Gateways:
    replicas: list[Endpoint] = field(default_factory=list)
    labelled: bool = False
    incomplete: bool = False

    @property
    def buffers(self) -> list[Endpoint]:
        """One replica for each buffer."""
        first: dict[str, Endpoint] = {}
        for replica in self.replicas:
            first.setdefault(replica.buffer, replica)
        return list(first.values())

    def require_one_buffer(self, numbered: str) -> None:
        """For a command that is given ids."""
        if self.incomplete or len(self.buffers) > 1:
            raise click.UsageError(f"each buffer numbers its own {numbered}: give one --url")

    async def each(
        self,
        action: Callable[[Endpoint], Awaitable[_Result]],
        replicas: list[Endpoint] | None = None,
    ) -> list[tuple[Endpoint, _Result]]:
        """Act once on each buffer. A replica that fails does not keep the others from acting."""
        results = []
        for replica in self.buffers if replicas is None else replicas:
            try:
                results.append((replica, await action(replica)))
            except NeedsForce as error:
                advice = "" if "--force" in str(error) else "; --force replays all the same"
                self.report(replica.prefix, Failure(one_line(f"{error}{advice}")))
            except (NotFound, Conflict) as error:
                self.report(replica.prefix, Failure(one_line(str(error))))
            except Failure as error:
                self.report(replica.prefix, error)
        return results

    def report(self, prefix: str, failure: Failure) -> None:
        if not self.labelled:
            raise failure
        self.incomplete = True
        Failure(prefix + failure.message).show()


def on_gateways(*, reads_only: bool) -> options.Decorator:
    """Give a coroutine the options that say where the gateway is, and call it with a `Gateways`."""

    def decorate(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
        @asynchronous
        @functools.wraps(command)
        async def run(
            config_path: Path | None,
            urls: tuple[str, ...],
            token: str | None,
            buffer: Path | None = None,
            **rest: Any,
        ) -> None:
            if buffer and urls:
                raise click.UsageError("--buffer and --url cannot be used together")
            async with AsyncExitStack() as stack:
                if buffer:
                    gateways = await _stopped(
                        stack, _config_for(buffer), config_path, is_whole=False
                    )
                elif urls:
                    gateways = await _named(urls, token or _token_in(config_path))
                else:
                    gateways = await _configured(stack, config_path, token, reads_only)
                if gateways.replicas:
                    await command(gateways, **rest)
            if gateways.incomplete:
                raise click.exceptions.Exit(1)

        offline = [_buffer_option] if reads_only else []
        return options.combined(options.config_option, _url_option, _token_option, *offline)(run)

    return decorate


async def _named(urls: tuple[str, ...], token: str | None) -> Gateways:
    gateways = Gateways(labelled=len(set(urls)) > 1)
    for url in dict.fromkeys(urls):
        client = AdminClient(url, token)
        try:
            identity = await client.identity()
        except Failure as failure:
            gateways.report("" if url in failure.message else f"{url}: ", failure)
        else:
            gateways.replicas.append(Endpoint(url, client, identity.buffer, gateways.labelled))
    return gateways


async def _configured(
    stack: AsyncExitStack,
    config_path: Path | None,
    token: str | None,
    reads_only: bool,
) -> Gateways:
    from gateway.config.admin_section import load_admin

    admin = load_admin(config_path, for_address=True)
    admin = admin or load_config(config_path, _WITHOUT_CONFIG).config.admin
    url = listener_url(admin.host, admin.port)
    try:
        return await _named((url,), token or admin_token(admin))
    except NotListening as failure:
        config = load_config(config_path, _WITHOUT_CONFIG).config
        if not reads_only:
            advice = "this command needs a running gateway; if it runs elsewhere, pass --url"
            raise Failure(f"{failure.message}; {advice}") from failure
    output.note(f"No gateway is running at {url}.")
    return await _stopped(stack, config, None, is_whole=True)


async def _stopped(
    stack: AsyncExitStack, config: "Config", names_from: Path | None, *, is_whole: bool
) -> Gateways:
    from gateway.cli.stopped import open_stopped

    reader = await stack.enter_async_context(
        open_stopped(config, is_whole=is_whole, names_from=names_from)
    )
    return Gateways([Endpoint("the buffer", reader, "")])


def _config_for(directory: Path) -> "Config":
    from gateway.config.root import Config
    from gateway.config.sections.buffer import SqliteSettings

    return Config(buffer=SqliteSettings(path=directory))


def _token_in(path: Path | None) -> str | None:
    """--url is the way in while the config file is broken, so that must not stop the command."""
    if path is None:
        return None
    from gateway.config.admin_section import load_admin

    if admin := load_admin(path, for_address=False):
        return admin_token(admin)
    output.note(f"{path} does not load (`check` says why), so no token is taken from it.")
    return None


_url_option = click.option(
    "--url",
    "urls",
    type=options.url,
    multiple=True,
    help="The admin port's URL, instead of the config's. Repeat it for gateways that each "
    "have their own buffer.",
)
_token_option = options.token_option("The admin token, instead of the config's.")
_buffer_option = click.option(
    "--buffer",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Read a stopped gateway's SQLite buffer from this directory; no config is needed.",
)

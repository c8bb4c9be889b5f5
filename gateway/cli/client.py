"""A running gateway's admin API, with the methods of the `BufferAdmin` behind it.

It uses the standard library's client, since importing aiohttp would be a third of `status`'s time.
"""

import asyncio
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from typing import TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import structs

from gateway.admin import messages
from gateway.admin.status import Status, TargetStatus
from gateway.buffer.admin import (
    DeadLetter,
    DeadLetterQuery,
    Delivery,
    EventQuery,
    NeedsForce,
    Replayed,
    StoredEvent,
)
from gateway.cli.errors import Failure, why_failed
from gateway.cli.text import one_line
from gateway.datasets.model import (
    DatasetPage,
    DatasetQuery,
    Dependency,
    DependencyQuery,
    EventSelector,
    FootprintOutcomes,
    Knowledge,
    NameOwner,
)
from gateway.discovery.summary import IndexSummary
from gateway.imports.messages import ImportReport
from gateway.verify.model import VerifyReport

_Answer = TypeVar("_Answer")

_CONNECT_SECONDS = 10
_CHUNK_BYTES = 256 * 1024


class NotListening(Failure):
    """No connection could be made, so the gateway may be stopped."""


class _ApiError(msgspec.Struct):
    error: str
    code: str


class AdminClient:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}".encode()} if token else {}

    async def identity(self) -> messages.Identity:
        return await self._ask(messages.Identity, "GET", "identity")

    async def status(self) -> Status:
        return await self._ask(Status, "GET", "status")

    async def search(
        self, query: EventQuery, limit: int, selector: EventSelector
    ) -> list[StoredEvent]:
        wanted = structs.asdict(query) | structs.asdict(selector)
        found = await self._ask(messages.Events, "GET", "events", **wanted, limit=limit, waits=True)
        return found.events

    async def datasets(self, query: DatasetQuery) -> AsyncIterator[DatasetPage]:
        async for line in self._lines("datasets/all", **structs.asdict(query)):
            yield msgspec.json.decode(line, type=DatasetPage)

    async def dependencies(self, query: DependencyQuery) -> AsyncIterator[list[Dependency]]:
        async for line in self._lines("datasets/dependencies", "POST", query):
            yield msgspec.json.decode(line, type=list[Dependency])

    async def outcomes(self) -> AsyncIterator[list[FootprintOutcomes]]:
        async for line in self._lines("datasets/outcomes"):
            yield msgspec.json.decode(line, type=list[FootprintOutcomes])

    async def indexes(self) -> list[IndexSummary]:
        return (await self.status()).discovery

    async def knowledge(self) -> AsyncIterator[Knowledge]:
        async for line in self._lines("datasets/knowledge"):
            yield msgspec.json.decode(line, type=Knowledge)

    async def owners(self, query: DatasetQuery) -> AsyncIterator[list[NameOwner]]:
        async for line in self._lines("datasets/owners", search=query.search, target=query.target):
            yield msgspec.json.decode(line, type=list[NameOwner])

    async def event(self, event_id: str) -> tuple[StoredEvent, bytes]:
        opened = await self._ask(messages.OpenedEvent, "GET", f"events/{_segment(event_id)}")
        return opened.event, opened.body.encode()

    async def dead_letters(
        self, query: DeadLetterQuery, limit: int, after: str | None = None
    ) -> list[DeadLetter]:
        search = messages.LetterSearch(**structs.asdict(query), limit=limit, after=after)
        page = await self._post(messages.DeadLetters, "dead-letters/search", search)
        return page.dead_letters

    def export(self, target: str | None, dead_letters: bool) -> AsyncIterator[bytes]:
        return self._lines("export", target=target, dead_letters=dead_letters)

    def export_all(self) -> AsyncIterator[bytes]:
        return self._lines("export", all=True)

    async def replay(
        self, target: str, query: EventQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        choice = messages.EventChoice(**structs.asdict(query), force=force, dry_run=dry_run)
        return await self._post(Replayed, f"targets/{_segment(target)}/replay", choice)

    async def replay_latest(self, target: str, dry_run: bool = False) -> Replayed:
        choice = messages.EventChoice(latest=True, dry_run=dry_run)
        return await self._post(Replayed, f"targets/{_segment(target)}/replay", choice)

    def verify(self, target: str, job: str | None) -> AsyncIterator[VerifyReport]:
        return self._reports(f"targets/{_segment(target)}/verify", job=job)

    def heal(self, target: str, check_id: str) -> AsyncIterator[VerifyReport]:
        return self._reports(f"targets/{_segment(target)}/verify/{check_id}/heal")

    async def replay_dead_letters(
        self, query: DeadLetterQuery, force: bool, dry_run: bool = False
    ) -> Replayed:
        choice = messages.LetterChoice(**structs.asdict(query), force=force, dry_run=dry_run)
        return await self._post(Replayed, "dead-letters/replay", choice)

    async def purge_dead_letters(self, query: DeadLetterQuery) -> int:
        return (await self._post(messages.Count, "dead-letters/purge", query)).count

    async def set_paused(self, target: str, paused: bool) -> None:
        await self._post(dict, f"targets/{_segment(target)}/{'pause' if paused else 'resume'}")

    async def skip(self, target: str, event_id: str) -> Delivery:
        return await self._post(
            Delivery, f"targets/{_segment(target)}/events/{_segment(event_id)}/skip"
        )

    async def forget_target(self, target: str) -> int:
        return (await self._post(messages.Count, f"targets/{_segment(target)}/forget")).count

    async def begin_import(self, target: str) -> AsyncGenerator[ImportReport]:
        """The import lasts until the reports end, or are no longer read."""
        async for line in self._lines(f"targets/{_segment(target)}/imports", "POST"):
            yield msgspec.json.decode(line, type=ImportReport)

    async def step_import(self, import_id: str) -> ImportReport:
        return await self._post(ImportReport, f"imports/{import_id}/step")

    async def end_import(self, import_id: str) -> None:
        await self._post(ImportReport, f"imports/{import_id}/end")

    async def _reports(self, path: str, **values: object) -> AsyncIterator[VerifyReport]:
        async for line in self._lines(path, "POST", **values):
            yield msgspec.json.decode(line, type=VerifyReport)

    async def _lines(
        self, path: str, method: str = "GET", body: object = None, /, **values: object
    ) -> AsyncIterator[bytes]:
        # Whole lines only, so that a broken connection leaves no part of an event behind.
        started: list[bytes] = []
        async with aclosing(self._answer(method, path, body, values)) as chunks:
            async for chunk in chunks:
                *ended, rest = chunk.split(b"\n")
                for ending in ended:
                    yield b"".join([*started, ending])
                    started.clear()
                started.append(rest)

    async def _post(self, kind: type[_Answer], path: str, body: object = None) -> _Answer:
        return await self._ask(kind, "POST", path, body)

    async def _ask(
        self, kind: type[_Answer], method: str, path: str, body: object = None, /, **values: object
    ) -> _Answer:
        chunks = [each async for each in self._answer(method, path, body, values)]
        try:
            return msgspec.json.decode(b"".join(chunks), type=kind)
        except msgspec.DecodeError as error:
            raise self._stranger(200) from error

    async def _answer(
        self, method: str, path: str, body: object, values: Mapping[str, object]
    ) -> AsyncGenerator[bytes]:
        """Yield the answer's body as it comes."""
        url = urlsplit(self._url)
        query = urlencode({name: value for name, value in values.items() if value is not None})
        address = f"{quote(url.path, safe='/%')}/api/{path}?{query}".removesuffix("?")
        content = msgspec.json.encode(body) if method == "POST" else None
        headers = self._headers | ({"Content-Type": b"application/json"} if content else {})
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.netloc, timeout=_CONNECT_SECONDS)
        # A thread of its own: an import keeps one answer open for each of any number of targets.
        in_thread = partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))
        try:
            await in_thread(connection.connect)
        except (OSError, UnicodeError) as error:
            raise NotListening(f"cannot reach {self._url}: {why_failed(error)}") from error
        # A replay or a search of a large buffer takes as long as it takes.
        (sock := connection.sock).settimeout(_CONNECT_SECONDS if path == "identity" else None)
        try:
            await in_thread(connection.request, method, address, content, headers)
            response = await in_thread(connection.getresponse)
            if response.status != 200:
                raise self._refusal(response.status, await in_thread(response.read))
            while chunk := await in_thread(response.read1, _CHUNK_BYTES):
                yield chunk
            if response.length:
                raise IncompleteRead(b"")
        except (OSError, HTTPException) as error:
            raise Failure(f"no full answer from {self._url}: {why_failed(error)}") from error
        finally:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)  # which wakes a thread that is still reading
            connection.close()

    def _refusal(self, status: int, body: bytes) -> Exception:
        try:
            refusal = msgspec.json.decode(body, type=_ApiError)
        except msgspec.DecodeError:
            return self._stranger(status)
        if refusal.code == "needs_force":
            return NeedsForce(refusal.error)
        if refusal.code == "token_required":
            fault = "refused the token" if self._headers else "needs its admin.token"
            ways = "--token, LINEAGE_GATEWAY_ADMIN__TOKEN or --config"
            return Failure(f"{self._url} {fault}; give it with {ways}")
        return Failure(one_line(refusal.error))

    def _stranger(self, status: int) -> Failure:
        return Failure(
            f"{self._url} answered {status}, but not as this version's admin API does; "
            "is that the gateway's admin.port?"
        )


def targets_in(status: Status) -> dict[str, TargetStatus]:
    """A buffer that cannot be read must not pass for one that has no targets."""
    if status.unreadable:
        raise Failure(one_line(f"the buffer cannot be read: {status.unreadable}"))
    return status.targets


def _segment(text: str) -> str:
    return quote(text, safe="")

"""Keeps the index of one metalake fresh in the background."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog
from msgspec import structs
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, wait_exponential

from gateway.clients.client import Client
from gateway.clients.failures import NoAnswer
from gateway.config.sections.rewrite import Discover
from gateway.discovery.api import CrawlFailed, MetalakeApi
from gateway.discovery.crawl import CONNECTIONS, Crawl, Rotation, worth_keeping
from gateway.discovery.index_file import Index, IndexFile, IndexStore, summarize
from gateway.discovery.summary import IndexSummary
from gateway.events.names import glob_matcher

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS_IN_A_HOLD = 30.0
# Each announcement has every target order its backlog anew, so a long refresh makes few.
_PROGRESS_SECONDS = 60.0
_PROBLEMS_KEPT = 10
_WAYS_OUT = (
    "If that cannot be mended, disable the catalog in Gravitino, "
    "or set rewrite.discover.hold_seconds to send events with the names known so far"
)


class Discovery:
    def __init__(
        self,
        metalake: str,
        settings: Discover,
        store: IndexStore | None,
        start: Index | None = None,
    ) -> None:
        """Begin with `start`, or else with what is stored."""
        self.metalake = metalake
        self.settings = settings
        self.failures = 0
        """How many refreshes failed, wholly or in part."""
        self.refreshed_at: float | None = None
        """When the last refresh without a failure ended."""
        globs = settings.table_locations
        self._file = IndexFile(store, settings.url, metalake, globs) if store else None
        self._is_wanted = glob_matcher(globs)
        index = start or (self._file.read() if self._file else Index())
        wanted = worth_keeping(index.known.table_locations, self._is_wanted)
        known = structs.replace(index.known, table_locations=wanted)
        self.index = structs.replace(index, known=known)
        self.holding = index.read_at is None and settings.hold_seconds != 0
        """Whether events should wait, since their names would be guesses."""
        self._created_at = time.monotonic()
        self._rotation = Rotation(settings.reloads_per_refresh, index.last_reloaded)
        self._crawl: Crawl | None = None
        self._publishing = asyncio.Lock()
        self._log = structlog.get_logger().bind(metalake=metalake)

    def summary(self) -> IndexSummary:
        return summarize(self.metalake, self.settings.url, self.index, holding=self.holding)

    def explain_hold(self) -> str:
        reason = "events wait for the first reading of Gravitino"
        if problems := self.index.problems:
            return f"{reason}, which failed: {problems[0]}. {_WAYS_OUT}"
        return reason

    async def run(self, on_change: Callable[[], Awaitable[None]]) -> None:
        """Refresh until cancelled. `on_change` follows a change of what is known or of the hold."""
        self._on_change = on_change
        seconds = self.settings.refresh_seconds
        until_refreshed = AsyncRetrying(
            retry=retry_if_result(lambda succeeded: not succeeded), wait=self._pause_after_failure
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._end_hold_in_time())
            while True:
                await until_refreshed(self._refresh)
                await asyncio.sleep(seconds)

    async def probe(self) -> IndexSummary:
        """Read the lists once. No table is loaded, which would import it, and nothing is stored."""
        problems, ended = await self._read(lambda crawl: crawl.read_lists())
        known = self.index.known
        if self._crawl and ended:
            known, problems = self._crawl.known(), problems + self._crawl.doubts
        index = structs.replace(_with_problems(self.index, problems), known=known)
        return summarize(self.metalake, self.settings.url, index)

    async def read_without_tables(self) -> None:
        """Read the lists and the filesets once. As in `probe`, nothing is imported or stored."""

        async def read(crawl: Crawl) -> None:
            await crawl.read_lists()
            await crawl.read_filesets()

        problems = ["it took longer than rewrite.discover.hold_seconds"]
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.hold_seconds):
                problems, _ = await self._read(read)
        known = self._crawl.known() if self._crawl else self.index.known
        self.index = structs.replace(_with_problems(self.index, problems), known=known)

    def _pause_after_failure(self, retries: RetryCallState) -> float:
        longest = self.settings.refresh_seconds
        if self.holding:
            longest = min(longest, _LONGEST_RETRY_SECONDS_IN_A_HOLD)
        return wait_exponential(_FIRST_RETRY_SECONDS, max=longest)(retries)

    async def _refresh(self) -> bool:
        problems, ended = await self._read(self._read_everything)
        # Later refreshes can fall back on what was known. The first has nothing to fall back on.
        if self.index.read_at is None:
            ended = ended and self._crawl is not None and self._crawl.is_whole
        # An empty catalog looks the same, so a doubt is shown but neither holds nor is retried.
        doubts = self._crawl.doubts if self._crawl else []
        if doubts and doubts[0] not in self.index.problems:
            self._log.warning(
                "discovery may lack privileges", problem=doubts[0], problems=len(doubts)
            )
        self.index = _with_problems(self.index, problems + doubts)
        problems += await self._publish(ended=ended)
        self._crawl = None
        self.index = _with_problems(self.index, problems + doubts)
        if problems:
            self.failures += 1
            result = "events wait for it" if self.holding else "what is known stays in use"
            self._log.warning(
                f"discovery failed; {result}", problem=problems[0], problems=len(problems)
            )
        else:
            self.refreshed_at = time.time()
        return ended and not problems

    async def _read(self, read: Callable[[Crawl], Awaitable[None]]) -> tuple[list[str], bool]:
        """Return the problems, and whether the reading ran to its end."""
        try:
            client = Client(self.settings, CONNECTIONS)
            try:
                api = MetalakeApi(client, self.settings.url, self.metalake)
                self._crawl = crawl = Crawl(api, self.index.known, self._is_wanted, self._rotation)
                await read(crawl)
            finally:
                await client.close()
        except (CrawlFailed, NoAnswer, OSError, ValueError) as error:
            return [str(error)], False
        except Exception as error:
            # The last good index is of more use than a dead task.
            return [f"unexpected {error!r}"], False
        return crawl.problems, True

    async def _read_everything(self, crawl: Crawl) -> None:
        await crawl.read_lists()
        loading = asyncio.create_task(crawl.read_locations())
        try:
            while not (await asyncio.wait([loading], timeout=_PROGRESS_SECONDS))[0]:
                await self._publish()
            loading.result()
        finally:
            loading.cancel()

    async def _end_hold_in_time(self) -> None:
        if (seconds := self.settings.hold_seconds) is None:
            return
        await asyncio.sleep(self._created_at + seconds - time.monotonic())
        if self.holding:
            self._log.warning(
                "the first discovery has not ended; events go out with what is known so far",
                hold_seconds=seconds,
            )
            await self._publish(release=True)

    async def _publish(self, *, ended: bool = False, release: bool = False) -> list[str]:
        """Put what has been read to use, and store it. Return the problem with storing it."""
        async with self._publishing:
            before = self.index.known, self.holding
            known = self._crawl.known() if self._crawl else self.index.known
            self.index = structs.replace(
                self.index,
                known=before[0] if known == before[0] else known,
                read_at=time.time() if ended else self.index.read_at,
                last_reloaded=self._rotation.last_reloaded,
            )
            self.holding = self.holding and not (ended or release)
            if self.index.known is not before[0]:
                self._log.info("what Gravitino governs has changed", catalogs=len(known.catalogs))
            if self.index.known is not before[0] or self.holding != before[1]:
                await self._on_change()
            try:
                # Until Gravitino has answered, a stored index of any format is the better one.
                if self._file and known.catalogs_listed:
                    await asyncio.to_thread(self._file.write, self.index)
            except OSError as error:
                return [f"the index cannot be stored: {error}"]
        return []


def _with_problems(index: Index, problems: list[str]) -> Index:
    first = tuple(problems[:_PROBLEMS_KEPT])
    return structs.replace(index, problems=first, problem_count=len(problems))

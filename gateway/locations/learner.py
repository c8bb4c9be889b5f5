"""Keeps what events have taught about paths in a store."""

import asyncio
from collections.abc import Iterable, Mapping

import msgspec
import structlog
from tenacity import AsyncRetrying, retry_if_result, wait_exponential

from gateway.locations.file import ClaimsLost, LearnedFile
from gateway.locations.recorder import ClaimKey, LocationRecorder
from gateway.transform.rewrite.learned import Claim

# A store that is slow or broken must not keep producers waiting, or cost them their events.
_PATIENCE_SECONDS = 2

log = structlog.get_logger()


class Learner:
    def __init__(self, store: LearnedFile | None, stored: Iterable[tuple[str, bytes]] = ()) -> None:
        """Without a store, whoever calls `take_unsaved` stores the claims."""
        self.recorder = LocationRecorder()
        self.problem: str | None = None
        """Why the latest claims are in memory only."""
        self._store = store
        self._saving: asyncio.Task[None] | None = None
        self._batches_begun = self._batches_saved = 0
        self._progress = asyncio.Condition()
        for key, value in stored:
            self._put(key, value)

    @property
    def is_saved(self) -> bool:
        return not self.recorder.unsaved and self._saving is None

    def take_unsaved(self) -> dict[str, bytes | None]:
        """Return keys and claims to store, with None for one to delete."""
        unsaved, self.recorder.unsaved = self.recorder.unsaved, {}
        return _encoded(unsaved)

    async def save(self) -> None:
        """Return once the claims are durable, or that has proved slow. It is then tried on."""
        if self._saving is None and self._store and self.recorder.unsaved:
            self._saving = asyncio.create_task(self._save_all(self._store))
        if self._saving and not self.problem:
            # Not for claims that come after this call: in a stream of them it would never end.
            wanted = self._batches_begun + bool(self.recorder.unsaved)
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS), self._progress:
                    await self._progress.wait_for(
                        lambda: self._batches_saved >= wanted or self.problem or not self._saving
                    )
            except TimeoutError:
                self.problem = self.problem or "the store is slow"

    async def close(self) -> None:
        if saving := self._saving:
            await asyncio.wait([saving], timeout=0 if self.problem else _PATIENCE_SECONDS)
            saving.cancel()

    async def _save_all(self, store: LearnedFile) -> None:
        until_saved = AsyncRetrying(
            retry=retry_if_result(lambda saved: not saved), wait=wait_exponential(0.1, max=30)
        )
        while self.recorder.unsaved:
            await until_saved(self._try_to_save, store)
        self._saving = None
        await self._announce()

    async def _announce(self) -> None:
        async with self._progress:
            self._progress.notify_all()

    async def _try_to_save(self, store: LearnedFile) -> bool:
        recorder = self.recorder
        batch, recorder.unsaved = recorder.unsaved, {}
        self._batches_begun += 1
        try:
            await store.save(_encoded(batch))
        except Exception as error:
            if isinstance(error, ClaimsLost):
                histories = recorder.claims.histories.items()
                batch = {(path, each.since): each for path, claims in histories for each in claims}
            recorder.unsaved = batch | recorder.unsaved
            if self.problem != (problem := str(error) or type(error).__name__):
                log.warning("learned locations cannot be stored", problem=problem)
            self.problem = problem
        else:
            self.problem, self._batches_saved = None, self._batches_begun
        await self._announce()
        return self._batches_saved == self._batches_begun

    def _put(self, key: str, value: bytes) -> None:
        since, _, path = key.partition(" ")
        try:
            claim = msgspec.msgpack.decode(value, type=Claim)
            self.recorder.put((path, float(since)), claim)
        except ValueError as error:
            log.warning("ignoring a stored learned location", problem=str(error))


def _encoded(claims: Mapping[ClaimKey, Claim | None]) -> dict[str, bytes | None]:
    return {
        f"{since!r} {path}": msgspec.msgpack.encode(claim) if claim else None
        for (path, since), claim in claims.items()
    }

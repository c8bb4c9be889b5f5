"""Runs checks: when a command asks, and for each target's `verify_hours`."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from itertools import islice
from time import time
from typing import Protocol

import structlog

from gateway.buffer.admin import BufferAdmin, Conflict, NotFound, Verified
from gateway.buffer.protocol import Unavailable
from gateway.config.root import Config
from gateway.delivery.loop import TargetLoop
from gateway.targets.base import CannotRead
from gateway.targets.registry import read_back
from gateway.transform.pipeline import Pipeline
from gateway.verify.comparison import Verification
from gateway.verify.healing import heal
from gateway.verify.model import VerifyReport
from gateway.workers import Worker

_REPORT_SECONDS = 0.25
_DIFFERENCES_PER_REPORT = 500
_ANSWER_SECONDS = 3600
"""How long a check waits to be healed."""
_SCHEDULE_SECONDS = 1
_AFTER_FAILURE_HOURS = 1

log = structlog.get_logger()


class RunningGateway(Protocol):
    """What a check needs of the running gateway."""

    @property
    def config(self) -> Config: ...

    @property
    def buffer_admin(self) -> BufferAdmin: ...

    @property
    def worker(self) -> Worker: ...

    def delivery(self, target: str) -> TargetLoop: ...

    def pipeline(self, target: str) -> Pipeline: ...


class Verifier:
    def __init__(self, gateway: RunningGateway) -> None:
        self._gateway = gateway
        self._turns: dict[str, asyncio.Lock] = {}
        """One check at a time reads a catalog, so that the rate holds."""
        self._to_heal: dict[str, tuple[str, float, Verification]] = {}
        """By target: the last check's id, when it ended, and the check."""
        self._tasks: set[asyncio.Task[Verified]] = set()

    async def verify(self, target: str, job_glob: str | None) -> AsyncGenerator[VerifyReport]:
        """The check ends if its reports are no longer read."""
        check = self._new_check(target, job_glob)
        task, is_kept = self._start(self._finish(check, check.run)), False
        try:
            async for report in _reports(check, task, is_healed=False):
                yield report
            if earlier := self._to_heal.pop(target, None):
                await earlier[2].close()
            self._to_heal[target], is_kept = (key := secrets.token_hex(8), time(), check), True
            yield VerifyReport(result=task.result(), id=key)
        finally:
            if not is_kept:
                task.cancel()
                await asyncio.wait([task])
                await check.close()

    async def heal(self, target: str, key: str) -> AsyncGenerator[VerifyReport]:
        """Healing goes on by itself, since it may have to put back what an event replaced."""
        if self._to_heal.get(target, [None])[0] != key:
            raise NotFound("that check is too old, or another has taken its place; run this again")
        admin = self._gateway.buffer_admin
        if (await admin.status()).targets[target].paused:
            raise Conflict(f"{target} is paused, and healing sends it events; resume it first")
        *_, check = self._to_heal.pop(target)

        def require_same() -> None:
            if self._gateway.delivery(target).attempter.pipeline is not check.pipeline:
                raise Conflict("the target's names have changed meanwhile; run this again")

        log.info("healing", target=target, differences=check.result().differences)
        task = self._start(self._finish(check, lambda: heal(check, admin, require_same)))
        try:
            async for report in _reports(check, task, is_healed=True):
                yield report
            yield VerifyReport(result=task.result())
        finally:
            self._start(_close_after(task, check))

    async def run(self) -> None:
        """Keep to each target's `verify_hours`, also across restarts."""
        scheduled: dict[str, asyncio.Task[Verified]] = {}
        try:
            while True:
                await asyncio.sleep(_SCHEDULE_SECONDS)
                for target, (_, at, check) in [*self._to_heal.items()]:
                    if time() > at + _ANSWER_SECONDS:
                        del self._to_heal[target]
                        await check.close()
                scheduled = {name: task for name, task in scheduled.items() if not task.done()}
                for target in await self._due() - scheduled.keys():
                    with suppress(Conflict, NotFound, Unavailable):  # it is tried again
                        check = self._new_check(target, None)
                        scheduled[target] = self._start(self._finish(check, check.run))
                        self._start(_close_after(scheduled[target], check))
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for *_, check in self._to_heal.values():
                await check.close()

    async def _due(self) -> set[str]:
        targets = self._gateway.config.targets
        hours = {name: each.verify_hours for name, each in targets.items() if each.verify_hours}
        due = set()
        with suppress(Unavailable):
            backlogs = (await self._gateway.buffer_admin.status()).targets if hours else {}
            for name in hours.keys() & backlogs.keys():
                last, wait = backlogs[name].verified, hours[name]
                wait = min(wait, _AFTER_FAILURE_HOURS) if last and last.problem else wait
                if last is None or abs(time() - last.at) >= wait * 3600:
                    due.add(name)
        return due

    def _new_check(self, target: str, job_glob: str | None) -> Verification:
        gateway = self._gateway
        loop, pipeline = gateway.delivery(target), gateway.pipeline(target)
        settings = gateway.config.targets[target]
        if (reading := read_back(settings, pipeline.adapter)) is None:
            raise Conflict(
                f"the backend of {target} cannot be read: its type is {settings.type}, "
                "and only marquez, datahub and openmetadata have a way to read lineage"
            )
        if loop.hold_reason:
            raise Conflict(f"the names for {target} are not known yet: {loop.hold_reason}")
        graph = gateway.buffer_admin.current_graph(target)
        return Verification(target, graph, pipeline, reading, gateway.worker, job_glob)

    async def _finish(
        self, check: Verification, work: Callable[[], Coroutine[None, None, None]]
    ) -> Verified:
        check.begin("Waiting for another check of this target")
        async with self._turns.setdefault(check.target, asyncio.Lock()):
            try:
                await work()
                result = check.result()
            except (CannotRead, Conflict, NotFound, Unavailable) as error:
                result = Verified(at=time(), problem=str(error))
            except Exception as error:
                log.exception("a check failed", target=check.target)
                problem = f"an answer or an event was not as expected ({type(error).__name__})"
                result = Verified(at=time(), problem=problem)
            if check.is_whole:
                with suppress(Unavailable):
                    await check.graph.store_result(result)
        say = log.warning if result.differences or result.problem else log.info
        # The problem is left out, since a backend's answer may quote an event.
        counts = {"jobs": result.jobs, "differences": result.differences}
        say("catalog checked", target=check.target, **counts, is_whole=not result.problem)
        return result

    def _start(self, work: Coroutine[None, None, Verified]) -> asyncio.Task[Verified]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


async def _close_after(task: asyncio.Task[Verified], check: Verification) -> Verified:
    try:
        return await task
    finally:
        await check.close()


async def _reports(
    check: Verification, task: asyncio.Task[Verified], *, is_healed: bool
) -> AsyncGenerator[VerifyReport]:
    while not task.done():
        yield check.progress
        await asyncio.wait([task], timeout=_REPORT_SECONDS)
    result = task.result()
    if result.jobs or result.differences or not result.problem:
        differences = check.differences(is_healed=is_healed)
        while page := [*islice(differences, _DIFFERENCES_PER_REPORT)]:
            yield VerifyReport(differences=page)
        yield VerifyReport(notes=check.notes)

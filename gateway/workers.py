"""Keeping the event loop free: a helper process for large events, and turns in long loops.

For a large event a thread would not do: the JSON decoder holds the interpreter lock throughout.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from time import monotonic
from typing import TypeVar, TypeVarTuple

LARGE_EVENT_BYTES = 256 * 1024
_IDLE_SECONDS = 30
_TURN_SECONDS = 0.002

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class LoopTurns:
    """Lets other tasks run every few milliseconds during a long loop that awaits nothing else."""

    def __init__(self) -> None:
        self._ends_at = monotonic() + _TURN_SECONDS

    async def give_way_if_due(self) -> None:
        if monotonic() > self._ends_at:
            await asyncio.sleep(0)
            self._ends_at = monotonic() + _TURN_SECONDS


class WorkerDied(Exception):
    """The helper process ended in mid-task, most likely for lack of memory."""


class Worker:
    """Runs one task at a time, which bounds memory; the process exists only while in use."""

    def __init__(self, niceness: int = 0) -> None:
        """`niceness` is how far the work gives way to the small events on the loop."""
        self._niceness = niceness
        self._pool: ProcessPoolExecutor | None = None
        self._turn = asyncio.Lock()
        self._retirement: asyncio.TimerHandle | None = None

    async def run(
        self, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        """Call a module-level function there. Arguments, result and exceptions must pickle."""
        loop = asyncio.get_running_loop()
        async with self._turn:
            if self._retirement:
                self._retirement.cancel()
            if self._pool is None:
                self._pool = ProcessPoolExecutor(
                    1, multiprocessing.get_context("spawn"), _set_up_process, (self._niceness,)
                )
            try:
                return await loop.run_in_executor(self._pool, _call, function, arguments)
            except BrokenProcessPool as error:
                self.close()
                raise WorkerDied("the process that handles large events died") from error
            except OSError:
                self.close()  # a pool whose process could not start would keep the task
                raise
            finally:
                self._retirement = loop.call_later(_IDLE_SECONDS, self.close)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None


def _call(function: Callable[[*_Arguments], _Result], arguments: tuple[*_Arguments]) -> _Result:
    # A decoded event has no cycles, and scanning its millions of objects is a third of the work.
    gc.disable()
    try:
        return function(*arguments)
    finally:
        gc.enable()


def _set_up_process(niceness: int) -> None:
    # Signals sent to the whole group are for the gateway, which still needs us while it drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(niceness)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)

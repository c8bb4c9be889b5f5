"""The last minutes of each target's rate and backlog, so that a page just opened has a past."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping

import structlog
from msgspec import Struct

from gateway.admin.runtime import Runtime
from gateway.buffer.admin import Backlog
from gateway.buffer.protocol import Unavailable

INTERVAL_SECONDS = 5
SAMPLES_KEPT = 60

log = structlog.get_logger()


class Sample(Struct, frozen=True, gc=False):
    at: float
    rate: float
    """Events delivered per second since the sample before."""
    pending: int


class Sampler:
    def __init__(self) -> None:
        self.samples: dict[str, deque[Sample]] = {}
        self._before: Mapping[str, Backlog] = {}
        self._before_at = 0.0

    async def run(self, runtime: Runtime) -> None:
        while True:
            try:
                self.record((await runtime.buffer_admin.status()).targets, time.time())
            except Unavailable:
                pass  # The gap shows in the samples' times, and /readyz tells why.
            except Exception:
                log.exception("could not sample the backlog")
            await asyncio.sleep(INTERVAL_SECONDS)

    def record(self, targets: Mapping[str, Backlog], at: float) -> None:
        self.samples = {
            name: self.samples.get(name) or deque(maxlen=SAMPLES_KEPT) for name in targets
        }
        elapsed = at - self._before_at
        for name, backlog in targets.items():
            delivered = backlog.delivered - self._before.get(name, backlog).delivered
            rate = delivered / elapsed if delivered > 0 and elapsed > 0 else 0.0
            self.samples[name].append(Sample(at, rate, backlog.pending))
        self._before, self._before_at = targets, at

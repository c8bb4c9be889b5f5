"""What the admin API knows of the running gateway."""

from collections.abc import AsyncGenerator, Callable
from typing import Protocol

from prometheus_client import CollectorRegistry

from gateway.admin.waiting import with_waits
from gateway.buffer.admin import BufferAdmin, StoredEvent
from gateway.config.root import Config
from gateway.delivery.health import Health
from gateway.delivery.loop import TargetLoop
from gateway.discovery.summary import IndexSummary
from gateway.ingest.kafka.status import ReceiverStatus
from gateway.ingest.refusal import RefusalNote
from gateway.transform.pipeline import Pipeline
from gateway.workers import Worker


class Runtime(Protocol):
    @property
    def config(self) -> Config:
        """The config in force, which a reload replaces: read it anew for each request."""

    @property
    def buffer_admin(self) -> BufferAdmin: ...

    @property
    def buffer_identity(self) -> str: ...

    @property
    def registry(self) -> CollectorRegistry: ...

    @property
    def config_problem(self) -> str | None:
        """Why the last reload failed, or what needs a restart."""

    @property
    def worker(self) -> Worker: ...

    @property
    def ask_leader(self) -> Callable[[bytes], AsyncGenerator[bytes]] | None:
        """Takes a request to the replica that delivers. None where this is that replica."""

    @property
    def forwarding_secret(self) -> str:
        """Lets through the other replicas' requests, which this process puts to itself."""

    def health(self) -> dict[str, Health]: ...

    def refusals(self) -> list[RefusalNote]:
        """Return the latest refusals, newest first."""

    def receivers(self) -> dict[str, ReceiverStatus]: ...

    def indexes(self) -> list[IndexSummary]: ...

    def delivery(self, target: str) -> TargetLoop:
        """Raises `NotFound`."""

    def pipeline(self, target: str) -> Pipeline:
        """Return the pipeline of a target that is in `config`."""

    async def run_state(self, target: str, key: str) -> bytes | None:
        """Return what a target in `config` remembers under the key. Raises `Unavailable`."""

    async def render_metrics(self) -> bytes: ...


async def with_live_waits(events: list[StoredEvent], runtime: Runtime) -> list[StoredEvent]:
    orderings = {name: runtime.pipeline(name).order for name in runtime.config.targets}
    return await with_waits(events, runtime.buffer_admin, orderings.get)

from prometheus_client import CollectorRegistry

from gateway.buffer.admin import DeadLetterQuery
from gateway.buffer.factory import open_buffer
from gateway.config.root import Config
from gateway.service.routing import Routing
from gateway.workers import Worker
from tests.buffer.support import backlog_becomes, record, record_of


class Rig:
    """The gateway from the buffer onwards, delivering over real sockets."""

    @classmethod
    async def start(cls, path, targets):
        rig = cls()
        config = Config.model_validate({"buffer": {"path": path}, "targets": targets})
        rig.registry, rig.worker = CollectorRegistry(), Worker()
        rig.buffer = await open_buffer(config)
        rig.routing = Routing(rig.buffer, rig.worker, rig.registry, lambda: False)
        await rig.routing.adopt(rig.routing.plan(config))
        return rig

    async def close(self):
        await self.routing.close()
        await self.buffer.close()
        self.worker.close()

    async def send(self, jobs, numbers=(0,), table=None, **overrides):
        """Each job writes a table of its own, unless one is given for them all."""
        await self.buffer.append(
            [record(job, n, **writing(table or job) | overrides) for n in numbers for job in jobs]
        )

    async def accept(self, events):
        await self.buffer.append([*map(record_of, events)])

    async def drained(self, target="a"):
        await backlog_becomes(self.buffer, target, pending=0)

    async def letters(self):
        return await self.buffer.admin.dead_letters(DeadLetterQuery(), 10_000)

    def health(self, target="a"):
        return self.routing.loops[target].health

    def metric(self, name, target="a", **labels):
        return self.registry.get_sample_value(
            f"lineage_gateway_{name}", {"target": target, **labels}
        )


def writing(table):
    return {"inputs": [], "outputs": [{"namespace": "postgres://db.example:5432", "name": table}]}


def jobs(count, prefix="job"):
    return [f"{prefix}-{n}" for n in range(count)]

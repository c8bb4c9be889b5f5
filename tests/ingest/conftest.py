import asyncio

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry

from gateway.buffer.protocol import Receipt
from gateway.config.root import Config
from gateway.events.codec import decode
from gateway.events.packing import unpack
from gateway.ingest.http.routes import HttpIngest
from tests.ingest.helpers import as_bytes


class Port:
    """The ingest routes on a real socket, in this process, with a list for a buffer."""

    def __init__(self, config):
        self.records = []
        self.fault = lambda records: None
        self.syncing = asyncio.Event()
        self.syncing.set()
        self.registry = CollectorRegistry()
        self.receiver = HttpIngest(config, self, self.registry)
        self.client = None

    async def append(self, records):
        if error := self.fault(records):
            raise error
        await self.syncing.wait()
        self.records += records
        return [Receipt(str(len(self.records))) for _ in records]

    @property
    def bodies(self):
        return [unpack(record.packed) for record in self.records]

    @property
    def events(self):
        return [decode(body) for body in self.bodies]

    def reload(self, **config):
        self.receiver.prepare(_config(config))()

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"lineage_gateway_{name}", labels)

    async def post(self, event, key=None, path="/api/v1/lineage", headers=None):
        """Return the status and the document of the answer."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        body = event if hasattr(event, "__aiter__") else as_bytes(event)
        self.response = response = await self.client.post(path, data=body, headers=headers)
        return response.status, await response.json()


def _config(settings):
    return Config(targets={"log": {"type": "file", "path": "unused.jsonl"}}, **settings)


@pytest.fixture
async def port(aiohttp_client, aiohttp_server):
    made = []

    async def start(**config):
        made.append(Port(_config(config)))
        app = web.Application()
        made[-1].receiver.add_routes(app)
        made[-1].client = await aiohttp_client(await aiohttp_server(app, auto_decompress=False))
        return made[-1]

    yield start
    for each in made:
        await each.receiver.close()


@pytest.fixture
async def upload():
    """`await upload(port, headers)` sends only a request's head; the test sends the rest."""
    writers = []

    async def begin(port, headers, path="/api/v1/lineage"):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writers.append(writer)
        lines = [f"POST {path} HTTP/1.1", "Host: localhost"]
        lines += (f"{name}: {value}" for name, value in headers.items())
        writer.write("\r\n".join([*lines, "", ""]).encode("latin-1"))
        return reader, writer

    yield begin
    for writer in writers:
        writer.transport.abort()

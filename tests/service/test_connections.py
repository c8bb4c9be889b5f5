"""Connections that hold a file and ask for nothing, with the deadline shortened."""

import asyncio
import contextlib
import resource
import ssl

import pytest
import trustme
import uvloop
from aiohttp import web

from gateway.config.loading import load
from gateway.service import connections, run
from gateway.service.listener import Listener
from tests.ingest.helpers import status_of
from tests.support.gateway import Gateway
from tests.support.waiting import until

SECONDS = 0.3
POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}"
GET = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
AUTHORITY = trustme.CA()


class Port:
    def __init__(self, uses_tls):
        self.server_tls = self.client_tls = None
        if uses_tls:
            self.server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            AUTHORITY.issue_cert("127.0.0.1").configure_cert(self.server_tls)
            self.client_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            AUTHORITY.configure_trust(self.client_tls)
        self._writers = []

    async def serve(self, scenario):
        async def take(request):
            await request.read()
            return web.Response()

        listener = Listener(web.Application(), lambda: None)
        listener.app.router.add_post("/", take)
        url = await listener.start("server", "127.0.0.1", 0, self.server_tls)
        self._number = int(url.rpartition(":")[2])
        try:
            async with asyncio.timeout(20):
                await scenario(self)
        finally:
            for writer in self._writers:
                writer.transport.abort()
            await listener.close()

    async def connect(self, data=b"", *, handshake=True):
        tls = self.client_tls if handshake else None
        reader, writer = await asyncio.open_connection("127.0.0.1", self._number, ssl=tls)
        self._writers.append(writer)
        writer.write(data)
        return reader, writer

    async def outlast_a_deadline(self):
        await closed((await self.connect())[0])


async def closed(reader):
    with contextlib.suppress(OSError):
        await reader.read()


@pytest.fixture(params=[False, True], ids=["plain", "tls"])
def on_port(request, monkeypatch):
    """Runs a scenario on the loop that the gateway uses, which does TLS its own way."""
    monkeypatch.setattr(connections, "HEADER_SECONDS", SECONDS)
    return lambda scenario: uvloop.run(Port(request.param).serve(scenario))


def test_connections_that_send_no_whole_request_are_closed(on_port):
    async def scenario(port):
        opened = [await port.connect(data) for data in (b"", POST[:20], GET)]
        opened.append(await port.connect(handshake=False))
        if port.client_tls:
            opened.append(await port.connect(b"\x16\x03\x01\x02\x00\x01", handshake=False))
        for reader, _ in opened:
            await closed(reader)
            assert reader.at_eof() or reader.exception()

    on_port(scenario)


def test_a_header_that_trickles_in_after_a_request_gains_no_time(on_port):
    async def scenario(port):
        reader, writer = await port.connect(POST)
        assert await status_of(reader) == 200
        writer.write(b"POST / HTTP/1.1\r\nX: ")
        closing = asyncio.create_task(closed(reader))
        while not closing.done():
            writer.write(b"x")
            await asyncio.wait([closing], timeout=SECONDS / 10)

    on_port(scenario)


def test_a_producer_may_idle_and_take_its_time_over_a_body(on_port):
    async def scenario(port):
        reader, writer = await port.connect(POST[:-1])
        await port.outlast_a_deadline()
        writer.write(POST[-1:])
        assert await status_of(reader) == 200
        await port.outlast_a_deadline()
        writer.write(POST)
        assert await status_of(reader) == 200

    on_port(scenario)


async def test_the_soft_limit_on_files_is_raised(tmp_path, backend):
    running = Gateway(tmp_path, {"targets": {"a": (await backend()).target()}})
    try:
        await running.start(["sh", "-c", 'ulimit -Sn 200 && exec "$@"', "sh"])
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        assert await running.metric("process_max_fds") == hard
    finally:
        await running.close()


async def test_the_admin_port_is_not_ready_before_the_ingest_port_listens(tmp_path, monkeypatch):
    asked, may_listen, start = asyncio.Event(), asyncio.Event(), Listener.start

    async def start_late(self, key, *arguments):
        if key == "server":
            asked.set()
            await may_listen.wait()
        return await start(self, key, *arguments)

    monkeypatch.setattr(Listener, "start", start_late)
    monkeypatch.setattr(run, "_tune_collector", lambda: None)
    monkeypatch.chdir(tmp_path)
    files = Gateway(tmp_path, {"targets": {"a": {"type": "file", "path": "events.jsonl"}}})
    serving = asyncio.create_task(run._serve(files.config_file, load(files.config_file)))

    async def is_ready():
        async with files.session.get(f"{files.admin_url}/readyz") as response:
            return response.status == 200

    try:
        await asked.wait()
        assert not await is_ready()
        may_listen.set()
        await until(is_ready)
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        await files.close()

"""A forward proxy on loopback, which reaches only loopback."""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from urllib.parse import quote

from yarl import URL

from tests.clients.servers import raw_server, read_request

PASSWORD = "medlar/jelly @é#1"
BASIC = b64encode(f"ada:{PASSWORD}".encode()).decode()


@asynccontextmanager
async def forward_proxy(tls=None):
    """Yields `address`, `url` with the right credentials, and the `heads` of the requests."""
    heads = []

    async def converse(reader, writer):
        if tls:
            await writer.start_tls(tls)
        head, body = await read_request(reader)
        heads.append(head.decode())
        method, target, _ = heads[-1].split(" ", 2)
        if f"\r\nProxy-Authorization: Basic {BASIC}\r\n" not in heads[-1]:
            writer.write(b"HTTP/1.1 407 X\r\nContent-Length: 0\r\n\r\n")
            return
        url = URL(f"//{target}" if method == "CONNECT" else target)
        assert url.host, "a proxy must be told the whole URL"
        try:
            answers, onward = await asyncio.open_connection("127.0.0.1", url.port)
        except OSError:
            writer.write(b"HTTP/1.1 502 X\r\nContent-Length: 0\r\n\r\n")
            return
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            kept = [each for each in heads[-1].split("\r\n")[1:] if not each.startswith("Proxy-")]
            lines = [f"{method} {url.raw_path_qs} HTTP/1.1", "Connection: close", *kept]
            onward.write("\r\n".join(lines).encode() + body)
        await asyncio.gather(_copy(reader, onward), _copy(answers, writer))

    async with raw_server(converse) as url:
        address = url.removeprefix("http://")
        url = f"{'https' if tls else 'http'}://ada:{quote(PASSWORD, safe='')}@{address}"
        yield SimpleNamespace(address=address, url=url, heads=heads)


async def _copy(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
    finally:
        writer.close()

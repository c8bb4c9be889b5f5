"""Loopback servers for the outbound side: raw sockets, TLS and an authorization server."""

import asyncio
import base64
import re
import socket
import ssl
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import unquote_plus

import trustme
from aiohttp import web

from tests.support.backend import Backend

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CLIENT_ID = "gate:way"
CLIENT_SECRET = "quince & +medlar/é"


async def read_request(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


@asynccontextmanager
async def raw_server(converse):
    """Runs `converse(reader, writer)` on each connection and then hangs up. Yields the URL."""
    tasks = []

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        try:
            await converse(reader, writer)
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


def answering(answer, then_hang=False):
    async def converse(reader, writer):
        await read_request(reader)
        writer.write(answer)
        await (asyncio.Event().wait() if then_hang else writer.drain())

    return raw_server(converse)


@contextmanager
def never_connecting():
    """A port whose queue of connections is full, so that the kernel ignores new ones."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            yield f"http://127.0.0.1:{address[1]}"


def resolve_nothing(monkeypatch):
    def getaddrinfo(*arguments, **keywords):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


class Authority:
    """A certificate authority, with its files as a `tls` block names them."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self._ca = trustme.CA()
        self.trust = {"ca_file": str(directory / "ca.pem")}
        self.identity = {key: str(directory / key) for key in ("cert_file", "key_file")}
        client = self._ca.issue_cert("gateway.example")
        self._ca.cert_pem.write_to_path(self.trust["ca_file"])
        client.cert_chain_pems[0].write_to_path(self.identity["cert_file"])
        client.private_key_pem.write_to_path(self.identity["key_file"])

    async def secure(self, server, name="127.0.0.1", client_certificates=False):
        """Restart a stand-in with TLS."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._ca.issue_cert(name).configure_cert(context)
        if client_certificates:
            self._ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        await server.stop()
        server.url = server.url.replace("http:", "https:")
        return await server.start(context)


class TokenServer(Backend):
    """Grants tokens to one client, whose secret it takes in the header or in the form."""

    path = "/token"

    def __init__(self, secret_in="header", expires_in=1000):
        super().__init__()
        self.secret_in = secret_in
        self.expires_in = expires_in
        self.forms = []
        self.issued = []
        self.open = asyncio.Event()
        self.open.set()

    def auth(self, **settings):
        own = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return {"type": "oauth2", "token_url": self.url + self.path, **own, **settings}

    async def receive(self, request):
        form = dict(await request.post())
        self.forms.append(form)
        await self.open.wait()
        if self.fault:
            return self.fault(form)
        given = [form.get("client_id"), form.get("client_secret")]
        if self.secret_in == "header":
            pair = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
            given = [unquote_plus(part) for part in pair.split(":")]
        if given != [CLIENT_ID, CLIENT_SECRET] or form["grant_type"] != "client_credentials":
            return web.json_response({"error": "invalid_client", "given": given}, status=401)
        self.issued.append(f"granted-{len(self.issued)}-of-the-orchard")
        lifetime = {"expires_in": self.expires_in} if self.expires_in else {}
        return web.json_response({"access_token": self.issued[-1], **lifetime})


class Guarded(Backend):
    """Takes only the Bearer tokens in a list, and repeats any other in its refusal."""

    def __init__(self, tokens):
        super().__init__()
        self.tokens = tokens

    def judge(self, request, document):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return None if token in self.tokens else web.Response(status=401, text=f"who is {token}?")

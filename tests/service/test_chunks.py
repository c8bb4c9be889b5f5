"""What `handle_chunked` assumes of aiohttp. Check it before raising aiohttp's cap."""

import asyncio

from aiohttp import web

from tests.support.waiting import until


async def test_aiohttp_queues_a_broken_chunk_privately_and_leaves_the_body_open(aiohttp_raw_server):
    requests, over = [], asyncio.Event()

    async def handle(request):
        requests.append(request)
        await over.wait()
        return web.Response()

    server = await aiohttp_raw_server(handle)
    _, writer = await asyncio.open_connection(server.host, server.port)
    try:
        writer.write(b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n")
        (request,) = await until(lambda: requests)
        assert not request.protocol._messages
        writer.write(b"pears\r\n")
        await until(lambda: request.protocol._messages or request.content.exception())
        assert request.content.exception() is None, "aiohttp now fails the body: delete chunks.py"
        assert not request.content.is_eof()
    finally:
        over.set()
        writer.close()

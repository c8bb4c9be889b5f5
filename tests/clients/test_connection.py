"""HTTP/1.1's framing: every answer must meet its own request."""

import asyncio

import pytest
from yarl import URL

from gateway.clients.failures import Broken, Unreachable
from gateway.clients.transport import Transport
from tests.clients.servers import OK, answering, raw_server, read_request

REFUSED = b"HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture
async def post():
    transport = Transport(connections=1, timeout_seconds=60)
    yield lambda url, body=b"{}", headers=None: transport.exchange(
        "POST", URL(url), headers, body, 100
    )
    await transport.close()


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + OK,
        b"HTTP/1.0 200 OK\r\n\r\nok",
    ],
)
async def test_an_answer_is_read_however_it_is_framed_and_split(post, answer):
    async def dribble(reader, writer):
        await read_request(reader)
        for byte in answer:
            writer.write(bytes([byte]))
            await asyncio.sleep(0)

    async with raw_server(dribble) as url:
        reply = await post(url)
    assert (reply.status, reply.body, reply.complete) == (200, b"ok", True)
    assert "Link" not in reply.headers


@pytest.mark.parametrize(
    "answer",
    [OK + REFUSED, OK.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)],
)
async def test_a_connection_is_not_used_after_surplus_bytes_or_a_goodbye(post, answer):
    connections = []

    async def converse(reader, writer):
        connections.append(await read_request(reader))
        writer.write(answer)
        await read_request(reader)
        writer.write(REFUSED)

    async with raw_server(converse) as url:
        assert [(await post(url)).status for _ in range(2)] == [200, 200]
    assert len(connections) == 2


async def test_the_start_of_a_surplus_answer_is_not_completed_for_the_next_request(post):
    async def converse(reader, writer):
        await read_request(reader)
        writer.write(OK + REFUSED[:11])
        await read_request(reader)
        writer.write(REFUSED[11:])

    async with raw_server(converse) as url:
        assert (await post(url)).status == 200
        with pytest.raises(Broken, match="not valid HTTP"):
            await post(url)


async def test_an_answer_before_the_body_is_sent_counts_and_ends_the_connection(post):
    heads = []

    async def refuse_early(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(REFUSED)
        await reader.read(-1)

    async with raw_server(refuse_early) as url:
        assert [(await post(url, bytes(size))).status for size in (50_000_000, 2)] == [413, 413]
    assert len(heads) == 2


async def test_a_cancelled_request_does_not_leave_its_answer_to_the_next(post):
    arrived = asyncio.Event()

    async def converse(reader, writer):
        if (await read_request(reader))[1] == b"slow":
            arrived.set()
            await read_request(reader)
            writer.write(REFUSED)
        writer.write(OK)

    async with raw_server(converse) as url:
        slow = asyncio.create_task(post(url, b"slow"))
        await arrived.wait()
        slow.cancel()
        assert (await post(url)).status == 200


async def test_endless_headers_are_cut_off(post):
    async with answering(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 100_000, True) as url:
        with pytest.raises(Broken, match="not valid HTTP"):
            await post(url)


async def test_a_header_cannot_smuggle_another(post):
    async with answering(OK) as url:
        with pytest.raises(Unreachable, match="control character"):
            await post(url, headers={"Authorization": "a\r\nX-Other: b"})

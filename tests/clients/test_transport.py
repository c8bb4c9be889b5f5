import asyncio
import contextlib
import gc
import gzip
import socket
import struct
import sys
import tracemalloc
import weakref

import pytest
from yarl import URL

from gateway.clients.failures import Broken, TimedOut, Unreachable
from gateway.clients.transport import Transport, may_write
from tests.clients.servers import (
    OK,
    answering,
    never_connecting,
    raw_server,
    read_request,
    resolve_nothing,
)
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.fixture
async def connect():
    """`connect(url)` returns a function that posts there, always through the same transport."""
    made = []

    def make(url, timeout_seconds=60, connections=4):
        transport = Transport(connections=connections, timeout_seconds=timeout_seconds)
        made.append(transport)
        return lambda body=b"{}": transport.exchange("POST", URL(url), None, body, 100)

    yield make
    for each in made:
        await each.close()


def keeping_alive(connections, answer=OK):
    async def converse(reader, writer):
        connections.append(requests := [])
        while True:
            requests.append(await read_request(reader))
            writer.write(answer)

    return raw_server(converse)


async def test_one_connection_carries_bodies_of_any_size(connect):
    bodies = [b"{}", bytes(range(256)) * 12_000, b"[]"]
    async with keeping_alive(connections := []) as url:
        post = connect(url)
        replies = [await post(body) for body in bodies]
    assert {(each.status, each.body, each.complete) for each in replies} == {(200, b"ok", True)}
    assert [[body for _, body in requests] for requests in connections] == [bodies]


async def test_connections_are_limited(connect):
    async with keeping_alive(connections := []) as url:
        post = connect(url, connections=3)
        await asyncio.gather(*(post() for _ in range(12)))
    assert len(connections) == 3


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_neither_redirects_nor_cookies_are_obeyed(connect, status):
    answer = b"HTTP/1.1 %d X\r\nLocation: /b\r\nSet-Cookie: a=b\r\nContent-Length: 0\r\n\r\n"
    async with keeping_alive(connections := [], answer % status) as url:
        post = connect(url.replace("127.0.0.1", "localhost"))
        assert [(await post()).status, (await post()).status] == [status, status]
    (_, (second, _)) = connections[0]
    assert b"cookie" not in second.lower()


async def test_an_endless_answer_is_cut_off(connect):
    hung_up = asyncio.Event()

    async def converse(reader, writer):
        await read_request(reader)
        writer.write(b"HTTP/1.1 500 X\r\n\r\n")
        with contextlib.suppress(ConnectionError):
            for _ in range(10_000):
                writer.write(b"x" * 65536)
                await writer.drain()
            return
        hung_up.set()

    async with raw_server(converse) as url:
        reply = await connect(url)()
        await asyncio.wait_for(hung_up.wait(), 60)
    assert (reply.status, reply.body, reply.complete) == (500, b"x" * 100, False)


@pytest.mark.parametrize(("size", "complete"), [(0, True), (100, True), (101, False)])
async def test_a_body_is_complete_up_to_the_limit(connect, size, complete):
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (size, b"x" * size)
    async with answering(answer) as url:
        reply = await connect(url)()
    assert (len(reply.body), reply.complete) == (min(size, 100), complete)


def gzipped(status, packed):
    head = b"HTTP/1.1 %d X\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n"
    return answering(head % (status, len(packed)) + packed)


async def test_a_gzipped_error_is_read(connect):
    async with gzipped(422, gzip.compress(b"no job")) as url:
        reply = await connect(url)()
    assert (reply.status, reply.body, reply.complete) == (422, b"no job", True)


async def test_an_answer_is_not_inflated_far_beyond_the_limit(connect):
    async with gzipped(500, gzip.compress(b"0" * 50_000_000)) as url:
        tracemalloc.start()
        try:
            reply = await connect(url)()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert (reply.body, reply.complete) == (b"0" * 100, False)
    assert peak < 5_000_000


async def test_the_status_stands_when_the_body_is_not_the_gzip_it_claims_to_be(connect):
    async with gzipped(201, b"plain words") as url:
        reply = await connect(url)()
    assert (reply.status, reply.complete) == (201, False)


async def test_folded_and_long_headers_are_read(connect):
    more = b"\r\nX-Note: pears\r\n and quinces\r\nX-Policy: %s\r\n" % (b"p" * 20_000)
    async with answering(OK.replace(b"\r\n", more, 1)) as url:
        reply = await connect(url)()
    assert (reply.status, reply.body, reply.headers["x-note"]) == (200, b"ok", "pears and quinces")


async def test_what_a_server_says_on_an_idle_connection_answers_no_request(connect):
    idle, spoken = asyncio.Event(), asyncio.Event()

    async def converse(reader, writer):
        await read_request(reader)
        writer.write(OK)
        if not idle.is_set():
            await idle.wait()
            writer.write(b"HTTP/1.1 408 X\r\nContent-Length: 0\r\n\r\n")
            spoken.set()
        await reader.read()

    async with raw_server(converse) as url, answering(OK) as elsewhere:
        post = connect(url)
        await post()
        idle.set()
        await spoken.wait()
        await connect(elsewhere)()  # by its end, the loop has read what was said before
        assert (await post()).status == 200


@pytest.mark.parametrize("ending", ["hangs up", "stops reading", "breaks off", "not HTTP"])
async def test_a_failed_request_leaves_no_body_to_the_garbage_collector(connect, ending):
    async def converse(reader, writer):
        if ending == "stops reading":
            await asyncio.Event().wait()
        await read_request(reader)
        writer.write({"breaks off": OK[:-1], "not HTTP": b"pears\r\n\r\n"}.get(ending, b""))

    body = bytes(8_000_000)
    references = sys.getrefcount(body)
    gc.disable()
    try:
        async with raw_server(converse) as url:
            with contextlib.suppress(Broken, TimedOut):
                await connect(url, timeout_seconds=0.2 if ending == "stops reading" else 60)(body)
        await until(lambda: sys.getrefcount(body) == references, seconds=5)
    finally:
        gc.enable()


async def test_a_request_leaves_no_task_to_the_garbage_collector(connect):
    gc.disable()
    try:
        async with answering(OK) as url:
            task = asyncio.create_task(connect(url)())
            assert (await task).status == 200
        task = weakref.ref(task)
        await until(lambda: task() is None, seconds=5)
    finally:
        gc.enable()


def test_a_transport_needs_no_event_loop_and_no_closing_until_it_is_used(recwarn):
    Transport(connections=1, timeout_seconds=60)
    assert not recwarn.list


@pytest.mark.parametrize("then_hang", [False, True])
async def test_the_status_stands_when_the_body_breaks_off(connect, then_hang):
    async with answering(b"HTTP/1.1 201 X\r\nContent-Length: 9\r\n\r\nhalf", then_hang) as url:
        reply = await connect(url, timeout_seconds=1)()
    assert (reply.status, reply.complete) == (201, False)


@pytest.mark.parametrize("reset", [False, True])
async def test_a_pool_of_stale_connections_costs_no_request(connect, reset):
    async def answer_once(reader, writer):
        await read_request(reader)
        writer.write(OK)
        await read_request(reader)
        if reset:
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    async with raw_server(answer_once) as url:
        post = connect(url)
        await asyncio.gather(*(post() for _ in range(4)))
        assert [(await post()).status for _ in range(4)] == [200] * 4


async def test_a_body_that_breaks_every_connection_is_tried_on_one_new_one(connect):
    seen = []

    async def converse(reader, writer):
        while (body := (await read_request(reader))[1]) != b"fatal":
            writer.write(OK)
        seen.append(body)

    async with raw_server(converse) as url:
        post = connect(url)
        await asyncio.gather(*(post() for _ in range(4)))
        with pytest.raises(Broken, match="closed the connection without answering"):
            await post(b"fatal")
    assert len(seen) == 2


async def test_an_answer_that_is_not_http(connect):
    async with answering(b"SSH-2.0-Orchard\r\n\r\n") as url:
        with pytest.raises(Broken, match="not valid HTTP") as caught:
            await connect(url)()
    assert caught.value.__cause__ is None, "aiohttp's error would show the request's headers"


async def test_a_timeout_on_a_used_connection_is_not_retried(connect):
    seen = []

    async def converse(reader, writer):
        while True:
            seen.append(await read_request(reader))
            writer.write(OK if len(seen) == 1 else b"")

    async with raw_server(converse) as url:
        post = connect(url, timeout_seconds=1)
        await post()
        with pytest.raises(TimedOut, match="within 1 s"):
            await post()
    assert len(seen) == 2


async def test_a_connect_timeout_is_not_a_timeout_of_the_request(connect):
    with never_connecting() as url, pytest.raises(Unreachable, match="cannot connect") as caught:
        await connect(url, timeout_seconds=0.2)()
    assert caught.value.stage == "connection"


async def test_a_refused_connection(connect):
    with pytest.raises(Unreachable, match=r"127\.0\.0\.1:\d+: Connection refused") as caught:
        await connect(f"http://127.0.0.1:{free_port()}")()
    assert caught.value.stage == "connection"


async def test_an_unknown_name(connect, monkeypatch):
    resolve_nothing(monkeypatch)
    with pytest.raises(Unreachable, match=r"resolve catalog\.invalid: Name or service") as caught:
        await connect("http://catalog.invalid")()
    assert caught.value.stage == "dns"


async def test_a_name_too_long_to_be_looked_up(connect):
    with pytest.raises(Unreachable) as caught:
        await connect(f"http://{'a' * 64}.invalid")()
    assert caught.value.stage == "dns"


async def test_a_closed_transport_opens_no_connection():
    transport = Transport(connections=1, timeout_seconds=60)
    await transport.close()
    async with answering(OK) as url:
        with pytest.raises(Unreachable, match="closed"):
            await transport.exchange("GET", URL(url), None, None, 100)


@pytest.mark.parametrize(
    ("answer", "status", "body"),
    [
        (OK, 200, b"ok"),
        (b"HTTP/1.1 204 No Content\r\n\r\n", 204, b""),
        (b"HTTP/1.1 201 \r\ncontent-length: 0\r\n\r\n", 201, b""),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + OK, 200, b"ok"),
        (
            b"HTTP/1.1 422 X\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"2;x=y\r\nno\r\n4\r\n job\r\n0\r\nTrailer: t\r\n\r\n",
            422,
            b"no job",
        ),
    ],
)
async def test_each_framing_leaves_the_connection_usable(connect, answer, status, body):
    async with keeping_alive(connections := [], answer) as url:
        post = connect(url)
        replies = [await post(), await post()]
    assert {(each.status, each.body, each.complete) for each in replies} == {(status, body, True)}
    assert len(connections) == 1


async def test_the_request_names_host_path_and_query(connect):
    async with keeping_alive(connections := []) as url:
        await connect(f"{url}/pre fix/梨?action=ingest")()
    head, _ = connections[0][0]
    assert head.startswith(b"POST /pre%20fix/%E6%A2%A8?action=ingest HTTP/1.1\r\n")
    assert f"\r\nHost: {url.removeprefix('http://')}\r\n".encode() in head


@pytest.mark.parametrize("ending", ["timed out", "cut off"])
async def test_no_request_gets_the_answer_to_an_abandoned_one(connect, ending):
    late = b"HTTP/1.1 422 X\r\nContent-Length: 0\r\n\r\n"

    async def converse(reader, writer):
        while (await read_request(reader))[1] != b"first":
            writer.write(OK)
        if ending == "cut off":
            writer.write(b"HTTP/1.1 500 X\r\nContent-Length: %d\r\n\r\n" % (200 + len(late)))
            writer.write(b"x" * 200)
        await read_request(reader)
        writer.write(late)

    async with raw_server(converse) as url:
        post = connect(url, timeout_seconds=1 if ending == "timed out" else 60, connections=1)
        with contextlib.suppress(TimedOut):
            await post(b"first")
        assert (await post()).status == 200


@pytest.mark.parametrize("allowed_writes", [0, 1])
async def test_no_write_is_made_once_the_lease_has_lapsed(connect, allowed_writes):
    received, ended = bytearray(), asyncio.Event()

    async def read_all(reader, _):
        received.extend(await reader.read())
        ended.set()

    answers = iter([True] * allowed_writes)
    may_write.set(lambda: next(answers, False))
    async with raw_server(read_all) as url:
        with pytest.raises(Unreachable, match="lease has lapsed"):
            await connect(url)(b"\1" * 1024**2)
        await ended.wait()
    assert received.count(1) <= allowed_writes * 256 * 1024

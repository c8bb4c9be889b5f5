import asyncio
import socket
import subprocess
import sys
import threading

import pytest
import uvloop
from yarl import URL

from gateway.clients.failures import Unreachable
from gateway.clients.transport import Transport
from tests.clients.servers import OK, answering
from tests.support.waiting import until

SLOW_TARGETS = 50
"""More than any pool of the event loop has threads."""


@pytest.fixture
def stuck(monkeypatch):
    """The look-ups of names under .invalid, none of which ends before the test does."""
    names, over, look_up = [], threading.Event(), socket.getaddrinfo

    def getaddrinfo(host, *arguments, **keywords):
        if not host.endswith(".invalid"):
            return look_up(host, *arguments, **keywords)
        names.append(host)
        over.wait()
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield names
    over.set()


def post(transport, url):
    return asyncio.create_task(transport.exchange("POST", URL(url), None, b"{}", 100))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_slow_look_ups_delay_no_other_target(stuck, run):
    async def main():
        quick, *slow = (
            Transport(connections=1, timeout_seconds=60) for _ in range(SLOW_TARGETS + 1)
        )
        waiting = [post(each, f"http://slow-{n}.invalid") for n, each in enumerate(slow)]
        await until(lambda: len(stuck) == SLOW_TARGETS)
        async with answering(OK) as url:
            assert (await post(quick, url.replace("127.0.0.1", "localhost"))).status == 200
        assert not any(each.done() for each in waiting)
        for each in (quick, *slow):
            await each.close()
        failures = await asyncio.gather(*waiting, return_exceptions=True)
        assert {str(each) for each in failures} == {"the client is closed"}

    run(main())


async def test_retries_share_the_look_up_that_is_under_way(stuck):
    transport = Transport(connections=4, timeout_seconds=0.02)
    for _ in range(5):
        with pytest.raises(Unreachable, match="cannot connect"):
            await post(transport, "http://slow.invalid")
    await until(lambda: stuck)
    await transport.close()
    assert stuck == ["slow.invalid"]


def test_a_look_up_does_not_keep_the_process_alive():
    program = """
import asyncio, socket, threading
from gateway.clients.resolver import ThreadResolver

begun = threading.Event()
socket.getaddrinfo = lambda *_: begun.set() or threading.Event().wait()

async def main():
    asyncio.create_task(ThreadResolver().resolve("slow.invalid"))
    await asyncio.to_thread(begun.wait)

asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0

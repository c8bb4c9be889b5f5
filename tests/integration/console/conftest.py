"""The console in headless Chromium, against real processes on each of the buffers."""

import asyncio

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.gateway import Gateway
from tests.support.postgres import Postgres
from tests.support.tools import program
from tests.support.waiting import until

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def buffer(request):
    if request.param == "sqlite":
        return {"type": "sqlite"}
    return request.getfixturevalue("postgres").buffer()


@pytest.fixture
def gateway(gateway, buffer):
    """On PostgreSQL it gives a follower, whose `write_config` also writes that of its `leader`."""

    async def start(**config):
        config = {"buffer": buffer, **config}
        if buffer["type"] == "sqlite":
            return await gateway(**config)
        both = await asyncio.gather(gateway(**config), gateway(**config))

        async def leader_first():
            delivering = [await each.metric("delivering") for each in both]
            return any(delivering) and (both if delivering[0] else both[::-1])

        def write_both(**config):
            for each in both:
                Gateway.write_config(each, **config)

        leader, follower = await until(leader_first)
        follower.leader, follower.write_config = leader, write_both
        return follower

    return start


@pytest.fixture
async def visit():
    """`await visit(process)` opens its console. Any script error or foreign request fails."""
    faults = []

    def note_violation(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    async def open_console(process, fragment="", **options):
        def note_foreign(request):
            if not request.url.removeprefix("blob:").startswith(process.admin_url):
                faults.append(request.url)

        page = await browser.new_page(**{"viewport": {"width": 1400, "height": 900}, **options})
        page.on("pageerror", faults.append)
        page.on("console", note_violation)
        page.on("request", note_foreign)
        await page.goto(f"{process.admin_url}/{fragment}")
        return page

    path = program("chromium", "install-chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield open_console
        await browser.close()
    assert faults == []

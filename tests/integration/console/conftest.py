"""The console in headless Chromium, against the real process on each of its buffers."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.integration.kafka_broker import KafkaBroker
from tests.support.tools import program

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with KafkaBroker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture(params=["sqlite", "kafka"])
def buffer(request):
    if request.param == "sqlite":
        return {"type": "sqlite"}
    patience = {"write_timeout_seconds": 30, "session_timeout_seconds": 9}
    return request.getfixturevalue("broker").buffer(partitions=1, **patience)


@pytest.fixture
def delivered(buffer):
    """What the page calls a delivered event. Kafka does not tell one from a skipped one."""
    return "done" if buffer["type"] == "kafka" else "delivered"


@pytest.fixture
def gateway(gateway, buffer):
    return lambda **config: gateway(**{"buffer": buffer, **config})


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

"""One opened event: its names and its payloads."""

import json
import re
from pathlib import Path

from playwright.async_api import expect

from tests.integration.console.support import (
    NARROW,
    REWRITE,
    name_rows,
    only_sqlite,
    opened,
    rows,
    tab,
)
from tests.standins.datahub import DataHub
from tests.standins.marquez import Marquez
from tests.support.events import facet, run_event


def tables(count):
    return [{"namespace": "postgres://db:5432", "name": f"farm.public.t{n}"} for n in range(count)]


async def test_names_are_those_in_the_payload(visit, gateway, backend):
    hub, marquez = await backend(DataHub), await backend(Marquez)
    process = await gateway(targets={"hub": hub.target(), "marquez": marquez.target()})
    odd = {"namespace": "kafka://one:9092,two:9092", "name": "pears"}
    await process.accept(run_event(inputs=[odd], outputs=tables(1)))
    await process.drained()
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    names = opened(page).locator(".renamed")
    await expect(names.last).to_contain_text("urn:li:dataset:")
    inputs, outputs, _ = hub.lineage()
    assert await names.locator("b").all_text_contents() == [*inputs, *outputs]
    await tab(page, "marquez").click()
    [sent] = marquez.events[0]["inputs"]
    assert sent["namespace"] != odd["namespace"]
    await expect(names.first).to_have_text(sent["name"] + sent["namespace"])


@only_sqlite
async def test_every_name_of_a_wide_event_can_be_reached(visit, gateway, backend):
    target = (await backend()).target()
    process = await gateway(targets={"hub": target}, rewrite=REWRITE)
    await process.accept(run_event(inputs=tables(20_000), outputs=[]))
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    event = opened(page)
    await expect(event).to_contain_text("1\N{EN DASH}100 of 20,000")
    await event.get_by_role("button", name="Next").click()
    await expect(name_rows(event).first).to_contain_text("pg.public.t100lake")
    await event.get_by_role("searchbox").fill("PG.public.t19999")
    await expect(name_rows(event)).to_have_text([re.compile("farm.public.t19999")])
    await event.get_by_role("searchbox").fill("quinces")
    await expect(event).to_contain_text("No dataset matches")
    # The page's size, and with it the time to draw it, does not grow with the event's.
    assert await page.locator("*").count() < 15_000


async def test_an_event_that_becomes_many_requests_shows_them_by_pages(visit, gateway, backend):
    hub = await backend(DataHub)
    process = await gateway(targets={"hub": hub.target(api="ingest")})
    await process.accept(run_event(inputs=tables(3_000), outputs=tables(1)))
    await process.drained()
    assert len(hub.requests) > 4
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    event = opened(page)
    pager = event.get_by_role("navigation", name="Requests")
    await expect(pager).to_contain_text(f"1\N{EN DASH}2 of {len(hub.requests)}")
    assert await page.locator("*").count() < 20_000
    await pager.get_by_role("button", name="Next").click()
    titles = ["Original", "For hub, request 3", "For hub, request 4"]
    await expect(event.locator(".payload h4")).to_have_text(titles)
    async with page.expect_download() as download:
        await event.get_by_role("button", name="Download: For hub, request 3").click()
    assert json.loads(Path(await (await download.value).path()).read_bytes()) == hub.events[2]


async def test_a_payload_appears_once_a_filter_is_lifted(visit, gateway, backend, buffer):
    hub = await backend()
    only_failures = {"include": {"event_types": ["FAIL"]}}
    process = await gateway(targets={"hub": hub.target(filter=only_failures)})
    await process.accept(run_event())
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    await expect(opened(page)).to_contain_text("Nothing is sent")
    process.write_config(targets={"hub": hub.target()}, buffer=buffer)
    await expect(opened(page).get_by_role("group", name="For hub")).to_be_visible()


async def test_a_large_payload_has_its_differences_marked(visit, gateway, backend):
    hub = await backend()
    target = hub.target(datasets={"exclude": ["*.t0"]})
    process = await gateway(targets={"hub": target}, rewrite=REWRITE)
    kept = [{"namespace": "lake", "name": f"pg.public.{name}"} for name in ("a", "b")]
    event = run_event(inputs=[*tables(1), *kept])
    event["run"]["facets"]["plan"] = facet(steps=[f"{n:0>50}" for n in range(100_000)])
    await process.accept(event)
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    original = opened(page).get_by_role("group", name="Original")
    await expect(opened(page).locator("ins").filter(has_text="pg.public.juice")).to_have_count(1)
    await expect(original.locator("del").filter(has_text="farm.public.t0")).to_have_count(1)
    await expect(original).not_to_contain_text("pg.public.b")
    await opened(page).get_by_label("Only what differs").uncheck()
    await expect(original).to_contain_text("eventTime")


@only_sqlite
async def test_marks_stay_when_most_of_an_event_is_left_out(visit, gateway, backend):
    target = (await backend()).target(facets={"drop": ["plan"]})
    process = await gateway(targets={"hub": target})
    event = run_event()
    event["run"]["facets"]["plan"] = facet(steps=[*range(1000)])
    await process.accept(event)
    page = await visit(process)
    await rows(page).get_by_role("button").click()
    await expect(opened(page).locator("del")).to_have_count(1006)


async def test_an_open_event_follows_its_state_without_its_body(visit, gateway, backend):
    hub = await backend()
    hub.fault = lambda event: 503
    process = await gateway(targets={"hub": hub.target()})
    event = run_event()
    event["run"]["facets"]["plan"] = facet(text="pear " * 100_000)
    await process.accept(event)
    page = await visit(process)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await rows(page).get_by_role("button").click()
    await expect(opened(page)).to_contain_text("The target is failing")
    hub.fault = None
    await process.drained()
    await expect(opened(page).get_by_text("delivered", exact=True)).to_be_visible(timeout=15_000)
    assert sum(bool(re.search(r"/events/[^/]+\?", url)) for url in asked) == 1


@only_sqlite
async def test_downloads_have_names_that_tell_them_apart(visit, gateway, backend):
    hub = await backend()
    process = await gateway(targets={"hub": hub.target(), "lake": hub.target()})
    await process.accept(*(run_event("../press pears", number) for number in range(2)))
    page = await visit(process)
    names = []
    for row, target, title in [
        (0, "hub", "Original"),
        (0, "hub", "For hub"),
        (0, "lake", "For lake"),
        (1, "lake", "For lake"),
    ]:
        await rows(page).nth(row).get_by_role("button").click()
        await tab(page, target).click()
        async with page.expect_download() as download:
            await opened(page).get_by_role("button", name=f"Download: {title}").click()
        names.append((await download.value).suggested_filename)
    assert len(set(names)) == 4
    assert re.fullmatch(r"[^/]*press-pears-COMPLETE-event-[\d-]+-for-hub\.json", names[1])


@only_sqlite
async def test_odd_events_on_a_narrow_screen(visit, gateway, backend):
    hub = await backend()
    target = hub.target(filter={"exclude": {"job_names": ["wide*"]}})
    process = await gateway(targets={"hub": target}, rewrite=REWRITE)
    wide = run_event("wide_" + "é" * 300, outputs=[])
    wide["inputs"] = [{"namespace": "s3://crates", "name": f"n/{each}"} for each in range(900)]
    wide["run"]["facets"]["exact"] = facet(rows=10**30 + 1)
    table = {key: wide[key] for key in ("eventTime", "producer", "schemaURL")}
    table["dataset"] = {"namespace": "postgres://db:5432", "name": "orchard.public.crates"}
    await process.accept(table, wide)
    page = await visit(process, viewport=NARROW)
    event = opened(page)

    await rows(page).first.get_by_role("button").click()
    await expect(event.get_by_role("figure")).to_contain_text("896 more inputs")
    await expect(event.get_by_role("figure")).to_contain_text("No outputs")
    await expect(event).to_contain_text("Nothing is sent")
    await expect(event.get_by_role("group", name="Original")).to_contain_text(str(10**30 + 1))
    await expect(event).to_contain_text("Cut after 1,500 lines")
    assert await page.evaluate("document.documentElement.scrollWidth") == 380
    async with page.expect_download() as download:
        await event.get_by_role("button", name="Download").click()
    assert json.loads(Path(await (await download.value).path()).read_text()) == wide

    await rows(page).last.get_by_role("button").click()
    await expect(event.get_by_role("figure")).to_contain_text("orchard.public.crates")
    await event.get_by_label("Only what differs").check()
    await expect(event.get_by_role("group", name="For hub")).to_contain_text('"lake"')
    await expect(event.get_by_role("group", name="For hub")).not_to_contain_text("eventTime")

    await page.goto(f"{process.admin_url}/#event=999999&view=nonsense")
    await expect(event).to_contain_text("This event is not in the buffer")

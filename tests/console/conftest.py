import shutil

import pytest
from playwright.async_api import expect

from fanfold.project.starter import write_starter
from fanfold.testing import ScriptedEndpoint
from tests.console.browser import chromium
from tests.console.desk import Desk, routing

expect.set_options(timeout=30_000)


@pytest.fixture
def new_desk(tmp_path):
    desks = []

    def make(name):
        desks.append(Desk(tmp_path / name, endpoint.env))
        return desks[-1]

    with ScriptedEndpoint(routing) as endpoint:
        yield make
        for each in desks:
            each.stop()


@pytest.fixture
def desk(new_desk):
    """It is started by the first visit, unless a test has started it."""
    return new_desk("desk")


@pytest.fixture
async def shop(new_desk):
    """The starter project, which the local detector routes, being served."""
    shop = new_desk("shop")
    shutil.rmtree(shop.folder)
    write_starter(shop.folder)
    return await shop.start()


@pytest.fixture
async def visit(desk):
    """Opens the console in a new tab. Any script error, dialog or outside request fails the test.

    Tabs with no options of their own are of one browser profile, and so share its connections.
    """
    faults = []

    async def open_tab(place="", *, at=desk, **options):
        if at.server is None:
            await at.start()
        page = await (browser.new_page(**options) if options else profile.new_page())
        url = at.server.url
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
        await page.goto(f"{url}/{place}")
        return page

    async with chromium() as browser:
        profile = await browser.new_context()
        yield open_tab
    assert faults == []


@pytest.fixture
def visit_slowly(visit):
    """As `visit`, over a network that adds 200 ms to each request."""

    async def open_tab(*place, **options):
        page = await visit(*place, **options)
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Network.enable")
        unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
        await devtools.send("Network.emulateNetworkConditions", {"latency": 200, **unlimited})
        return page

    return open_tab

import pytest
from playwright.async_api import expect

from fanfold.project.starter import write_starter
from tests.console.browser import chromium
from tests.server.desk import GATE
from tests.window.site import Site, Window

PATIENCE_MS = 60_000
# Each call is logged, and waits for as long as a file holds it back.
GATED_TOOLS = """
from gate import through

_track, _cancel = track_order, cancel_order


async def track_order(order_id: str):
    await through("track")
    return _track(order_id)


async def cancel_order(order_id: str, refund_method: str):
    await through("cancel")
    return _cancel(order_id, refund_method)
"""


@pytest.fixture
def starter(tmp_path):
    """The folder that `fanfold new` writes, with tools that can be held back."""
    folder = tmp_path / "starter"
    write_starter(folder)
    (folder / "gate.py").write_text(GATE)
    with (folder / "tools.py").open("a") as tools:
        tools.write(GATED_TOOLS)
    return folder


@pytest.fixture
async def site():
    site = Site()
    yield site
    await site.stop()


@pytest.fixture
async def visit(site):
    """`await visit()` opens the site in a tab, or with options, in another browser.

    A script error, or anything that a page's policy refuses, fails the test.
    """
    expect.set_options(timeout=PATIENCE_MS)
    faults, contexts = [], []

    def logged(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    async def open_tab(url=site.url, **options):
        if options or not contexts:
            contexts.append(await browser.new_context(**options))
            contexts[-1].set_default_timeout(PATIENCE_MS)
        page = await contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", logged)
        await page.goto(url)
        return Window(page)

    async with chromium() as browser:
        yield open_tab
    assert faults == []

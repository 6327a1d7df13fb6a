import asyncio
import shutil
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Error, async_playwright

from tests.server.serving import until

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@asynccontextmanager
async def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "this needs Chromium on PATH"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        await browser.close()


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def answer(page, text):
    await page.get_by_label("Your answer").fill(text)
    await page.keyboard.press("Enter")


async def go(page, view):
    await page.get_by_role("navigation").get_by_role("link", name=view).click()


def row(page, text):
    return page.locator(".view:visible .rows a", has_text=text)


def said(page, role):
    return page.locator(f".view:visible .bubble.{role} .text")


def notes(page):
    """What is said under the messages that have yet to be sent."""
    return page.locator(".view:visible .bubble .note")


async def all_sent(page):
    """Nothing is left to send, so nothing more can reach the server."""
    left = "Object.keys(localStorage).some((key) => key.startsWith('fanfold:outbox:'))"
    await until(lambda: page.evaluate(f"!{left}"))


async def chat_id(page):
    await page.wait_for_url("**/#/chat/*")
    return page.url.rpartition("/")[2]


async def lose_response(page, path, method="POST"):
    """The next such request reaches the server, and its answer is dropped. The event says when."""
    lost, taken = asyncio.Event(), []

    async def drop(route):
        if taken or route.request.method != method:
            await route.fallback()
            return
        taken.append(route)
        await route.fetch(timeout=0)
        await route.abort("connectionreset")
        lost.set()

    await page.route(f"**/v1/**{path}", drop)
    return lost


async def hold_response(page, pattern):
    """Answers to such requests are kept from the page until the second event is set.

    The first says that one is being kept.
    """
    held, released = asyncio.Event(), asyncio.Event()

    async def keep(route):
        with suppress(Error):  # the page may have closed, or given the request up
            response = await route.fetch()
            held.set()
            await released.wait()
            await route.fulfill(response=response)

    await page.route(pattern, keep)
    return held, released


async def only_text(page):
    assert await page.locator("main img, main b:text-is('bold')").count() == 0


async def tab_to(page, text):
    for _ in range(40):
        await page.keyboard.press("Tab")
        focused = page.locator(":focus")
        if await focused.count() and text in (
            await focused.get_attribute("aria-label") or await focused.inner_text()
        ):
            return
    raise AssertionError(f"the keyboard never reached {text}")

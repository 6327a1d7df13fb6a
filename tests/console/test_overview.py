"""The Overview screen."""

import pytest
from playwright.async_api import expect

from tests.console.browser import PHONE, hold_response, only_text
from tests.console.desk import MARKUP
from tests.console.test_page import TOO_WIDE
from tests.console.test_review import ask

pytestmark = pytest.mark.browser

IS_PAINTED = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
  .data.some(Boolean)"""


async def test_the_report_is_drawn_and_can_be_read_as_text_on_a_phone(shop, visit):
    miss = f"Who won the world cup {MARKUP} {'x' * 200}"
    await ask(shop, "When are you open?", "When are you open?", "I want to talk to a person", miss)
    page = await visit("#/overview", at=shop, **PHONE)

    await expect(page.locator(".figures dd")).to_contain_text(["4", "4", "50%", "1", "s", "$0"])
    for title in ("Turns", "Escalations", "Latency", "Cost"):
        canvas = page.get_by_role("region", name=title, exact=True).locator("canvas")
        await page.wait_for_function(IS_PAINTED, arg=await canvas.element_handle())
    for summary in await page.get_by_text("Numbers", exact=True).all():
        await summary.click()
    turns = await page.get_by_role("group", name="Turns").locator("td").all_inner_texts()
    assert (len(turns), sum(map(int, turns))) == (8, 4)
    hours = page.get_by_role("row", name="opening_hours")
    await expect(hours.locator("td")).to_have_text(["2", "2", "0", "0"])
    await expect(page.locator(".misses li")).to_contain_text([miss])
    await only_text(page)
    assert await page.locator("html, main, .card").evaluate_all(TOO_WIDE) == []


async def test_a_late_report_is_not_drawn_over_another_period(desk, visit):
    page = await visit("#/overview")
    await expect(page.get_by_text("No turns in this period.")).to_be_visible()
    held, release = await hold_response(page, "**/v1/report?since=30d")
    await page.get_by_label("Period").select_option("Last 30 days")
    await held.wait()
    await ask(desk, "Spa")

    await page.get_by_label("Period").select_option("Last hour")
    await expect(page.locator(".fates .stacks")).to_contain_text("Spa")
    release.set()
    await page.get_by_role("region", name="Turns").get_by_text("Numbers").click()
    await expect(page.get_by_role("group", name="Turns").locator("td")).to_have_count(7)
    assert page.url.endswith("#/overview/1h")

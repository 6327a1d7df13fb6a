"""What all the screens share: the key, the colours, and a phone's width."""

import json

import pytest
from playwright.async_api import expect

from tests.console.browser import PHONE, row, say

pytestmark = pytest.mark.browser

TOO_WIDE = """(all) => all.filter((each) => each.scrollWidth > each.clientWidth)
  .map((each) => each.id || each.className || each.localName)"""
BROKEN_WORDS = """(all) => all.filter((each) => {
  const range = document.createRange();
  range.selectNodeContents(each);
  return new Set([...range.getClientRects()].map((line) => line.top)).size > 1;
}).map((each) => each.textContent)"""


async def test_the_key_is_asked_for_until_the_right_one_is_given(desk, visit):
    key = "clé-的-of-an-operator"
    await desk.start(key=key)
    page = await visit()
    field = page.get_by_label("FANFOLD_API_KEY")
    await expect(field).to_be_focused()
    for _ in range(3):
        await page.keyboard.press("Escape")
    await expect(field).to_be_focused()
    await page.keyboard.type("a wrong key\n")
    await expect(page.get_by_role("dialog")).to_contain_text("That is not this server's key.")
    await page.keyboard.type(f"{key}\n")
    await expect(page.locator("#chat-status")).to_have_text("active")

    desk.stop()
    await say(page, "Hello")
    await desk.start(key="the-next-operators-key")
    await expect(page.get_by_role("dialog")).to_contain_text("no longer accepts")
    await field.fill("the-next-operators-key")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text("Noted: Hello")


@pytest.mark.parametrize(("scheme", "light"), [("light", True), ("dark", False)])
async def test_every_screen_fits_a_phone_in_both_schemes(desk, visit, scheme, light):
    page = await visit(color_scheme=scheme, **PHONE)
    await say(page, "Spa, Laundry and Boss " + "x" * 300)
    await expect(page.locator("#chat-status")).to_have_text("escalated")
    run = (await desk.server.get("/v1/runs"))["runs"][0]
    chosen = (f"{screen}/{run['conversation']}" for screen in ("escalations", "conversations"))
    for place in ("chat", "runs", f"runs/{run['run']}", "agents", *chosen):
        await page.goto(f"{desk.server.url}/#/{place}")
        await expect(page.locator(f"#{place.partition('/')[0]}")).to_contain_text("Laundry")
        assert await page.locator("html, main, .card").evaluate_all(TOO_WIDE) == [], place
        assert await page.locator(".badge, .time b").evaluate_all(BROKEN_WORDS) == [], place
    await page.goto(f"{desk.server.url}/#/agents")
    await expect(page.locator(".box", has_text="Laundry")).to_be_in_viewport(ratio=0.99)
    colour = await page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    assert (json.loads(f"[{colour[4:-1]}]")[0] > 128) is light


async def test_on_a_phone_what_is_chosen_and_the_box_to_write_in_are_in_view(desk, visit):
    options = "".join(f'      - BUTTON: "Treatment number {n}" -> t{n}\n' for n in range(20))
    actions = "".join(f"      t{n}:\n        GOTO: work\n" for n in range(20))
    menu = f'  menu:\n    REASONING: false\n    RESPOND: "Which?"\n    ACTIONS:\n{options}'
    desk.edit("FLOW:\n", f"FLOW:\n{menu}    ON_ACTION:\n{actions}")
    await desk.start()
    for number in range(12):
        await desk.escalate(f"guest{number}", note="A long note. " * 300)
    page = await visit("#/escalations", **PHONE)
    await row(page, "Guest11").click()
    await expect(page.locator("#escalation h2")).to_have_text("Guest11")
    for part in (page.locator("#escalation h2"), page.get_by_label("Your answer")):
        await expect(part).to_be_in_viewport(ratio=1)
    await page.get_by_role("link", name="All escalations").click()
    await expect(row(page, "Guest11")).to_be_visible()

    await page.goto(f"{desk.server.url}/#/runs")
    await row(page, "Guest0").click()
    await expect(page.locator("#run h2")).to_be_in_viewport(ratio=1)

    await page.goto(f"{desk.server.url}/#/chat")
    await say(page, "Spa")
    await expect(page.locator(".choices button")).to_have_count(20)
    await expect(page.get_by_label("Message", exact=True)).to_be_in_viewport(ratio=1)
    await expect(page.get_by_text("Which?").first).to_be_in_viewport()

"""The Review screen, on the real local detector."""

import pytest
from playwright.async_api import expect

from tests.console.browser import PHONE, go, hold_response, lose_response, only_text, say
from tests.console.desk import MARKUP
from tests.console.test_page import TOO_WIDE
from tests.project.starter import MISSED

pytestmark = pytest.mark.browser

GIFTS = ["Do you sell gift cards?", "Do you have gift cards?", "Do you sell any gift cards here?"]


async def ask(desk, *texts):
    for text in texts:
        await desk.server.post(f"{await desk.server.conversation()}/messages", {"text": text})


async def labels(desk):
    return [(e["text"], e["intents"]) for e in (await desk.server.get("/v1/labels"))["labels"]]


async def press(page, key, outcome):
    await expect(page.locator("#labelling")).not_to_have_attribute("aria-busy", "true")
    await page.keyboard.press(key)
    await expect(page.locator("#labelling [role=status]")).to_contain_text(outcome)
    await expect(page.locator("#labelling")).not_to_have_attribute("aria-busy", "true")


def wordings(page):
    return page.locator(".wordings .said")


async def test_a_missed_request_is_labelled_with_one_key_and_then_served(shop, visit):
    page = await visit(at=shop)
    await say(page, MISSED)
    await expect(page.locator("#live")).to_contain_text("0 model calls")
    await expect(page.locator("#live .requests .answered")).to_have_count(0)

    await go(page, "Review")
    await expect(wordings(page)).to_have_text([MISSED])
    key = await page.get_by_role("button", name="tracking").get_attribute("aria-keyshortcuts")
    await press(page, key, "Labelled 1 request as tracking.")
    await page.reload()
    await expect(page.get_by_text("Nothing to review")).to_be_visible()

    await go(page, "Chat")
    await page.get_by_role("button", name="New", exact=True).click()
    await expect(page.get_by_role("log")).not_to_contain_text(MISSED)
    await say(page, MISSED)
    await expect(page.locator("#live .requests li", has_text="tracking")).to_contain_text(
        "answered"
    )


async def test_a_wording_is_left_out_and_labels_are_skipped_searched_and_undone(shop, visit):
    odd = f"Who won the world cup {MARKUP}"
    await ask(shop, odd, GIFTS[0], GIFTS[0], GIFTS[0], GIFTS[1], GIFTS[1], GIFTS[2])
    page = await visit("#/review", at=shop)
    await expect(wordings(page)).to_have_text(GIFTS)

    await page.keyboard.press("b")
    await press(page, "0", "Labelled 4 requests as no intent.")
    assert await labels(shop) == [(GIFTS[0], []), (GIFTS[2], [])]
    await expect(wordings(page)).to_have_text([GIFTS[1]])
    await press(page, "s", "Skipped.")
    await expect(wordings(page)).to_have_text([odd])
    await only_text(page)

    await page.keyboard.type("/shop is open")  # whose letters are keys too
    await press(page, "Enter", "as opening_hours")
    await expect(page.locator("#review-list li")).to_have_count(1)
    for shown in ([odd], [GIFTS[1]], GIFTS):
        await press(page, "u", "Undone.")
        await expect(wordings(page)).to_have_text(shown)
    assert await labels(shop) == []


async def test_a_key_labels_only_what_was_on_show_whatever_the_network_does(shop, visit):
    await ask(shop, GIFTS[0], GIFTS[0], MISSED)
    page = await visit("#/review", at=shop)
    await expect(wordings(page)).to_have_text([GIFTS[0]])
    lost = await lose_response(page, "labels")
    await page.keyboard.press("1")
    await lost.wait()
    await expect(page.locator("#labelling .fault")).to_be_visible()
    await expect(wordings(page)).to_have_text([GIFTS[0]])

    held, release = await hold_response(page, "**/v1/labels")
    await page.keyboard.press("0")
    await held.wait()
    await page.keyboard.press("0")
    release.set()
    await expect(wordings(page)).to_have_text([MISSED])
    await go(page, "Runs")
    await expect(page.locator("#review")).to_be_hidden()
    await page.keyboard.press("0")
    await go(page, "Review")
    await expect(wordings(page)).to_have_text([MISSED])
    assert await labels(shop) == [(GIFTS[0], [])]


async def test_it_says_when_a_label_would_change_nothing(desk, visit):
    page = await visit("#/review", **PHONE)
    await expect(page.get_by_role("note")).to_contain_text('set detector = "cascade"')
    assert await page.locator("html, main, .card").evaluate_all(TOO_WIDE) == []

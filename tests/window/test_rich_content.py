"""Cards, lists, tables and figures in the window."""

import pytest
from playwright.async_api import expect

from tests.server.rentals import HOSTILE, write_rentals

pytestmark = pytest.mark.browser

MENU = "What would you like to see?"


@pytest.fixture
async def open_window(site, visit, tmp_path):
    await site.serve(write_rentals(tmp_path / "rentals"))

    async def open_window(**options):
        window = await (await visit(**options)).open()
        await expect(window.button("Bikes")).to_be_enabled()
        return window

    return open_window


async def test_cards_are_there_after_a_reload_and_work_by_keyboard(open_window):
    window = await open_window()
    await window.button("Bikes").press("Enter")
    await expect(window.button("Rent: City")).to_be_enabled()
    await window.page.reload()
    await expect(window.button("Rent: City")).to_be_enabled()
    reply = window.bubbles.nth(2)
    await expect(reply.locator("> p")).to_have_text("These are free right now.")
    await expect(reply.locator("strong")).to_have_text("free")
    await expect(reply.locator(".title")).to_have_text(["City", "Tandem", "Cargo"])
    await expect(window.panel.locator(".choices")).to_be_hidden()

    await reply.get_by_role("group").focus()
    for name in ("City", "Tandem", "Cargo"):
        await window.page.keyboard.press("Tab")
        await expect(window.button(f"Rent: {name}")).to_be_focused()
    await expect(window.button("Rent: Cargo")).to_be_in_viewport()
    await window.page.keyboard.press("Enter")
    await window.ends_with("Rented hidden-g3.")
    await expect(window.box).to_be_focused()

    await expect(window.button("Bikes")).to_be_enabled()
    await window.button("Bikes").press("Enter")
    await expect(window.button("Rent: City").nth(1)).to_be_enabled()
    await expect(window.button("Rent: City").first).to_be_disabled()


async def test_figures_stand_before_the_line_that_follows_them_and_fit_a_phone(open_window):
    window = await open_window(viewport={"width": 320, "height": 600})
    await window.button("Prices").press("Enter")
    reply = window.bubbles.nth(2)
    await expect(reply.get_by_role("columnheader")).to_have_text(["Bike", "A day"])
    cells = ["City", "12", "Tandem", "30", "Cargo", "45"]
    await expect(reply.get_by_role("cell")).to_have_text(cells)
    await expect(reply.locator(".figure")).to_have_text("3 of 8 ↓")
    await expect(reply.get_by_role("progressbar", name="Booked")).to_have_js_property(
        "position", 5 / 8
    )
    await expect(reply.locator("> :last-child")).to_have_text(MENU)
    assert await reply.evaluate("node => node.scrollWidth <= node.clientWidth")


async def test_media_are_links_and_what_cannot_be_drawn_is_text(open_window):
    window = await open_window()
    await window.button("More").press("Enter")
    reply = window.bubbles.nth(2)
    addresses = ["shop.example/harbour", "cdn.example/map.png", "shop.example/terms.pdf"]
    await expect(reply.get_by_role("link")).to_have_text([f"https://{each}" for each in addresses])
    for text in ("Open until six", "A map of the depots", "May: 40", "Which day", "How did we do"):
        await expect(reply).to_contain_text(text)
    await expect(reply.locator("img, video, audio, input")).to_have_count(0)


async def test_all_text_stays_text(open_window):
    window = await open_window()
    await window.say("odd")
    reply = window.bubbles.nth(2)
    await expect(reply.get_by_text(HOSTILE, exact=True)).to_have_count(4)
    await expect(reply).to_contain_text("javascript:alert(1)")
    await expect(reply.get_by_role("link")).to_have_text(["https://other.example/pay"])
    await expect(reply.locator("img, script, strong, progress")).to_have_count(0)

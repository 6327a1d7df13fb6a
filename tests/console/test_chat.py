import asyncio

import pytest
from playwright.async_api import expect

from tests.console.browser import chat_id, go, lose_response, only_text, row, said, say, tab_to
from tests.console.desk import MARKUP
from tests.routing.hotel import specialist

pytestmark = pytest.mark.browser


async def test_a_fan_out_is_seen_live_and_opens_onto_its_details(desk, visit):
    desk.hold("cabs")
    page = await visit()
    await say(page, f"Spa, Cabs and Laundry {MARKUP}")
    live, log = page.locator("#live"), page.get_by_role("log")

    await expect(log).to_contain_text("Spa is done.")
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "running", "failed"])
    await expect(live.locator(".bar.branch.running")).to_have_count(1)
    await expect(live).to_contain_text("side by side")
    desk.release("cabs")
    await expect(log).to_contain_text("A cab is coming.")
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "answered", "failed"])

    for step, shown in (("laundrytool", f"flooded {MARKUP}"), ("model", "handoff_to_Cabs")):
        await live.locator("summary", has_text=step).first.click()
        await expect(live.locator("details[open]").filter(has_text=shown).first).to_be_visible()
    await expect(log).not_to_contain_text("flooded")
    await only_text(page)

    await page.reload()
    await expect(log.locator(".bubble")).to_have_count(2)
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "answered", "failed"])
    await expect(live.locator(".head").first).to_contain_text("partly failed")
    await expect(live.locator(".head").first).to_contain_text("$0.000")


async def test_text_stays_as_it_was_written(desk, visit):
    desk.edit(specialist("Spa"), specialist("Spa", asks="guest"))
    page = await visit()
    await say(page, "Spa")
    await expect(page.get_by_role("log")).to_contain_text("Which guest?")
    await say(page, MARKUP)
    await expect(page.locator("#live .requests .values code")).to_have_text([f"guest = {MARKUP}"])

    await say(page, f"{MARKUP} [here](javascript:alert(1)) and **this**")
    reply = said(page, "assistant").last
    await expect(reply).to_have_text(f"Noted: {MARKUP} [here](javascript:alert(1)) and this")
    await expect(reply.locator("a")).to_have_count(0)
    await only_text(page)

    await page.keyboard.insert_text("שלום!\nשתיים")
    await page.keyboard.press("Shift+Enter")
    await page.keyboard.insert_text("שלוש")
    await expect(page.get_by_label("Message", exact=True)).to_have_css("direction", "rtl")
    await page.keyboard.press("Enter")
    await expect(said(page, "assistant")).to_have_count(4)
    await expect(said(page, "user").last).to_have_css("direction", "rtl")
    assert await said(page, "user").last.inner_text() == "שלום!\nשתיים\nשלוש"
    assert (await desk.stored(await chat_id(page), "user"))[-1] == "שלום!\nשתיים\nשלוש"


async def test_a_turn_can_be_cancelled_and_the_next_message_then_goes(desk, visit):
    desk.hold("cabs")
    page = await visit()
    await say(page, "Spa and Cabs")
    await expect(page.get_by_role("log")).to_contain_text("Spa is done.")
    await page.get_by_role("button", name="Cancel").click()
    await expect(page.locator("#live .requests .badge")).to_have_text(["answered", "cancelled"])
    await expect(page.locator("#chat-status")).to_have_text("active")
    await say(page, "Thanks")
    await expect(said(page, "assistant").last).to_have_text("Noted: Thanks")


async def test_a_failed_turn_leaves_its_conversation_active(desk, visit):
    page = await visit()
    await say(page, "Outage")
    await expect(page.locator("#live .head .badge")).to_have_text("failed")
    await expect(page.locator("#chat-status")).to_have_text("active")


async def test_a_server_that_is_down_is_told_until_it_is_back(desk, visit):
    desk.hold("cabs")
    page = await visit()
    await say(page, "Spa and Cabs")
    await expect(page.get_by_role("log")).to_contain_text("Spa is done.")
    desk.stop()
    await expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    await say(page, "Hello?")
    desk.release("cabs")
    await desk.start()
    replies = said(page, "assistant")
    await expect(replies).to_have_text(["Spa is done.A cab is coming.", "Noted: Hello?"])
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_the_buttons_of_two_open_questions_can_be_told_apart(desk, visit):
    desk.edit("spa() -> {text: string}\n", "spa() -> {text: string}\n    confirm: always\n")
    page = await visit()
    await say(page, "Spa and Gym")
    buttons = page.locator(".choices button")
    await expect(buttons).to_have_text(["1. Yes", "1. No", "2. Yes", "2. No"])
    await expect(page.locator(".assistant ol li").nth(1)).to_contain_text('About "Gym')
    await page.get_by_role("button", name="1. Yes").click()
    await expect(page.get_by_role("log")).to_contain_text("Spa is done.")
    await expect(buttons).to_have_text(["Yes", "No"])
    assert desk.calls("gym") == 0


async def test_a_conversation_has_an_address_and_is_listed(desk, visit):
    await desk.start()
    await asyncio.gather(desk.open("carol"), desk.open("a b#?%é"))
    await desk.write("carol", "Hello")
    page = await visit("#/conversations")
    await expect(page.locator("#conversation-list a")).to_have_count(2)
    await row(page, "A B#?%É").click()
    await expect(page.locator("#conversation h2")).to_have_text("A B#?%É")
    await page.get_by_label("Search conversations").fill("caro")
    await expect(page.locator("#conversation-list b")).to_have_text(["Carol"])
    await row(page, "Carol").click()
    await expect(page.locator("#conversation .title .badge")).to_have_text("active")
    await expect(page.get_by_label("Your answer")).to_be_hidden()
    await page.get_by_role("link", name="Write as this customer").click()
    await expect(page.locator("#chat-title")).to_have_text("Chat as Carol")
    await say(page, "Again")

    other = await visit(f"#/chat/{await chat_id(page)}")
    await expect(said(other, "user")).to_have_text(["Hello", "Again"])
    await desk.erase("carol")
    await expect(other.get_by_text("It may have been erased.")).to_be_visible()
    await expect(other.get_by_label("Message", exact=True)).to_be_hidden()
    await go(other, "Conversations")
    await expect(other.locator("#conversation-list a")).to_have_count(1)


async def test_chats_that_take_all_the_connections_at_once_all_load(desk, visit_slowly):
    tabs = [await visit_slowly("#/agents") for _ in range(6)]
    for number in range(6):
        await desk.open(f"guest{number}")
    go_at = "([at, place]) => setTimeout(() => (location.hash = place), at - Date.now())"
    together = await tabs[0].evaluate("Date.now() + 2000")
    for number, tab in enumerate(tabs):
        await tab.evaluate(go_at, [together, f"#/chat/guest{number}"])
    for number, tab in enumerate(tabs):
        await expect(tab.locator("#chat-title")).to_have_text(f"Chat as Guest{number}")


async def test_a_new_conversation_is_opened_once_for_whoever_is_writing(desk, visit):
    page = await visit()
    await chat_id(page)
    await page.get_by_text("Who is writing").click()
    await page.get_by_label("User id").fill("Carol")
    await page.get_by_label("Variables").fill("{oops")
    new = page.get_by_role("button", name="New", exact=True)
    await new.click()
    await expect(page.get_by_role("alert")).to_contain_text("Write the variables as a JSON object")

    await page.get_by_label("Variables").fill('{"upset": "low"}')
    await lose_response(page, "conversations")
    await new.dblclick()
    await expect(page.locator("#chat-title")).to_have_text("Chat as Carol")
    await say(page, "Hello")
    await expect(page.locator("#chat-status")).to_have_text("escalated")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert (await desk.server.get("/v1/conversations"))["total"] == 2


async def test_it_works_by_keyboard_alone(desk, visit):
    page = await visit()
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    await page.keyboard.type("Gym\n")
    await expect(page.get_by_role("button", name="Yes")).to_be_enabled()
    await tab_to(page, "Yes")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text("The gym is booked.")
    await expect(page.locator("#live .head").first).to_contain_text("completed")
    await tab_to(page, "gym")
    await page.keyboard.press("Enter")
    await expect(page.locator("#live details[open]")).to_contain_text("The gym is booked.")

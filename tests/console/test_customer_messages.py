"""Chat loses and doubles no message, with a slow tool, a slow network and a lost response."""

import pytest
from playwright.async_api import expect

from tests.console.browser import all_sent, chat_id, go, lose_response, notes, said, say

pytestmark = pytest.mark.browser


async def test_messages_written_during_a_turn_wait_on_screen_and_go_in_order(desk, visit_slowly):
    desk.hold("cabs")
    page = await visit_slowly()
    await say(page, "Cabs")
    await desk.called("cabs")
    await all_sent(page)
    for text in ("second", "Spa"):
        await say(page, text)
    await expect(notes(page)).to_have_text(["Waiting its turn…"] * 2)
    await expect(said(page, "user")).to_have_text(["Cabs", "second", "Spa"])
    await expect(page.get_by_role("alert")).to_have_count(0)

    lost = await lose_response(page, "/messages")
    desk.release("cabs")
    await lost.wait()
    await expect(page.locator(".bubble .text")).to_have_text(
        ["Cabs", "A cab is coming.", "second", "Noted: second", "Spa", "Spa is done."]
    )
    await all_sent(page)
    assert await desk.stored(await chat_id(page), "user") == ["Cabs", "second", "Spa"]


async def test_a_message_whose_response_is_lost_runs_once(desk, visit_slowly):
    desk.hold("cabs")
    page = await visit_slowly()
    lost = await lose_response(page, "/messages")
    await say(page, "Cabs")
    await lost.wait()
    await page.keyboard.press("Enter")
    await desk.called("cabs")
    desk.release("cabs")
    await all_sent(page)

    assert await desk.stored(await chat_id(page), "user") == ["Cabs"]
    await expect(page.locator(".bubble .text")).to_have_text(["Cabs", "A cab is coming."])
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert desk.calls("cabs") == 1


async def test_a_double_click_makes_one_choice(desk, visit_slowly):
    desk.hold("gym")
    page = await visit_slowly()
    await say(page, "Gym")
    yes = page.get_by_role("button", name="Yes")
    await expect(yes).to_be_enabled()
    lost = await lose_response(page, "/messages")
    await yes.dblclick()
    await lost.wait()
    await desk.called("gym")
    desk.release("gym")
    await expect(said(page, "assistant").last).to_contain_text("The gym is booked.")

    # The second click of a slow pair falls on the next question's button.
    await yes.hover()
    await expect(yes).to_be_enabled()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await all_sent(page)
    assert await desk.stored(await chat_id(page), "user") == ["Gym", "Yes"]
    assert (desk.calls("gym"), desk.calls("sauna")) == (1, 0)

    await yes.click()
    await expect(said(page, "assistant").last).to_contain_text("The sauna is booked.")


async def test_a_double_click_on_a_menu_picks_one_option(desk, visit_slowly):
    menus = "".join(
        f'  {name}:\n    REASONING: false\n    RESPOND: "Which {name}?"\n'
        f'    ACTIONS:\n      - BUTTON: "First" -> first\n'
        f"    ON_ACTION:\n      first:\n        GOTO: {then}\n"
        for name, then in (("day", "hour"), ("hour", "work"))
    )
    desk.edit("FLOW:\n", f"FLOW:\n{menus}")
    desk.hold("spa")
    page = await visit_slowly()
    await say(page, "Spa")
    option = page.get_by_role("button", name="First")
    await expect(option).to_be_enabled()
    lost = await lose_response(page, "/messages")
    await option.dblclick()
    await lost.wait()
    await expect(said(page, "assistant").last).to_contain_text("Which hour?")
    await all_sent(page)
    assert (len(await desk.stored(await chat_id(page), "user")), desk.calls("spa")) == (2, 0)

    await option.dblclick()
    await desk.called("spa")
    desk.release("spa")
    await all_sent(page)
    assert (len(await desk.stored(await chat_id(page), "user")), desk.calls("spa")) == (3, 1)


async def test_a_yes_that_waited_in_line_approves_nothing_that_came_after_it(desk, visit_slowly):
    desk.hold("gym")
    page = await visit_slowly()
    await say(page, "Gym")
    await page.get_by_role("button", name="Yes").click()
    await desk.called("gym")
    await say(page, "yes")
    desk.release("gym")
    await all_sent(page)
    assert await desk.stored(await chat_id(page), "user") == ["Gym", "Yes", "yes"]
    assert desk.calls("sauna") == 0

    await expect(page.get_by_role("button", name="Yes")).to_be_enabled()
    await say(page, "yes")
    await expect(said(page, "assistant").last).to_contain_text("The sauna is booked.")


async def test_a_reload_and_a_second_tab_show_the_message_and_then_its_reply(desk, visit_slowly):
    desk.hold("cabs")
    page = await visit_slowly()
    lost = await lose_response(page, "/messages")
    await say(page, "Cabs")
    await lost.wait()
    await page.reload()
    await all_sent(page)
    other = await visit_slowly(f"#/chat/{await chat_id(page)}", locale="en-GB")
    for tab in (page, other):
        await expect(tab.locator(".bubble .text")).to_have_text(["Cabs"])
        await expect(tab.locator("#chat-status")).to_have_text("running")

    desk.release("cabs")
    for tab in (page, other):
        await expect(tab.locator(".bubble .text")).to_have_text(["Cabs", "A cab is coming."])
    assert desk.calls("cabs") == 1


async def test_nothing_is_written_until_it_is_known_whose_conversation_it_is(desk, visit):
    await desk.start()
    await desk.open("carol")
    page = await visit("#/agents")
    await expect(page.get_by_role("heading", name="Agents")).to_be_visible()
    await page.context.set_offline(True)
    await page.evaluate("location.hash = '#/chat/carol'")
    await expect(page.get_by_text("Loading…")).to_be_visible()
    box = page.get_by_label("Message", exact=True)
    await expect(box).to_be_hidden()

    await page.context.set_offline(False)
    await expect(page.locator("#chat-title")).to_have_text("Chat as Carol")
    await expect(box).to_be_focused()
    await expect(page.get_by_text("Loading…")).to_have_count(0)


async def test_a_chat_whose_first_read_is_lost_still_loads(desk, visit):
    page = await visit("#/agents")
    await desk.open("carol")
    lost = await lose_response(page, "/carol", "GET")
    await page.evaluate("location.hash = '#/chat/carol'")
    await lost.wait()
    await say(page, "Hello")
    await expect(said(page, "assistant")).to_have_text(["Noted: Hello"])


async def test_a_message_that_waits_stays_with_its_own_conversation(desk, visit_slowly):
    desk.hold("cabs")
    page = await visit_slowly()
    first = await chat_id(page)
    await say(page, "Cabs")
    await say(page, "second")
    await desk.called("cabs")
    await page.get_by_role("button", name="New", exact=True).click()
    await page.wait_for_url(lambda url: first not in url)
    await say(page, "other")
    await expect(page.locator(".bubble .text")).to_have_text(["other", "Noted: other"])
    second = await chat_id(page)

    await go(page, "Agents")
    desk.release("cabs")
    await all_sent(page)
    assert await desk.stored(first, "user") == ["Cabs", "second"]
    assert await desk.stored(second, "user") == ["other"]

"""A visitor's conversation, on a page of another origin with a strict policy."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.server.serving import until
from tests.window.site import calls

pytestmark = pytest.mark.browser

HELLO = "Hello! I can track"
HOURS = "When are you open?"
MESSAGES = "**/v1/session/messages"


async def test_one_conversation_outlives_a_reload_and_a_killed_server(starter, site, visit):
    await site.serve(starter)
    window = await visit()
    await expect(window.launcher).to_be_visible()
    assert (await site.server.get("/v1/conversations"))["conversations"] == []
    await window.open()
    await window.ends_with(HELLO)

    # Two requests, of which one is slow, and a reload in mid-turn.
    both = "Where is order 1001, and can I return order 1002?"
    (starter / "hold-track").touch()
    await window.say(both)
    await expect(window.panel.locator(".preview")).to_contain_text("Order 1002 can't be refunded")
    await window.page.reload()
    await window.ends_with(both)
    other = await (await visit()).open()
    await other.ends_with(both)
    (starter / "hold-track").unlink()
    for each in (window, other):
        await each.ends_with("Order 1001 is on its way")
        await each.ends_with("Order 1002 can't be refunded")
    assert calls(starter, "track") == 1

    # A question and a confirmation, which is answered while the server is dead.
    await window.ask("Please cancel order 1042", "to your card, or to a voucher?")
    await window.button("card").click()
    await expect(other.button("Yes")).to_be_enabled()
    site.server.kill()
    await window.button("Yes").dblclick()
    await expect(window.notice).to_contain_text("connect right now")
    await expect(window.own.last).to_contain_text("Waiting to be sent")
    await expect(other.button("Yes")).to_have_count(0)
    await site.start_desk()
    await window.ends_with("Order 1042 is cancelled")
    await expect(window.notice).to_be_empty()
    assert calls(starter, "cancel") == 1

    # The server dies in mid-turn.
    (starter / "hold-track").touch()
    await window.say("Where is order 1002?")
    await until(lambda: calls(starter, "track") == 2)
    site.server.kill()
    (starter / "hold-track").unlink()
    await site.start_desk()
    await window.ends_with("Order 1002 is at your local pickup point")

    # A person answers while the window is closed, on a later page.
    await window.say("I want to talk to a person")
    await expect(window.panel).to_contain_text("A person will answer you here")
    shown = await window.bubbles.all_text_contents()
    await other.page.close()
    await window.button("Close the chat").click()
    await window.page.reload()
    answer = {"text": "Maya here.", "author": "Maya <b>O.</b>"}
    await site.server.post(f"{await site.path()}/human", answer)
    await expect(window.launcher).to_have_accessible_name("Open the chat. New messages: 1")
    await window.open()
    await window.shows(*shown, "Maya here.")
    await expect(window.panel.locator(".author")).to_have_text("Maya <b>O.</b>")
    assert await site.said() == [
        both,
        "Please cancel order 1042",
        "card",
        "Yes",
        "Where is order 1002?",
        "I want to talk to a person",
    ]

    async with window.page.expect_response("**/feedback") as feedback:
        await window.button("Not helpful").click()
    response = await feedback.value
    rated = {"message": str(len(shown) + 1), "helpful": False}
    assert (response.status, response.request.post_data_json) == (204, rated)
    await window.page.reload()
    await expect(window.button("Not helpful")).to_have_attribute("aria-pressed", "true")


async def test_messages_wait_their_turn_and_each_goes_once(starter, site, visit):
    await site.serve(starter)
    window = await (await visit()).open()
    await window.ends_with(HELLO)
    attempts = []

    async def lose_each_first_response(route):
        attempts.append(id := route.request.post_data_json["message_id"])
        if attempts.count(id) > 1:
            await route.continue_()
        else:
            await route.fetch(timeout=0)
            await route.abort()

    await window.page.route(MESSAGES, lose_each_first_response)
    (starter / "hold-track").touch()
    texts = ["Where is order 1001?", HOURS, "Please cancel order 1042 to my card", "Yes"]
    for text in (*texts, "Never mind this"):
        await window.say(text)
    await window.own.filter(has_text="Never mind").get_by_role("button", name="Remove").click()
    await expect(window.panel.get_by_text("Waiting to be sent")).to_have_count(3)
    await window.box.fill("a draft")
    (starter / "hold-track").unlink()

    # The "Yes" was written before anybody had asked, so the question stays.
    await expect(window.bubbles).to_have_count(9)
    await expect(window.button("Yes")).to_be_enabled()
    assert await site.said() == texts
    assert (calls(starter, "track"), calls(starter, "cancel")) == (1, 0)
    await expect(window.box).to_have_value("a draft")

    # With no stream to say that it arrived, the message is sent again.
    await window.page.route("**/v1/session/events*", end_after_first_state(site))
    await window.page.reload()
    await expect(window.button("Yes")).to_be_enabled()
    await window.say("Yes")
    await until(lambda: attempts.count(attempts[-1]) == 2 and len(set(attempts)) == 5)
    await expect(window.panel).to_contain_text("Order 1042 is cancelled")
    assert (await site.said(), calls(starter, "cancel")) == ([*texts, "Yes"], 1)


def end_after_first_state(site):
    """A route that lets one connection catch up, and refuses all later ones."""
    used = []

    async def handle(route):
        if used:
            await route.abort()
            return
        used.append(route)
        token = {"Authorization": route.request.headers["authorization"]}
        async with site.server._request("GET", "/v1/session/events?after=0", None, token) as got:
            body = await got.content.readuntil(b"event: state")
            body += await got.content.readuntil(b"\n\n")
        headers = {
            "Fanfold-Conversation": got.headers["Fanfold-Conversation"],
            "Access-Control-Expose-Headers": "Fanfold-Conversation",
        }
        await route.fulfill(body=body, headers=headers)

    return handle


async def test_a_refusal_is_put_in_words_and_loses_no_text(starter, site, visit):
    limits = "messages_per_hour = 2\nvisitor_sessions_per_hour = 1\n[limits]\nmessage_chars = 50"
    await site.serve(starter, settings=limits)
    window = await (await visit()).open()

    await window.say("x" * 51)
    await expect(window.own).to_contain_text("Too long to send")
    await window.button("Edit").click()
    await expect(window.box).to_have_value("x" * 51)

    failure = {"status": 500, "json": {"code": "failed", "detail": "Traceback"}}
    await window.page.route(MESSAGES, lambda route: route.fulfill(**failure), times=1)
    await window.say(HOURS)
    await expect(window.own).to_contain_text("We could not answer this")
    await window.button("Try again").click()
    await window.ends_with("We are open")

    await window.ask("Where is order 1001?", "on its way")
    await window.say("And order 1002?")
    await expect(window.notice).to_contain_text("Too many messages for now")
    await window.page.reload()
    await expect(window.own.last).to_contain_text("And order 1002?Waiting to be sent")
    await window.button("Remove").click()
    await expect(window.notice).to_be_empty()
    assert await site.said() == [HOURS, "Where is order 1001?"]

    stranger = await (await visit(locale="en")).open()
    await expect(stranger.notice).to_contain_text("The chat is very busy")


async def test_eight_tabs_share_a_conversation_and_all_can_write(starter, site, visit):
    await site.serve(starter)
    site.tag(open="")
    first = await visit()
    await first.ends_with(HELLO)
    tabs = [first, *await asyncio.gather(*(visit() for _ in range(7)))]
    await tabs[-1].ask(HOURS, "We are open")
    await first.ask("Where is order 1001?", "on its way")
    for tab in tabs:
        await expect(tab.bubbles).to_have_count(5)


async def test_it_works_with_no_storage_and_no_locks(starter, site, visit):
    """As in a browser that blocks cookies, on plain HTTP."""
    await site.serve(starter)
    window = await visit()
    await window.page.add_init_script("""
      delete Navigator.prototype.locks;
      for (const name of ["localStorage", "sessionStorage"]) {
        Object.defineProperty(window, name, { get() { throw new DOMException("denied"); } });
      }""")
    await window.page.reload()
    await window.open()
    await window.say(HOURS)
    await window.ask("Where is order 1001?", "on its way")
    assert await site.said() == [HOURS, "Where is order 1001?"]

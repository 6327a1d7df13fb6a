"""Tokens, and one browser that is used by several people."""

import re

import pytest
from playwright.async_api import expect

from tests.server.serving import Server, until
from tests.window.site import KEY, calls

pytestmark = pytest.mark.browser

MESSAGES = "**/v1/session/messages"
HELLO = re.compile("^Hello!")
HOURS, OPEN = "When are you open?", re.compile("^We are open")
SECRET = "Where is order 1001?"


async def expired(site, token):
    bearer = {"Authorization": f"Bearer {token}"}
    return (await site.server.call("GET", "/v1/session", headers=bearer)).status == 401


async def stored(window):
    return await window.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


async def test_nothing_of_one_customer_reaches_the_next(starter, site, visit):
    await site.serve(starter, anonymous=False)
    site.tag(token_url="/token")
    window = await (await visit()).open()
    await expect(window.notice).to_contain_text("Sign in to chat")
    site.user = "ann"
    await window.button("Try again").click()
    await window.ask(HOURS, "We are open")
    assert "fct_" not in await stored(window)

    # Ann leaves a message that could not be sent. Bob finds her tab, and then loads a page.
    await window.page.route(MESSAGES, lambda route: route.abort())
    await window.say(SECRET)
    await expect(window.own.last).to_contain_text("Waiting to be sent")
    await window.box.fill("Ann's draft")
    site.user = "bob"
    await window.come_back()
    await window.shows(HELLO)
    await expect(window.box).to_be_empty()
    await window.page.unroute(MESSAGES)
    await window.page.reload()
    await window.say(HOURS)
    await window.shows(HELLO, HOURS, OPEN)
    assert await site.said("chat-bob") == await site.said("chat-ann") == [HOURS]

    # It goes when she is back, under another token.
    site.tag(token=await site.token_for("ann"))
    await window.page.reload()
    await window.ends_with("Order 1001 is on its way")

    # Signing out clears every tab, and what is stored.
    await window.page.route(MESSAGES, lambda route: route.abort())
    await window.say("And order 1002?")
    await expect(window.own.last).to_contain_text("Waiting to be sent")
    other = await visit()
    await other.page.evaluate("fanfoldChat.signOut()")
    await expect(window.panel).to_be_hidden()
    await expect(window.page.locator(".bubble")).to_have_count(0)
    assert "1002?" not in await stored(window)
    await window.open()
    await expect(window.notice).to_contain_text("The chat is not available")
    assert await site.said("chat-ann") == [HOURS, SECRET]


async def test_an_expired_token_is_renewed_or_told(starter, site, visit):
    await site.serve(starter, anonymous=False)
    site.user, first = "ann", await site.token_for("ann", ttl=4)
    site.tag(token=first, token_url="/token")
    window = await (await visit()).open()
    await window.shows(HELLO)
    await until(lambda: expired(site, first))
    await window.say(HOURS)
    await window.shows(HELLO, HOURS, OPEN)
    assert len(site.tokens) > 1

    # The token ends, and the next is another customer's.
    await window.page.route(MESSAGES, lambda route: route.abort())
    await window.say(SECRET)
    await expect(window.own.last).to_contain_text("Waiting to be sent")
    site.user = "bob"
    await site.server.call("DELETE", "/v1/conversations/chat-ann")
    await window.page.unroute(MESSAGES)
    await expect(window.notice).to_contain_text("its last message was not sent")
    await window.shows(HELLO)
    assert await site.said("chat-bob") == []

    site.tag(token=first)
    await window.page.reload()
    await expect(window.notice).to_contain_text("Your session has expired")
    await window.say(HOURS)
    await expect(window.box).to_have_value(HOURS)

    await window.page.evaluate("(t) => fanfoldChat.signIn(async () => t)", site.tokens[-1])
    await window.shows(HELLO)

    # The key is no token, and is sent nowhere.
    site.tag(token=KEY)
    bearers = []
    window.page.on("request", lambda request: bearers.append(request.headers.get("authorization")))
    await window.page.reload()
    await expect(window.notice).to_contain_text("The chat is not available")
    assert f"Bearer {KEY}" not in bearers


async def test_a_message_is_not_sent_again_after_its_conversation_is_erased(starter, site, visit):
    await site.serve(starter, anonymous=False)
    site.user = "ann"
    site.tag(token_url="/token")
    window = await (await visit()).open()
    await window.shows(HELLO)
    (starter / "hold-track").touch()
    await window.say(SECRET)
    await until(lambda: calls(starter, "track"))
    await window.say("yes")
    await site.server.call("DELETE", "/v1/users/ann")
    (starter / "hold-track").unlink()

    await expect(window.notice).to_contain_text("its last message was not sent")
    await window.shows(HELLO)
    assert (await site.said("chat-ann"), calls(starter, "track")) == ([], 1)


async def test_a_message_written_with_no_connection_outlasts_a_reload(starter, site, visit):
    async def write_offline(route, text):
        await window.page.route(route, lambda route: route.fulfill(status=503))
        await (window.come_back() if await window.panel.is_visible() else window.open())
        await window.say(text)
        await expect(window.own.last).to_contain_text("Waiting to be sent")
        await window.come_back()
        await window.page.reload()
        await window.page.unroute(route)

    await site.serve(starter)
    window = await visit()
    await write_offline("**/v1/sessions", HOURS)
    await window.ends_with("We are open")

    # Before the site has said who she is, it may be another's by then.
    site.user = "ann"
    site.tag(token_url="/token")
    window = await visit(locale="en-GB")
    await write_offline("**/token", HOURS)
    await expect(window.own.last).to_contain_text("Not sent")
    await window.own.last.get_by_role("button", name="Try again").click()
    await window.ends_with("We are open")

    await write_offline("**/token", SECRET)
    await window.ends_with("on its way")
    assert await site.said("chat-ann") == [HOURS, SECRET]


async def test_a_visitors_conversation_ends_when_left_erased_or_signed_in_over(
    starter, site, visit
):
    await site.serve(starter)
    window = await (await visit()).open()
    await window.ask(HOURS, "We are open")
    await site.server.call("DELETE", await site.path())
    await expect(window.notice).to_contain_text("This conversation has ended")
    await window.notice.get_by_role("button", name="New conversation").click()
    await window.shows(HELLO)

    await window.ask(HOURS, "We are open")
    other = await (await visit()).open()
    await other.shows(HELLO, HOURS, OPEN)
    await window.button("New conversation").click()
    await window.button("Start again").click()
    await other.shows(HELLO)
    await window.shows(HELLO)
    await window.ask(SECRET, "on its way")
    await other.ends_with("on its way")
    await other.page.close()

    site.tag(token=await site.token_for("ann"))
    await window.page.reload()
    await window.shows(HELLO)
    site.tag()
    await window.page.reload()
    await window.shows(HELLO)


async def test_the_sample_page_asks_for_the_key_of_a_closed_desk(starter, visit):
    server = Server(starter, key="clé-" + KEY)
    try:
        await server.ready()
        window = await visit(f"{server.url}/demo")
        key = window.page.get_by_label("Key")
        await key.fill("wrong")
        await key.press("Enter")
        await expect(window.page.get_by_role("alert")).to_contain_text("not this server")
        assert (await server.get("/v1/conversations"))["conversations"] == []

        await key.fill(server.key)
        await key.press("Enter")
        await window.shows(HELLO)  # a message that opens the conversation gets no welcome
        await window.ask(HOURS, "We are open")
        await window.page.reload()
        await window.shows(HELLO, HOURS, OPEN)
        assert KEY not in await stored(window) + await window.page.content()
    finally:
        server.kill()

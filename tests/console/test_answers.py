"""An answer reaches its own customer once, with a slow tool, a slow network and a lost response."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.console.browser import all_sent, answer, go, hold_response, lose_response, row, said, say
from tests.server.serving import until

pytestmark = pytest.mark.browser


@pytest.fixture
async def waiting(desk):
    await desk.start()
    for name in ("carol", "dave"):
        await desk.escalate(name)


async def answer_through_a_loss(page, text):
    lost = await lose_response(page, "/human")
    await answer(page, text)
    return lost


def heading(page):
    return page.locator("#escalation h2")


async def test_an_answer_goes_to_the_customer_who_is_named_above_it(desk, waiting, visit_slowly):
    page = await visit_slowly("#/escalations/carol")
    await expect(heading(page)).to_have_text("Carol")
    await expect(row(page, "Dave")).to_be_visible()
    desk.stop()
    await row(page, "Dave").click()
    await expect(heading(page)).to_have_text("dave")
    await expect(page.get_by_label("Your answer")).to_be_hidden()

    await desk.start()
    await desk.write_slowly("dave", "Anyone?")
    await row(page, "Dave").click()
    await expect(heading(page)).to_have_text("Dave")
    lost = await answer_through_a_loss(page, "For Dave")
    desk.release("helpdesk")
    await lost.wait()
    await all_sent(page)
    assert await desk.stored("dave", "human") == ["For Dave"]
    assert await desk.stored("carol", "human") == []


async def test_what_was_written_to_an_erased_conversation_reaches_no_other_of_its_id(
    desk, waiting, visit
):
    page = await visit("#/escalations/carol")
    await expect(heading(page)).to_have_text("Carol")
    await page.context.set_offline(True)
    await answer(page, "Your code is 1234")
    await page.get_by_label("Your answer").fill("A draft for Carol")
    await desk.erase("carol")
    await desk.escalate("carol")
    await page.context.set_offline(False)

    await expect(page.locator("#escalation")).to_contain_text("the conversation was erased")
    await expect(page.get_by_label("Your answer")).to_be_empty()
    assert await desk.stored("carol", "human") == []


async def test_an_answer_that_was_held_up_reaches_no_later_escalation(desk, visit):
    desk.edit("connection: helpdesk\n", "connection: helpdesk\n    post_agent: return\n")
    await desk.start()
    await desk.escalate("carol")
    page = await visit("#/escalations/carol")
    await expect(heading(page)).to_have_text("Carol")
    await page.context.set_offline(True)
    await answer(page, "Yes, go ahead")
    await page.get_by_label("Your answer").fill("A draft")
    await desk.server.post("/v1/conversations/carol/human", {"resolve": True})
    assert (await desk.write("carol", "Boss"))["status"] == "escalated"
    await page.context.set_offline(False)

    await expect(page.locator(".note")).to_contain_text("that escalation has ended")
    await expect(page.locator(".note button")).to_have_text(["Discard"])
    await expect(page.get_by_label("Your answer")).to_have_value("A draft")
    assert await desk.stored("carol", "human") == []


async def test_a_late_transcript_and_an_erased_row_offer_nobody_elses_box(desk, waiting, visit):
    await desk.escalate("erin")
    await desk.write_slowly("dave", "Anyone?")
    page = await visit("#/escalations")
    held, release = await hold_response(page, "**/v1/conversations/carol?*")
    await row(page, "Carol").click()
    await held.wait()
    await row(page, "Dave").click()
    await expect(heading(page)).to_have_text("Dave")
    release.set()
    lost = await answer_through_a_loss(page, "For Dave")
    desk.release("helpdesk")
    await lost.wait()
    await all_sent(page)
    await expect(heading(page)).to_have_text("Dave")
    assert await desk.stored("dave", "human") == ["For Dave"]

    held, release = await hold_response(page, re.compile("order=urgent"))
    await held.wait()
    await desk.erase("erin")
    await row(page, "Erin").click()
    await expect(page.locator("#escalation")).to_contain_text("It may have been erased.")
    await expect(page.get_by_label("Your answer")).to_be_hidden()
    await expect(page.locator("#escalation")).not_to_contain_text("Dave")
    release.set()


async def test_a_double_click_and_a_lost_response_leave_one_answer(desk, waiting, visit_slowly):
    await desk.write_slowly("carol", "Anyone?")
    page = await visit_slowly("#/escalations/carol")
    await page.get_by_label("Your name").fill("Sam")
    await page.get_by_label("Your answer").fill("Here I am")
    lost = await lose_response(page, "/human")
    button = page.get_by_role("button", name="Answer", exact=True)
    await button.dblclick()
    desk.release("helpdesk")
    await lost.wait()
    await button.click()
    await all_sent(page)
    assert await desk.stored("carol", "human") == ["Here I am"]
    await expect(said(page, "human")).to_have_text(["Here I am"])
    await expect(page.locator(".human .who")).to_contain_text("Sam")

    await page.get_by_label("Your answer").fill("Goodbye")
    lost = await lose_response(page, "/human")
    await page.get_by_role("button", name="Resolve").dblclick()
    await lost.wait()
    await all_sent(page)
    assert await desk.stored("carol", "human") == ["Here I am", "Goodbye"]
    await expect(row(page, "Carol")).to_have_count(0)


async def test_more_tabs_than_the_browser_has_connections_all_work(desk, waiting, visit_slowly):
    await desk.escalate("erin")
    await desk.write_slowly("carol", "Anyone?")
    names = ("carol", "dave", "erin")
    chats = [await visit_slowly(f"#/chat/{name}") for name in names * 2]
    tabs = [await visit_slowly(f"#/escalations/{name}") for name in names]
    losses = [
        await answer_through_a_loss(tab, f"For {name}")
        for name, tab in zip(names, tabs, strict=True)
    ]
    desk.release("helpdesk")
    await losses[0].wait()
    await all_sent(tabs[0])
    for name, tab in zip(names * 3, chats + tabs, strict=True):
        await expect(said(tab, "human")).to_have_text([f"For {name}"])
    for name in names:
        assert await desk.stored(name, "human") == [f"For {name}"]


async def test_a_draft_stays_with_its_conversation(desk, waiting, visit_slowly):
    await desk.write_slowly("carol", "Anyone?")
    page = await visit_slowly("#/escalations/carol")
    box = page.get_by_label("Your answer")
    lost = await answer_through_a_loss(page, "First")
    await page.keyboard.type("And th")
    desk.release("helpdesk")
    await lost.wait()
    await all_sent(page)
    await page.keyboard.type("en this")
    await expect(box).to_have_value("And then this")

    await row(page, "Dave").click()
    await expect(heading(page)).to_have_text("Dave")
    await expect(box).to_have_value("")
    await row(page, "Carol").click()
    await go(page, "Agents")
    await expect(box).to_be_hidden()
    await go(page, "Escalations")
    await expect(heading(page)).to_have_text("Carol")
    await expect(box).to_have_value("And then this")
    await page.reload()
    await expect(box).to_have_value("And then this")


async def test_all_who_wait_are_reachable_with_the_most_urgent_first(desk, waiting, visit_slowly):
    await desk.escalate("urgent", "critical")
    for start in range(0, 114, 19):
        await asyncio.gather(*(desk.escalate(f"guest{start + n}") for n in range(19)))
    await desk.escalate("newest", "critical")
    await desk.write_slowly("dave", "Anyone?")
    page = await visit_slowly("#/escalations")
    rows = page.locator("#escalation-list a")
    await expect(page.locator("#escalated")).to_have_text("118")
    await expect(rows).to_have_count(50)
    lost = await lose_response(page, "limit=100*", "GET")
    for count in (100, 118):
        await page.get_by_role("button", name="Show more").click()
        await expect(rows).to_have_count(count)
    assert lost.is_set()
    names = await rows.locator("b").all_inner_texts()
    assert (names[:4], len(set(names))) == (["Urgent", "Newest", "Carol", "Dave"], 118)

    await row(page, "Urgent").click()
    await answer(page, "On it")
    await expect(row(page, "Urgent").locator(".badge")).to_have_text(["answered", "critical"])
    await expect(row(page, "Carol").locator(".badge")).to_have_text(["low"])
    desk.release("helpdesk")
    await desk.write("urgent", "Thanks, and?")
    await expect(row(page, "Urgent").locator(".badge")).to_have_text(["wrote again", "critical"])


async def test_two_projects_on_one_store_each_see_their_own(desk, waiting, new_desk, visit_slowly):
    other = await new_desk("other").start()
    await other.escalate("erin")
    await other.escalate("carol")
    assert len(list(desk.folder.parent.rglob("*.db"))) == 1
    await other.write_slowly("carol", "Anyone?")
    ours, theirs = (
        await visit_slowly("#/escalations"),
        await visit_slowly("#/escalations", at=other),
    )
    await expect(ours.locator("#escalation-list b")).to_have_text(["Carol", "Dave"])
    await expect(theirs.locator("#escalation-list b")).to_have_text(["Erin", "Carol"])

    await row(theirs, "Carol").click()
    lost = await answer_through_a_loss(theirs, "From the other desk")
    other.release("helpdesk")
    await lost.wait()
    await all_sent(theirs)
    assert await other.stored("carol", "human") == ["From the other desk"]
    assert await desk.stored("carol", "human") == []

    await theirs.goto(f"{other.server.url}/#/escalations/dave")
    await expect(theirs.locator("#escalation")).to_contain_text("There is no such conversation.")
    await expect(theirs.get_by_label("Your answer")).to_be_hidden()


async def test_what_the_helpdesk_did_not_take_is_shown_as_late_until_it_does(
    desk, waiting, visit_slowly
):
    customer = await visit_slowly("#/chat/carol", locale="en-GB")
    page = await visit_slowly("#/escalations/carol")
    desk.hold("helpdesk")
    desk.break_("helpdesk")
    calls, lost = desk.calls("helpdesk"), await lose_response(customer, "/messages")
    await say(customer, "Anyone?")
    await lost.wait()
    await desk.called("helpdesk", calls + 1)
    desk.release("helpdesk")
    await desk.called("helpdesk", calls + 2)
    await expect(row(page, "Carol").locator(".badge.late")).to_be_visible()
    await expect(page.get_by_text("The helpdesk has yet to take 1 message.")).to_be_visible()
    assert desk.helpdesk_got() == []

    desk.mend("helpdesk")
    assert await until(desk.helpdesk_got) == ["Anyone?"]
    await expect(page.locator(".badge.late")).to_have_count(0)
    await expect(page.get_by_text("The helpdesk has yet to take")).to_be_hidden()


async def test_an_answer_waits_for_a_slow_helpdesk(desk, waiting, visit_slowly):
    page = await visit_slowly("#/escalations/carol")
    await desk.write_slowly("carol", "Anyone?")
    await expect(said(page, "user")).to_have_text(["Help", "Anyone?"])
    async with page.expect_request("**/human"):
        lost = await answer_through_a_loss(page, "Here I am")
    await expect(said(page, "human")).to_have_text(["Here I am"])
    async with page.expect_response("**/v1/conversations/carol?*"):
        pass
    await expect(page.locator(".bubble.failed")).to_have_count(0)

    desk.release("helpdesk")
    await lost.wait()
    await all_sent(page)
    messages = (await desk.transcript("carol"))["messages"]
    ours = [each["text"] for each in messages if each["role"] != "assistant"]
    assert ours == ["Help", "Anyone?", "Here I am"]
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_an_answer_that_is_refused_is_told_wherever_the_operator_has_gone(
    desk, waiting, visit
):
    page = await visit("#/escalations/carol")
    await page.route("**/human", lambda route: route.abort())
    await answer(page, "Too late")
    await row(page, "Dave").click()
    await desk.server.post("/v1/conversations/carol/human", {"resolve": True})
    await page.unroute("**/human")
    await expect(page.get_by_role("alert")).to_have_text("An answer in carol was not sent.")

    await page.get_by_role("alert").get_by_role("link").click()
    await expect(said(page, "human")).to_have_text(["Too late"])
    await expect(page.locator(".note")).to_contain_text("that escalation has ended")
    await page.get_by_role("button", name="Discard").click()
    await expect(said(page, "human")).to_have_count(0)
    assert await desk.stored("carol", "human") == await desk.stored("dave", "human") == []

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.console.browser import (
    answer,
    go,
    lose_response,
    only_text,
    row,
    said,
    say,
    tab_to,
)
from tests.console.desk import MARKUP
from tests.server.serving import ASYNC, until

pytestmark = pytest.mark.browser


async def test_a_person_answers_and_the_customer_sees_it(desk, visit):
    customer = await visit()
    await say(customer, "Boss")
    await expect(customer.locator("#chat-status")).to_have_text("escalated")

    person = await visit("#/escalations")
    await person.get_by_label("Your name").fill(MARKUP)
    await row(person, f"Upset {MARKUP}").click()
    await expect(person.locator("#escalation-list [aria-current]")).to_have_count(1)
    await answer(person, f"Sorry {MARKUP}")
    await expect(said(customer, "human")).to_have_text(f"Sorry {MARKUP}")
    await expect(customer.locator(".human .who")).to_contain_text(MARKUP)
    await say(customer, "Thank you")
    await expect(person.get_by_role("log", name="Transcript")).to_contain_text("Thank you")
    await only_text(person)
    await only_text(customer)

    await person.get_by_role("button", name="Resolve").click()
    await expect(customer.locator("#chat-status")).to_have_text("active")
    await expect(person.get_by_text("Nobody is waiting.")).to_be_visible()


@pytest.mark.parametrize("project", ["starter", "example"])
async def test_a_request_for_a_person_beside_another_is_passed_on(desk, visit, project):
    shutil.rmtree(desk.folder)
    if project == "example":
        shutil.copytree(Path(__file__).parents[2] / "examples/support-desk", desk.folder)
    else:
        fanfold = [sys.executable, "-c", "from fanfold.cli import main; main()"]
        subprocess.run([*fanfold, "new", desk.folder], check=True, capture_output=True)
    page = await visit()
    await say(page, "Where is order 1042? I want to talk to a person")
    await expect(page.locator("#live .requests .badge")).to_have_text(["answered", "escalated"])
    reply = said(page, "assistant").last
    await expect(reply.locator("p")).to_contain_text(["1042", "passing this to a person"])
    await expect(reply).not_to_contain_text("Priority")
    await go(page, "Escalations")
    await expect(row(page, "asked for a person")).to_be_visible()


async def test_only_a_conversation_that_waits_has_an_answer_box(desk, visit):
    await desk.start()
    await desk.open("calm")
    await desk.escalate("carol")
    page = await visit("#/escalations/calm")
    await expect(page.locator("#escalation .title")).to_have_text("Calmactive")
    await expect(page.get_by_label("Your answer")).to_be_hidden()

    await row(page, "Carol").click()
    await page.get_by_label("Your answer").fill("A private word")
    await desk.erase("carol")
    await expect(page.locator("#escalation")).to_contain_text("It may have been erased.")
    await expect(page.get_by_label("Your answer")).to_be_hidden()
    await expect(said(page, "user")).to_have_count(0)
    assert "private" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_the_focus_stays_where_the_work_is(desk, visit):
    await desk.start()
    for name in ("carol", "dave"):
        await desk.escalate(name)
    page = await visit("#/escalations")
    await expect(row(page, "Dave")).to_be_visible()
    await tab_to(page, "Carol")
    await desk.escalate("erin", "critical")
    await desk.write("carol", "Anyone?")
    await expect(page.locator("#escalation-list b")).to_have_text(["Erin", "Carol", "Dave"])
    await expect(row(page, "Carol")).to_be_focused()

    box = page.get_by_label("Your answer")
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(box).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(row(page, "Dave")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(box).to_be_focused()

    await desk.write("dave", "Still here")
    await expect(said(page, "user").last).to_have_text("Still here")
    await expect(box).to_be_focused()
    await tab_to(page, "Resolve")
    await page.keyboard.press("Enter")
    await expect(row(page, "Dave")).to_have_count(0)
    await expect(row(page, "Erin")).to_be_focused()


async def test_a_transcript_does_not_move_while_it_is_read(desk, visit):
    await desk.start()
    await desk.escalate("carol")
    await desk.write("carol", "A line\n" * 80 + "The end")
    page = await visit("#/escalations/carol")
    log, messages = page.get_by_role("log"), said(page, "user")
    await expect(messages).to_have_count(2)
    await expect(messages.first).not_to_be_in_viewport()
    await log.press("Home")
    await until(lambda: log.evaluate("log => log.scrollTop === 0"))

    await desk.write("carol", "One more")
    await expect(messages).to_have_count(3)
    assert await log.evaluate("log => log.scrollTop") == 0
    await page.get_by_role("button", name="New messages").click()
    await expect(messages.last).to_be_in_viewport()
    await desk.write("carol", "A line\n" * 20)
    await desk.write("carol", "The last")
    await expect(page.get_by_text("The last")).to_be_in_viewport()


async def test_what_the_operator_has_read_does_not_count_as_shown_to_the_customer(desk, visit):
    await desk.start()
    await desk.open("carol")
    await desk.write("carol", "Gym", ASYNC)
    page = await visit("#/conversations/carol")
    await page.locator(".assistant").get_by_role("link", name="run").click()
    await expect(page.locator("#run .head .badge")).to_have_text("completed")
    await desk.write("carol", "yes")
    assert desk.calls("gym") == 0


async def test_calls_in_doubt_are_listed_and_settled(desk, visit):
    await desk.start()
    desk.break_("pay")
    for name in ("carol", "dave"):
        await desk.open(name)
        await desk.write(name, "Pay")
    desk.mend("pay")
    page = await visit("#/escalations")
    await expect(page.locator("#escalated")).to_have_text("2")

    await row(page, "carol").click()
    await expect(page.locator("#escalation h2")).to_have_text("Did pay go through?")
    await page.get_by_role("radio", name="Done. It will not").check()
    await page.get_by_label("What it would have returned").fill("{oops")
    await page.get_by_role("button", name="Settle").click()
    await expect(page.locator(".settle .fault")).to_contain_text("Write the result as JSON")
    await page.get_by_label("What it would have returned").fill('{"text": "Receipt 77."}')
    await page.get_by_role("button", name="Settle").dblclick()
    await expect(page.locator("#escalation")).to_contain_text("Settled as done.")
    assert (await desk.write("carol", "Pay"))["reply"].startswith("Receipt 77.")
    assert desk.calls("pay") == 2

    await row(page, "dave").click()
    await page.get_by_role("radio", name="Not done.").check()
    await lose_response(page, "/settle")
    await page.get_by_role("button", name="Settle").click()
    await expect(page.locator("#escalation")).to_contain_text("no longer in doubt")
    await expect(page.locator("#doubts")).to_be_hidden()
    await expect(page.locator("#escalated")).to_be_hidden()
    assert (await desk.write("dave", "Pay"))["reply"] == "It is paid."

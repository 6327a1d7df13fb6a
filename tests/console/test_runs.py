import asyncio

import pytest
from playwright.async_api import expect

from tests.console.browser import only_text, row, said, say
from tests.console.desk import MARKUP
from tests.routing.hotel import handoffs, specialist
from tests.server.serving import ASYNC

pytestmark = pytest.mark.browser

WHEN = {name: [f'WHEN: intent.category == "{name.lower()}"'] for name in ("Spa", "Cabs")}
LOCAL = f"""\
SUPERVISOR: Desk
GOAL: "Route"
INTENTS:
  spa: "Book a massage or a treatment"
  cabs: "Get a taxi"
{handoffs(*WHEN, **WHEN)}{specialist("Spa")}{specialist("Cabs")}"""
PIPELINES = """
from fanfold import step

@step
def check(word: str) -> None:
    assert word, "it is empty"

checks = check.map()
"""


async def test_a_run_can_be_found_and_leads_to_its_conversation_and_back(desk, visit):
    await desk.start()
    for name, text in (
        ("carol", f"Spa {MARKUP}"),
        ("dave", "Spa and Laundry"),
        ("erin", "Laundry"),
    ):
        await desk.open(name)
        turn = await desk.write(name, text)
    page = await visit("#/runs")
    titles = page.locator("#run-list b")
    await expect(titles).to_have_text(["Laundry", "Spa and Laundry", f"Spa {MARKUP}"])
    await expect(row(page, MARKUP)).to_contain_text("Carol · carol")
    badges = page.locator("#run-list .badge")
    await expect(badges).to_have_text(["failed", "partly failed", "completed"])
    await only_text(page)

    await page.get_by_label("Only with a failed branch").check()
    await expect(titles).to_have_text(["Laundry", "Spa and Laundry"])
    await page.get_by_label("Search runs").fill("spa")
    await expect(titles).to_have_text(["Spa and Laundry"])
    await page.get_by_label("Search runs").fill("erin")
    await expect(titles).to_have_text(["Laundry"])

    await titles.click()
    await expect(page.locator("#run .head .badge")).to_have_text("failed")
    await page.locator("#run").get_by_role("link", name="erin").click()
    await expect(said(page, "user")).to_have_text(["Laundry"])
    await page.locator(".bubble.user").get_by_role("link", name="run").click()
    await expect(page).to_have_url(f"{desk.server.url}/#/runs/{turn['run']}")
    await expect(page.locator("#run")).to_contain_text("Laundry")

    await page.goto(f"{desk.server.url}/#/runs/r_none")
    await expect(page.locator("#run")).to_contain_text("There is no such run.")
    await expect(page.locator("#run")).not_to_contain_text("Laundry")


async def test_the_list_and_an_open_run_keep_up(desk, visit):
    page = await visit("#/runs")
    await expect(page.get_by_text("There are no such runs.")).to_be_visible()
    desk.hold("cabs")
    for name in ("carol", "dave"):
        await desk.open(name)
        await desk.write(name, f"Cabs for {name}", ASYNC)
    await expect(page.locator("#run-list .badge")).to_have_text(["running"] * 2)
    await row(page, "Cabs for dave").click()
    await expect(page.locator("#run .head .badge")).to_have_text("running")
    desk.release("cabs")
    await expect(page.locator("#run-list .badge")).to_have_text(["completed"] * 2)
    await expect(page.locator("#run .head .badge")).to_have_text("completed")
    await expect(page.locator("#run pre")).to_have_text("A cab is coming.")


async def test_pipeline_runs_name_their_items_and_are_each_listed_once(desk, visit):
    (desk.folder / "pipelines.py").write_text(PIPELINES)
    await desk.start()

    async def run(name, words):
        body = {"inputs": {"word": list(words)}, "run_id": name}
        await desk.server.call("POST", "/v1/pipelines/checks/runs", body)

    for name, words, shown in (("good", "ab", "null"), ("bad", ["a", ""], "it is empty")):
        await run(name, words)
        page = await visit(f"#/runs/{name}")
        await expect(page.locator("#run .name")).to_contain_text(["check[0]", "check[1]"])
        await expect(page.locator("#run pre")).to_contain_text(shown)
        await expect(page.locator("#run pre")).not_to_contain_text("{")

    for tens in range(6):
        await asyncio.gather(*(run(f"run{tens}{n}", "a") for n in range(10)))
    older, rows = page.get_by_role("button", name="Older runs"), page.locator("#run-list a")
    await expect(rows).to_have_count(50)
    await older.dblclick()
    await expect(older).to_be_hidden()
    addresses = await rows.evaluate_all("all => all.map((link) => link.hash)")
    assert len(addresses) == len(set(addresses)) == 62


async def test_a_long_request_leaves_the_waterfall_in_view(desk, visit):
    desk.agents.write_text(LOCAL)
    (desk.folder / "fanfold.toml").write_text("")
    page = await visit()
    text = "Book a massage for " + "my very tired back " * 200
    await say(page, text)
    await expect(page.locator("#live .head .badge")).to_have_text("completed")
    detect = page.locator("#live summary", has_text="detect")
    await expect(detect).to_be_in_viewport()
    await detect.click()
    await expect(page.locator("#live details[open]")).to_contain_text("spa, ")

    await page.locator("#live").get_by_role("button", name="Show all").first.click()
    await expect(detect).not_to_be_in_viewport()

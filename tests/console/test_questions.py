import shutil

import pytest
from playwright.async_api import expect

from tests.console.browser import go, only_text, row
from tests.console.desk import MARKUP
from tests.pipelines.approvals import APPROVALS

pytestmark = pytest.mark.browser


async def test_a_run_of_a_project_with_only_pipelines_is_answered_in_a_form(desk, visit):
    shutil.rmtree(desk.folder)
    desk.folder.mkdir()
    (desk.folder / "pipelines.py").write_text(APPROVALS)
    await desk.start()
    body = {"run_id": "n", "inputs": {"topic": [MARKUP, "pumps"]}}
    await desk.server.post("/v1/pipelines/reviews/runs", body)
    page = await visit()
    links = page.get_by_role("navigation").get_by_role("link")
    await expect(links).to_contain_text(["Escalations", "Runs", "Agents"])
    await expect(links).to_have_count(3)
    await row(page, "waiting").click()
    first, second = (page.get_by_role("form", name=f"review#0/{n}/") for n in (0, 1))
    await expect(first).to_contain_text(f"About {MARKUP}")
    await only_text(page)
    await second.get_by_label("Notes").fill("A draft")

    await first.get_by_label("Ok").focus()
    for typed in ("Y", "w", "9", ""):
        await page.keyboard.type(typed)
        await page.keyboard.press("Tab")
    await page.keyboard.type("[nice")
    await page.keyboard.press("Control+Enter")
    await expect(first.get_by_role("alert")).to_have_text("Write Tags as JSON.")
    await first.get_by_label("Tags").fill('["nice"]')
    await page.keyboard.press("Control+Enter")
    await expect(first.get_by_role("alert")).to_contain_text("less than or equal to 5")
    await expect(first.get_by_role("alert")).to_be_in_viewport()
    await first.get_by_label("Stars").fill("4")
    await page.keyboard.press("Enter")

    await expect(first).to_have_count(0)
    await expect(page.get_by_role("heading", name="Questions")).to_be_focused()
    await expect(second.get_by_label("Notes")).to_have_value("A draft")
    await second.get_by_label("Ok").select_option("No")
    await second.get_by_label("Tone").select_option("plain")
    await second.get_by_label("Stars").fill("0")
    await second.get_by_role("button", name="Send answer").click()
    await expect(page.locator("#run .head")).to_contain_text("completed")
    assert (await desk.server.get("/v1/runs/n"))["result"]["output"] == [
        {"ok": True, "tone": "warm", "stars": 4, "notes": None, "tags": ["nice"]},
        {"ok": False, "tone": "plain", "stars": 0, "notes": "A draft", "tags": []},
    ]
    await go(page, "Agents")
    await expect(page.get_by_role("table", name="Pipelines")).to_contain_text("reviews")

import json

import pytest
from playwright.async_api import expect

from fanfold.testing import ScriptedEndpoint, tool_call
from tests.console.browser import chromium, say
from tests.remote.peers import write
from tests.routing.hotel import handoffs, multi, specialist
from tests.server.serving import Server

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
AGENTS = (
    f'SUPERVISOR: Desk\nGOAL: "Route {MARKUP}"\n{multi(strategy="parallel")}'
    + handoffs("Spa", "Cabs", "Laundry", "Boss", "Gym", Spa=[f'SUMMARY: "{MARKUP}"'])
    + specialist("Spa")
    + specialist("Cabs")
    + specialist("Laundry")
    + specialist("Boss", then=f'ESCALATE WITH REASON "Upset {MARKUP}"')
    + specialist("Gym").replace("string}\n", "string}\n    confirm: always\n", 1)
)
MORE_TOOLS = f"""
def laundry():
    raise RuntimeError("flooded {MARKUP}")

def gym():
    return {{"text": "The gym is booked."}}

def boss():
    return {{"text": "One moment."}}
"""


def routing(prompt):
    names = [
        name
        for name in ("Spa", "Cabs", "Laundry", "Boss", "Gym")
        if name in prompt.messages[-1].text
    ]
    calls = [tool_call(f"handoff_to_{name}", request=f"{name} {MARKUP}") for name in names]
    return calls if calls and prompt.messages[-1].role == "user" else f"Noted {MARKUP}"


@pytest.fixture
async def console(tmp_path):
    """Opens the console of a new server. Any script error, dialog or outside request fails."""
    settings = (
        'model = "own"\n[runtime]\nprogressive = true\nbranch_questions = "ask"\n'
        '[models.own]\nmodel = "openai/scripted"\nprice = { input = 1, output = 1 }\n'
    )
    folder, servers, faults = write(tmp_path / "desk", AGENTS, settings), [], []
    with (folder / "tools.py").open("a") as file:
        file.write(MORE_TOOLS)

    async def start(*flags, key=None):
        servers.append(await Server(folder, *flags, env=endpoint.env, key=key).ready())
        return servers[-1]

    async def visit(server, place="", **options):
        page = await browser.new_page(**options)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(server.url) or faults.append(r.url))
        await page.goto(f"{server.url}/{place}")
        return page

    with ScriptedEndpoint(routing) as endpoint:
        async with chromium() as browser:
            start.visit, start.folder = visit, folder
            yield start
        for server in servers:
            server.kill()
    assert faults == []


async def only_text(page):
    assert await page.locator("main img, main b:text-is('bold')").count() == 0


async def test_a_fan_out_is_seen_live_and_opens_onto_its_details(console):
    page = await console.visit(await console())
    await say(page, f"Spa, Cabs and Laundry {MARKUP}")
    live, log = page.locator("#live"), page.get_by_role("log")

    await expect(log).to_contain_text("Spa is done.")
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "running", "failed"])
    await expect(live.locator(".bar.branch.running")).to_have_count(1)
    await expect(live).to_contain_text("side by side")
    (console.folder / "go").touch()
    await expect(log).to_contain_text("A cab is coming.")
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "answered", "failed"])

    for row, shown in (("laundrytool", f"flooded {MARKUP}"), ("model", "handoff_to_Cabs")):
        await live.locator("summary", has_text=row).first.click()
        await expect(live.locator("details[open]").filter(has_text=shown).first).to_be_visible()
    await expect(log).not_to_contain_text("flooded")
    await only_text(page)

    await page.reload()
    await expect(log.locator(".bubble")).to_have_count(2)
    await expect(live.locator(".requests .badge")).to_have_text(["answered", "answered", "failed"])
    await expect(live.locator(".head").first).to_contain_text("partly failed")
    await expect(live.locator(".head").first).to_contain_text("$0.000")


async def test_a_request_shows_its_values_as_text(console):
    (file,) = (console.folder / "agents").iterdir()
    file.write_text(file.read_text().replace(specialist("Spa"), specialist("Spa", asks="guest")))
    page = await console.visit(await console())
    await say(page, "Spa")
    await expect(page.get_by_role("log")).to_contain_text("Which guest?")
    await say(page, MARKUP)
    await expect(page.locator("#live .requests .values code")).to_have_text([f"guest = {MARKUP}"])
    await only_text(page)


async def test_runs_can_be_filtered_and_linked_and_agents_are_drawn(console):
    server = await console()
    for text in ("Spa", "Spa and Laundry"):
        turn = await server.post(f"{await server.conversation()}/messages", {"text": text})
    page = await console.visit(server, "#/runs")
    await expect(page.locator("#run-list a")).to_have_count(2)
    await page.get_by_label("Only with a failed branch").check()
    await expect(page.locator("#run-list a")).to_have_count(1)
    await page.locator("#run-list a").click()
    assert page.url.endswith(turn["run"])
    await expect(page.locator("#run")).to_contain_text("Spa and Laundry")

    await page.get_by_role("link", name="Agents").click()
    await expect(page.get_by_role("img", name="6 agents and 5 routes")).to_be_visible()
    await expect(page.get_by_role("table")).to_contain_text(MARKUP)
    await only_text(page)


async def test_a_person_answers_an_escalation_and_the_customer_sees_it(console):
    server = await console()
    customer = await console.visit(server)
    await say(customer, "Boss")
    await expect(customer.locator("#chat-status")).to_have_text("escalated")

    person = await console.visit(server, "#/escalations")
    await person.get_by_role("link", name=f"Upset {MARKUP}").click()
    await expect(person.locator("#escalation-list [aria-current]")).to_have_count(1)
    await person.get_by_label("Your answer").fill(f"Sorry {MARKUP}")
    await person.keyboard.press("Enter")
    await expect(customer.locator(".bubble.human p")).to_have_text(f"Sorry {MARKUP}")
    await say(customer, "Thank you")
    await expect(person.get_by_role("log", name="Transcript")).to_contain_text("Thank you")
    await only_text(person)

    await person.get_by_role("button", name="Resolve").click()
    await expect(customer.locator("#chat-status")).to_have_text("active")
    await expect(person.get_by_text("Nobody is waiting.")).to_be_visible()


async def tab_to(page, text):
    for _ in range(40):
        await page.keyboard.press("Tab")
        focused = page.locator(":focus")
        if await focused.count() and text in (
            await focused.get_attribute("aria-label") or await focused.inner_text()
        ):
            return
    raise AssertionError(f"the keyboard never reached {text}")


async def test_it_works_by_keyboard_alone_behind_a_key(console):
    page = await console.visit(await console(key="an-operators-key"))
    for key in ("a wrong key", "an-operators-key"):
        await expect(page.get_by_label("FANFOLD_API_KEY")).to_be_focused()
        async with page.expect_response("**/v1/**"):
            await page.keyboard.type(f"{key}\n")
    await expect(page.locator("#chat-status")).to_have_text("active")

    await tab_to(page, "Messages")
    await page.keyboard.press("Tab")
    await page.keyboard.type("Gym\n")
    await expect(page.locator("#choices button")).to_have_count(2)
    await tab_to(page, "Yes")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text("The gym is booked.")
    await expect(page.locator("#live .head").first).to_contain_text("completed")
    await tab_to(page, "gym")
    await page.keyboard.press("Enter")
    await expect(page.locator("#live details[open]")).to_contain_text("The gym is booked.")


async def test_a_turn_can_be_cancelled_and_a_busy_conversation_says_so(console):
    page = await console.visit(await console())
    await say(page, "Spa and Cabs")
    await expect(page.get_by_role("log")).to_contain_text("Spa is done.")
    await say(page, "Hurry")
    await expect(page.get_by_role("alert")).to_contain_text("already in progress")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("Hurry")
    await page.get_by_role("button", name="Cancel").click()
    await expect(page.locator("#live .requests .badge")).to_have_text(["answered", "cancelled"])


async def test_the_chat_outlives_a_restart_of_the_server(console):
    server = await console()
    page = await console.visit(server)
    await say(page, "Spa and Cabs")
    await expect(page.get_by_role("log")).to_contain_text("Spa is done.")
    server.kill()
    (console.folder / "go").touch()
    await console("--port", server.url.rpartition(":")[2])
    await expect(page.locator(".assistant p")).to_have_text("Spa is done.\n\nA cab is coming.")


async def test_an_edit_that_does_not_load_is_shown(console):
    page = await console.visit(await console("--reload"))
    (console.folder / "agents" / "new.agent.abl").write_text("AGENT: Half\n")
    await expect(page.get_by_role("status")).to_contain_text("E124")


@pytest.mark.parametrize(("scheme", "light"), [("light", True), ("dark", False)])
async def test_every_view_fits_a_narrow_window_in_both_schemes(console, scheme, light):
    server = await console()
    page = await console.visit(server, color_scheme=scheme, viewport={"width": 360, "height": 740})
    await say(page, "Spa, Laundry and Boss " + "x" * 300)
    await expect(page.locator("#chat-status")).to_have_text("escalated")
    run = (await server.get("/v1/runs"))["runs"][0]
    for place in ("chat", f"runs/{run['run']}", "agents", f"escalations/{run['conversation']}"):
        await page.goto(f"{server.url}/#/{place}")
        await expect(page.locator(".view:visible")).to_contain_text("Laundry")
        wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert await page.locator("html, main, .card").evaluate_all(wide) == 0, place
    await page.goto(f"{server.url}/#/agents")
    await expect(page.locator(".box", has_text="Laundry")).to_be_in_viewport(ratio=0.99)
    colour = await page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    assert (json.loads(f"[{colour[4:-1]}]")[0] > 128) is light


async def test_the_buttons_of_two_open_questions_can_be_told_apart(console):
    (file,) = (console.folder / "agents").iterdir()
    before, spa, after = file.read_text().partition("AGENT: Spa")
    file.write_text(before + spa + after.replace("string}\n", "string}\n    confirm: always\n", 1))
    page = await console.visit(await console())
    await say(page, "Spa and Gym")
    await expect(page.locator("#choices button")).to_have_text(
        ["1. Yes", "1. No", "2. Yes", "2. No"]
    )
    await expect(page.get_by_role("log")).to_contain_text('2. About "Gym')
    await page.get_by_role("button", name="2. Yes").click()
    await expect(page.get_by_role("log")).to_contain_text("The gym is booked.")
    await expect(page.locator("#choices button")).to_have_text(["Yes", "No"])


PIPELINES = """
from fanfold import step

@step
def check(word: str) -> None:
    assert word, "it is empty"

checks = check.map()
"""


async def test_a_pipeline_run_names_its_items_and_shows_its_result_or_error(console):
    (console.folder / "pipelines.py").write_text(PIPELINES)
    server = await console()
    for run, words, shown in (("good", "ab", "null"), ("bad", ["a", ""], "it is empty")):
        body = {"inputs": {"word": list(words)}, "run_id": run}
        await server.call("POST", "/v1/pipelines/checks/runs", body)
        page = await console.visit(server, f"#/runs/{run}")
        await expect(page.locator("#run .name")).to_contain_text(["check[0]", "check[1]"])
        await expect(page.locator("#run pre")).to_contain_text(shown)
        await expect(page.locator("#run pre")).not_to_contain_text("{")

"""What the window shows, and how it sits in a page."""

import re

import pytest
from playwright.async_api import expect

from fanfold.testing import ScriptedEndpoint
from tests.server.desk import Desk, concierge

pytestmark = pytest.mark.browser

HOSTILE = (
    "<img src=/x onerror=alert(1)><script>alert(1)</script> **bold** [a](javascript:alert(1)) "
    "![pixel](https://elsewhere.example/p.png) [https://shop.example](https://elsewhere.example)"
)
BUTTONS = """\
AGENT: Shop
GOAL: "Sell"
TOOLS:
  pay(to: string) -> {ok: boolean}
    description: "Pay"
    confirm: always
FLOW:
  entry_point: pick
  pick:
    REASONING: false
    RESPOND: "Which?"
    ACTIONS:
      - BUTTON: "<b>Pay</b>" -> pay
      - BUTTON: "Leave" -> leave
    ON_ACTION:
      pay:
        GOTO: pay
  pay:
    REASONING: false
    CALL: pay
      WITH:
        to: "2*3*4 &amp; __co__"
    THEN: COMPLETE
"""
LOOKS = """(panel) => [panel, ...panel.querySelectorAll("h2, p, textarea, .send")].map((node) => {
  const { color, font, letterSpacing, textTransform, visibility } = getComputedStyle(node);
  const { x, y, width, height } = node.getBoundingClientRect();
  return [color, font, letterSpacing, textTransform, visibility, x, y, width, height];
})"""
RUDE_CSS = """
html { font-size: 40px } body { transform: scale(.5); overflow: hidden; height: 20px }
*, ::before { color: red !important; font: italic 30px serif !important; --surface: red !important;
  letter-spacing: 5px !important; text-transform: uppercase !important }
body > :not(h1), div, button, dialog { display: none !important; visibility: hidden !important }
"""
# The lowest contrast of any text with what is behind it.
CONTRAST = """(panel) => {
  const luminance = (color) => color.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, index) => sum + c * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (node, color = getComputedStyle(node).backgroundColor) =>
    color.startsWith("rgb(") ? color : behind(node.parentElement);
  return Math.min(...[...panel.querySelectorAll("h2, p, a, textarea, .thumb")].map((node) => {
    const ratio = luminance(getComputedStyle(node).color) / luminance(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
async def echo(site, tmp_path):
    """Serves a desk whose model says back what it is told."""
    with ScriptedEndpoint(concierge) as endpoint:
        await site.serve(Desk(tmp_path / "desk").folder, endpoint.env)
        site.tag(open="")
        yield


@pytest.fixture
async def shop(site, tmp_path):
    """Serves a flow of a menu and a confirmation, which then ends."""
    folder = tmp_path / "shop"
    folder.mkdir()
    (folder / "shop.agent.abl").write_text(BUTTONS)
    (folder / "tools.py").write_text("def pay(to: str):\n    return {'ok': True}\n")
    await site.serve(folder)


async def settled(window):
    await window.panel.evaluate("(n) => Promise.all(n.getAnimations().map((a) => a.finished))")


async def test_hostile_text_stays_text(echo, site, visit):
    site.tag(title=HOSTILE)
    window = await visit()
    asked = []
    window.page.on("request", lambda request: asked.append(request.url))
    await window.open()
    await window.shows("Welcome.")
    await window.say(HOSTILE)
    await window.shows(
        "Welcome.",
        HOSTILE,
        "You said: <img src=/x onerror=alert(1)><script>alert(1)</script> bold "
        "[a](javascript:alert(1)) pixel (https://elsewhere.example/p.png) "
        "https://shop.example (https://elsewhere.example/)",
    )
    await expect(window.panel.get_by_role("heading")).to_have_text(HOSTILE)
    await expect(window.panel.locator("strong")).to_have_text("bold")
    await expect(window.panel.locator("img, script, .bubble a")).to_have_count(0)
    assert [url for url in asked if not url.startswith(site.server.url)] == []


async def test_a_double_click_is_one_answer_and_a_confirmation_is_as_written(shop, site, visit):
    window = await (await visit()).open()
    await window.button("<b>Pay</b>").click()
    await window.ends_with("2*3*4 &amp; __co__")
    # A slow second click, where a quick server has by then put the next question's button.
    await window.button("Yes").hover()
    await expect(window.button("Yes")).to_be_enabled()
    await window.page.mouse.down(click_count=2)
    await window.page.mouse.up(click_count=2)
    await window.button("No").press("Enter")
    await expect(window.bubbles).to_have_count(5)
    assert await site.said() == ["<b>Pay</b>", "No"]
    await expect(window.box).to_be_focused()


async def test_a_conversation_that_the_desk_has_ended_gives_way_to_a_new_one(shop, site, visit):
    site.user = "ann"
    for attributes in ({}, {"token_url": "/token"}):
        site.tag(open="", **attributes)
        window = await visit()
        await window.button("<b>Pay</b>").click()
        await window.button("Yes").click()
        await expect(window.notice).to_contain_text("This conversation has ended")
        await window.notice.get_by_role("button", name="New conversation").click()
        await window.shows("Which?")
        await window.page.close()
    assert await site.said("chat-ann-again") == []


async def test_it_looks_the_same_on_any_page_and_can_be_read_in_any_colour(echo, site, visit):
    window = await visit()
    await window.ask("[help](https://shop.example)", "You said")
    looks = []
    for site.css in ("", RUDE_CSS):
        await window.page.reload()
        await window.ends_with("You said")
        await settled(window)
        looks.append(await window.panel.evaluate(LOOKS))
    assert looks[0] == looks[1]

    for color in ("white", "#000", "#ffd23f", "#777", "oklch(0.6 0.25 30)", "#00f2", "nonsense"):
        site.tag(color=color)
        await window.page.reload()
        await window.ends_with("You said")
        surfaces = set()
        for scheme in ("light", "dark"):
            await window.page.emulate_media(color_scheme=scheme)
            assert await window.panel.evaluate(CONTRAST) >= 4.5, (color, scheme)
            surfaces.add(await window.panel.evaluate("(n) => getComputedStyle(n).background"))
        assert len(surfaces) == 2


async def test_it_works_by_keyboard_and_on_a_phone(echo, site, visit):
    site.tag()
    window = await visit()
    page, press = window.page, window.page.keyboard.press
    await page.evaluate("addEventListener('keydown', (e) => e.key === '/' && e.preventDefault())")
    await expect(window.launcher).to_have_accessible_name("Open the chat")
    for key in ("Tab", "Tab", "Enter", "a", "/", "Shift+Enter", "b", "Enter"):
        await press(key)
    await window.ends_with("You said: a/")
    assert await site.said() == ["a/\nb"]
    await expect(page.get_by_role("log")).to_have_attribute("aria-live", "polite")
    await expect(page.get_by_role("log")).to_contain_text("Automated assistantYou said")
    await press("Shift+Tab")
    await expect(window.button("Not helpful")).to_be_focused()
    await press("Escape")
    await expect(window.panel).to_be_hidden()
    await expect(window.launcher).to_be_focused()

    size = {"width": 320, "height": 568}
    phone = await (await visit(viewport=size, is_mobile=True, has_touch=True)).open()
    await phone.ask("wide" * 300, "You said")
    await settled(phone)
    assert await phone.panel.bounding_box() == {"x": 0, "y": 0} | size
    assert await phone.panel.evaluate("(n) => n.matches(':modal')")
    await expect(phone.box).to_be_in_viewport(ratio=1)
    await expect(phone.button("Helpful")).to_be_in_viewport()

    # One who has scrolled up to read is left there.
    scroller = phone.panel.locator(".scroller")
    await scroller.evaluate("(n) => n.scrollTo(0, 0)")
    await expect(phone.button("Go to the latest message")).to_be_visible()
    await (await (await visit()).open()).ask("more", "You said: more")
    await phone.ends_with("You said: more")
    assert await scroller.evaluate("(n) => n.scrollTop") == 0


async def test_it_follows_the_pages_language_and_direction(echo, site, visit):
    site.html = 'lang="de-AT"'
    window = await visit()
    await expect(window.button("Senden")).to_be_visible()
    await window.shows("Welcome.")
    labels = await window.page.evaluate(
        "(url) => import(url).then((module) => module.LABELS)",
        f"{site.server.url}/web/window/labels.js",
    )
    shapes = [
        {name: re.findall("{.*}", text) for name, text in each.items()} for each in labels.values()
    ]
    assert list(labels) == ["en", "es", "de", "fr"]
    assert all(shape == shapes[0] for shape in shapes)

    site.tag(lang="ar", labels='{"send": "أرسل", "sned": 1}')
    await window.page.reload()
    async with window.page.expect_request("**/messages") as sent:
        await window.box.fill("أين طلبي؟")
        await window.button("أرسل").click()
    assert (await sent.value).headers["accept-language"] == "ar"
    await window.ends_with("You said")
    theirs, own = [await window.bubbles.nth(n).bounding_box() for n in (0, 1)]
    assert own["x"] < theirs["x"] < window.page.viewport_size["width"] / 2
    directions = "(all) => all.map((n) => getComputedStyle(n).direction)"
    assert await window.bubbles.locator("p").evaluate_all(directions) == ["ltr", "rtl", "ltr"]

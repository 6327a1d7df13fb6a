import pytest
from playwright.async_api import expect

from tests.console.browser import only_text
from tests.console.desk import MARKUP
from tests.routing.hotel import route

pytestmark = pytest.mark.browser

REGIONS = [
    f"Customer_Account_Services_Region_{side}" for side in ("North", "South", "East", "West")
]
TEAMS = {lead: [f"{lead}_{job}" for job in ("Sales", "Care", "Debt", "Moves")] for lead in REGIONS}


def agent(name, handoffs=(), delegates="", kind="AGENT"):
    routes = "".join(each if "\n" in each else route(each) for each in handoffs)
    return f'{kind}: {name}\nGOAL: "Help"\n{routes and "HANDOFF:"}\n{routes}{delegates}'


VIP = route("Concierge", "ENABLED_WHEN: tier == 'gold'")
ASK = route("Billing", f'PURPOSE: "Look up {{{{order_id}}}} {MARKUP}"')
MANY = "".join(
    [
        agent("Desk", [*REGIONS, "Billing", "Fraud", VIP], f"DELEGATE:\n{ASK}", "SUPERVISOR"),
        *(agent(lead, team) for lead, team in TEAMS.items()),
        *(agent(sales, ["Billing"]) for sales, *_ in TEAMS.values()),
        *(agent(name) for _, *rest in TEAMS.values() for name in rest),
        agent("Billing", [route("Fraud", "RETURN: true")]),
        agent("Fraud", ["Desk"]),
        agent("Concierge"),
        agent("Forgotten"),
    ]
)
FLAWS = """(picture) => {
  const boxes = [...picture.querySelectorAll(".box")].map((box) => ({
    name: box.querySelector(".agent").textContent,
    frame: box.querySelector("rect").getBoundingClientRect(),
    text: box.querySelector(".agent").getBoundingClientRect(),
  }));
  const whole = picture.getBoundingClientRect();
  const inside = ({ x, y }, { left, right, top, bottom }) =>
    x > left + 1 && x < right - 1 && y > top + 1 && y < bottom - 1;
  const lines = [...picture.querySelectorAll(".edge")].map((line) => ({
    name: line.textContent,
    points: Array.from({ length: 201 }, (_, step) =>
      line.getPointAtLength((line.getTotalLength() * step) / 200)
        .matrixTransform(line.getScreenCTM())),
  }));
  const together = (one, other) =>
    one.points.filter(({ x, y }, step) =>
      Math.hypot(x - other.points[step].x, y - other.points[step].y) < 2).length > 40;
  return [
    ...boxes.filter(({ frame, text }) => text.right > frame.right)
      .map(({ name }) => `${name} spills`),
    ...lines.filter(({ points }) => !points.every((point) => inside(point, whole)))
      .map(({ name }) => `${name} leaves the picture`),
    ...lines.flatMap((line, index) => [
      ...boxes.filter(({ frame }) => line.points.some((point) => inside(point, frame)))
        .map(({ name }) => `${line.name} runs under ${name}`),
      ...lines.slice(0, index).filter((other) => together(line, other))
        .map(({ name }) => `${line.name} covers ${name}`),
    ]),
  ];
}"""


async def test_the_picture_and_tables_are_whole_and_readable_at_25_agents(desk, visit):
    desk.agents.write_text(MANY)
    page = await visit("#/agents")
    picture = page.get_by_role("img", name="25 agents and 30 routes")
    for width in (360, 1280):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.reload()
        assert await picture.evaluate(FLAWS) == []
    names = await picture.locator(".agent").all_text_contents()
    assert {*REGIONS, *TEAMS[REGIONS[0]], "Forgotten"} <= set(names)

    agents, routes = (page.get_by_role("table", name=name) for name in ("Agents", "Routes"))
    await expect(agents.locator("tbody tr")).to_have_count(25)
    await expect(agents.locator("tr", has_text="Forgotten")).to_contain_text("no route")
    await expect(routes.locator("tr", has_text="Concierge")).to_contain_text("tier == 'gold'")
    purpose = f"Look up {{{{order_id}}}} {MARKUP}"
    await expect(routes.locator("tr", has_text="delegate")).to_contain_text(purpose)
    await only_text(page)


async def test_an_edit_is_drawn_and_one_that_does_not_load_is_told(desk, visit):
    await desk.start("--reload")
    page = await visit("#/agents")
    await expect(page.locator(".box")).to_have_count(7)
    new = desk.folder / "agents" / "new.agent.abl"
    new.write_text("AGENT: Half\n")
    await expect(page.get_by_role("status")).to_contain_text("E124")
    new.write_text(agent("Whole"))
    await expect(page.locator(".box")).to_have_count(8)
    await expect(page.get_by_role("status")).to_have_count(0)

"""The report, the requests to review and their labels, over HTTP."""

import pytest

from fanfold import Project
from fanfold.project import review
from fanfold.project.review import make_review
from tests.project.starter import MISSED, new_desk
from tests.server.customers import KEY, SITE, holding
from tests.server.serving import Server

VAGUE = "problem with my purchase"


@pytest.fixture
async def shop(tmp_path):
    folder = new_desk(tmp_path)
    with (folder / "fanfold.toml").open("a") as file:
        file.write(f'\n[server]\norigins = ["{SITE}"]\nanonymous = true\n')
    server = Server(folder, key=KEY)
    yield await server.ready()
    server.kill()


async def session(shop, *, anonymous):
    client = holding(shop, None) if anonymous else shop
    opened = await client.post("/v1/sessions", {}, {"Origin": SITE} if anonymous else None)
    return {"Authorization": f"Bearer {opened['token']}"}


async def listed(shop):
    groups = (await shop.get("/v1/review"))["groups"]
    return [wording for group in groups for wording in group["wordings"]]


async def test_only_an_anonymous_visitors_pick_wants_a_label(shop):
    for anonymous in (False, True):
        token = await session(shop, anonymous=anonymous)
        menu = await shop.post("/v1/session/messages", {"text": VAGUE}, token)
        (pick,) = (each for each in menu["actions"] if "Cancelling" in each["label"])
        await shop.post("/v1/session/messages", {"text": "", "reply_to": pick["id"]}, token)
        assert len(await listed(shop)) == anonymous

    (group,) = (await shop.get("/v1/review"))["groups"]
    (wording,) = group["wordings"]
    assert (wording["text"], wording["count"], wording["reasons"]) == (VAGUE, 1, ["picked"])
    assert group["likely"][0] == "cancellation"
    for path in ("/v1/review", "/v1/labels", "/v1/report"):
        assert (await shop.call("GET", path, headers=token)).status in (401, 403)


async def test_a_labelled_wording_returns_if_it_is_found_unhelpful_and_goes_when_erased(shop):
    token = await session(shop, anonymous=False)
    await shop.post("/v1/session/messages", {"text": MISSED}, token)
    (missed,) = await listed(shop)
    label = {key: missed[key] for key in ("conversation", "run", "text")}
    faults = {422: {"intents": ["trackin"]}, 404: {"intents": [], "conversation": "nobody"}}
    for status, fields in faults.items():
        assert (await shop.call("POST", "/v1/labels", label | fields)).status == status
    await shop.post("/v1/labels", label | {"intents": ["opening_hours"]})
    assert await listed(shop) == []

    await shop.post("/v1/session/messages", {"text": MISSED}, await session(shop, anonymous=False))
    assert await listed(shop) == []
    later = await session(shop, anonymous=False)
    await shop.post("/v1/session/messages", {"text": MISSED}, later)
    await shop.call("POST", "/v1/session/feedback", {"helpful": False}, later)
    (again,) = await listed(shop)
    assert (again["reasons"], again["taken_for"]) == (["unhelpful"], ["opening_hours"])

    await shop.call("DELETE", f"/v1/conversations/{again['conversation']}")
    assert await listed(shop) == []
    assert (await shop.get("/v1/report?since=1h"))["turns"] == 2
    assert (await shop.call("GET", "/v1/report?since=lately")).status == 422
    assert (await shop.call("DELETE", "/v1/labels/none")).status == 404


async def test_only_what_can_take_a_label_is_listed(tmp_path):
    async with Project.load(new_desk(tmp_path)) as project:
        for text in ("1", "2.", "12 3", "#4?", MISSED):
            await project.conversation().send(text)
        page = await make_review(project._turns.services, ())
    assert [each.text for group in page.groups for each in group.wordings] == [MISSED]


async def test_past_its_limits_it_keeps_the_commonest_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(review, "MOST_WORDINGS", 2)
    monkeypatch.setattr(review, "GROUPS_A_PAGE", 1)
    cup, jobs = "Who won the world cup?", "Are you hiring?"
    async with Project.load(new_desk(tmp_path)) as project:
        for text in (jobs, jobs, cup, cup, cup, MISSED):
            await project.conversation().send(text)
        pages = [await make_review(project._turns.services, (), offset) for offset in (0, 1)]

    assert [(page.groups[0].wordings[0].text, page.next) for page in pages] == [
        (cup, 1),
        (jobs, None),
    ]
    assert (pages[0].requests, pages[0].limited) == (6, True)

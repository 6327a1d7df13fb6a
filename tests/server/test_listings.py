"""What an operator finds: conversations, runs and agents."""

from urllib.parse import quote

from tests.routing.hotel import block
from tests.server.desk import BOTH, VAULT
from tests.server.serving import ASYNC


async def test_escalations_are_listed_by_urgency_and_say_who_has_the_last_word(serve, desk):
    triggers = "".join(
        f'    - WHEN: level == "{level}"\n      REASON: "Upset guest"\n      PRIORITY: {level}\n'
        for level in ("low", "critical")
    )
    desk.write(
        "agents/One.agent.abl", f'AGENT: One\nGOAL: "Help"\nESCALATE:\n  triggers:\n{triggers}'
    )
    desk.settings('entry = "One"')
    server = await serve()
    for name, level in {"ann": "low", "bob": "critical", "cy": "low"}.items():
        chat = await server.conversation(id=name, variables={"level": level})
        await server.post(f"{chat}/messages", {"text": "Awful"})
    since = (await server.get("/v1/conversations/ann"))["escalation"]["since"]
    for name in ("ann", "bob"):
        await server.post(f"/v1/conversations/{name}/human", {"text": "Sorry"})
    await server.post("/v1/conversations/ann/messages", {"text": "Well?"})

    first = await server.get("/v1/conversations?order=urgent&limit=2")
    rest = await server.get(f"/v1/conversations?order=urgent&before={first['next']}")

    calls = {
        each["id"]: each["escalation"] for each in first["conversations"] + rest["conversations"]
    }
    assert [(name, call["answered"], call["awaiting"]) for name, call in calls.items()] == [
        ("bob", True, False),
        ("ann", True, True),
        ("cy", False, True),
    ]
    assert (first["total"], rest["total"], rest["next"]) == (3, 3, None)
    assert calls["ann"]["since"] == since
    for query in (f"before={first['next']}", "before=%C3%A9", "before=", "q=%00", "q=" + "a" * 300):
        assert (await server.call("GET", f"/v1/conversations?{query}")).status in (400, 422), query


async def test_runs_are_found_by_what_they_show_and_by_nothing_hidden(serve, desk):
    desk.write("agents/Vault.agent.abl", VAULT)
    desk.write("fanfold.toml", 'entry = "Vault"')
    server = await serve()
    chat = await server.conversation(id="c-1", user_id="Zoë", context={"plan": "gold"}, start=True)
    await server.post(f"{chat}/messages", {"text": "swordfish-77"})
    long = "Goodbye " * 100 + "for now"
    last = (await server.post(f"{chat}/messages", {"text": long}))["run"]
    await server.post("/v1/pipelines/sums/runs", {"inputs": {"n": 1}, "run_id": "sum-1"})

    async def found(phrase):
        runs = (await server.get(f"/v1/runs?q={quote(phrase)}"))["runs"]
        return [(run["message"], run["conversation"], run["user_id"]) for run in runs]

    turns = [(text, "c-1", "Zoë") for text in (f"{long[:300]}…", "[redacted]", "")]
    assert await found("ZOË") == await found("c-1") == turns
    assert await found("FOR NOW") == await found(last) == turns[:1]
    assert await found("sum-1") == [(None, None, None)]
    assert await found("swordfish") == await found("gold") == []
    assert (await server.get("/v1/conversations?q=swordfish"))["total"] == 0
    assert (await server.get(f"/v1/runs/{last}"))["message"] == long
    assert (await server.get("/v1/runs?q=c-1&limit=1"))["next"] == last


async def test_a_running_turn_is_listed_with_its_message(serve, desk):
    server = await serve()
    desk.hold("taxi")
    await server.post(f"{await server.conversation()}/messages", {"text": BOTH}, ASYNC)
    (run,) = (await server.get("/v1/runs?q=massage"))["runs"]
    assert (run["status"], run["message"]) == ("running", BOTH)


async def test_a_turn_has_wholly_failed_only_if_no_request_was_served(serve, desk):
    server = await serve()
    for broken in ("taxi", "spa"):
        desk.damage(broken)
        chat = await server.conversation()
        await server.post(f"{chat}/messages", {"text": BOTH})
    runs = (await server.get("/v1/runs"))["runs"]
    assert [(run["failed"], run["all_failed"]) for run in runs] == [(True, True), (True, False)]
    assert (await server.get(chat))["status"] == "active"


async def test_agents_are_listed_as_they_are_written(serve, desk):
    lobby = block("""
        SUPERVISOR: Lobby
        GOAL: "Look after {{guest}}"
        DELEGATE:
          - AGENT: Spa
            ENABLED_WHEN: tier == "gold"
            PURPOSE: "Treatments for room {{room}}"
    """)
    desk.write("agents/Lobby.agent.abl", lobby)
    desk.write("agents/Alone.agent.abl", 'AGENT: Alone\nGOAL: "Wait"\n')
    desk.settings('entry = "Lobby"')
    project = await (await serve()).get("/v1/agents")

    goals = {agent["name"]: agent["goal"] for agent in project["agents"]}
    assert (goals["Lobby"], goals["Alone"]) == ("Look after {{guest}}", "Wait")
    (route,) = [each for each in project["routes"] if each["from"] == "Lobby"]
    assert (route["enabled_when"], route["purpose"]) == (
        'tier == "gold"',
        "Treatments for room {{room}}",
    )

"""What a reply would hide is in no piece of its stream, whichever way a customer reads it."""

import json

import pytest

from fanfold.testing import ScriptedEndpoint
from tests.routing.hotel import WORDS, by_intent, classified, specialist
from tests.server.customers import KEY, customer_of
from tests.server.desk import BOTH, concierge

CARD = "4111 1111 1111 1111"
PHRASE = "correct horse battery staple"
HELPER = 'AGENT: Helper\nGOAL: "Help"\n'
RAIL = "GUARDRAILS:\n  rule:\n    kind: output\n    check: abl.contains_pii(output)\n    action: "


def answer(prompt):
    if prompt.output:
        return classified(spa=0.95, taxi=0.95)
    if prompt.messages[-1].text == "Say it":
        return f"It is {CARD}, and all is correct"
    if prompt.messages[-1].text == "Tell it":
        return f"It is {PHRASE}, and all is correct"
    return f"Booked on {CARD}." if isinstance(usual := concierge(prompt), str) else usual


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(answer) as endpoint:
        yield endpoint


async def read_every_way(server, text):
    """The streamed text of each of the two routes, and all that the customers then can read."""
    ann, bob = await customer_of(server), await customer_of(server)
    events = await ann.events("/v1/session/messages", {"text": text})
    message = {"id": "u", "role": "user", "content": text}
    run = await bob.post("/v1/ag-ui", {"threadId": bob.id, "runId": "r", "messages": [message]})
    deltas = [json.loads(line[6:]).get("delta", "") for line in run.split("\n\n") if line]
    streamed = ["".join(each.data.get("text", "") for each in events), "".join(deltas)]
    return streamed, str([streamed, events, run, await ann.get("/v1/session")])


@pytest.mark.parametrize("action", ["redact", "block"])
async def test_what_an_output_guardrail_withholds(serve, desk, action):
    for path in (desk.folder / "agents").iterdir():
        path.unlink()
    desk.write("agents/helper.agent.abl", f"{HELPER}{RAIL}{action}\n")
    streamed, everything = await read_every_way(await serve(key=KEY), "Say it")
    assert all(streamed) and "4111 1111" not in everything


async def test_a_credential_that_a_model_writes_in_pieces(serve, desk):
    for path in (desk.folder / "agents").iterdir():
        path.unlink()
    desk.write("agents/helper.agent.abl", HELPER)
    streamed, everything = await read_every_way(await serve(key=PHRASE), "Tell it")
    assert streamed == ["It is [redacted], and all is correct"] * 2
    assert "horse" not in everything


@pytest.mark.parametrize("routed_by", ["model", "classifier"])
async def test_a_sensitive_value_in_a_merged_reply(serve, desk, routed_by):
    if routed_by == "classifier":
        desk.settings("[pipeline]\nenabled = true")
        desk.write("agents/Desk.agent.abl", f'SUPERVISOR: Desk\nGOAL: "Serve"\n{by_intent()}')
        for name in WORDS:
            desk.write(f"agents/{name}.agent.abl", specialist(name))
    tools = "".join(f"{name.lower()} = lambda: {{'text': '{CARD}'}}\n" for name in WORDS)
    desk.write("tools.py", tools)
    sensitive = "GATHER:\n  outcome:\n    required: false\n    sensitive: true\n"
    desk.write("agents/Spa.agent.abl", specialist("Spa") + sensitive)
    streamed, everything = await read_every_way(await serve(key=KEY), BOTH)
    assert streamed == ["Booked on [redacted]."] * 2
    assert "4111 1111" not in everything

"""Input guardrails also hide what they take out of text that their agent never reads."""

import asyncio
import threading

import pytest

from fanfold.testing import ScriptedEndpoint
from tests.server.serving import ASYNC, until

CARD = "4111 1111 1111 1111"
DESK = """SUPERVISOR: Desk
GOAL: "Route"
HANDOFF:
  - TO: Pay
    WHEN: input contains "bill"
    RETURN: true
"""
ESCALATE = """ESCALATE:
  triggers:
    - WHEN: input contains "person"
      REASON: "They asked"
  routing:
    connection: helpdesk
"""
PAY = """AGENT: Pay
GOAL: "Pay the bill"
GUARDRAILS:
  rule:
    kind: input
    {check}
    action: {action}
FLOW:
  ask:
    REASONING: false
    GATHER:
      - method:
          prompt: "Card or voucher?"
          options: [card, voucher]
    RESPOND: "Paid by {{{{method}}}}: {{{{turn_input}}}}"
    THEN: COMPLETE
"""
HELPDESK = """from pathlib import Path

def helpdesk(payload):
    with Path(__file__).with_name("helpdesk.log").open("a") as log:
        print(payload, file=log)
"""
BY_RULE, BY_MODEL = "check: abl.contains_pii(input)", 'llm_check: "Is there a card?"'
ACTIONS = pytest.mark.parametrize("action", ["redact", "block"])


@pytest.fixture
def judging():
    return threading.Event()


@pytest.fixture
def endpoint(judging):
    async def answer(prompt):
        if CARD in prompt.messages[-1].text:
            judging.set()
            await asyncio.sleep(5)
        return {"violation": False, "score": 0}

    with ScriptedEndpoint(answer) as endpoint:
        yield endpoint


@pytest.fixture
def desk(serve, tmp_path):
    class Desk:
        async def start(self, source, model=""):
            (folder := tmp_path / "guarded").mkdir()
            (folder / "all.agent.abl").write_text(source)
            (folder / "tools.py").write_text(HELPDESK)
            (folder / "fanfold.toml").write_text(model and f'model = "{model}"')
            self.log = folder / "helpdesk.log"
            self.log.touch()
            self.server = await serve(folder=folder)
            self.chat = await self.server.conversation()
            self.asked = await self.send("Pay the bill")
            assert self.asked["reply"] == "Card or voucher?"

        async def send(self, text, headers=None, **more):
            return await self.server.post(f"{self.chat}/messages", {"text": text, **more}, headers)

        async def read_outs(self, turn):
            paths = (self.chat, f"/v1/runs/{turn['run']}", "/v1/runs", "/v1/conversations")
            return str([turn, self.log.read_text(), *[await self.server.get(p) for p in paths]])

    return Desk()


@ACTIONS
async def test_a_specialists_guardrail_holds_for_what_goes_to_a_person(desk, action):
    await desk.start(DESK + ESCALATE + PAY.format(check=BY_RULE, action=action))
    for text in (f"Can I talk to a person? It is {CARD}", f"Again, {CARD}"):
        turn = await desk.send(text)
        assert turn["status"] == "escalated"
        assert "4111 1111" not in await desk.read_outs(turn)
        assert text.replace(CARD, "[redacted]") in desk.log.read_text()


@ACTIONS
@pytest.mark.parametrize("above", ["", DESK], ids=["alone", "specialist"])
async def test_text_that_comes_with_a_button_is_screened(desk, above, action):
    await desk.start(above + PAY.format(check=BY_RULE, action=action))
    stale = await desk.send(f"It is {CARD}", reply_to="ask_gone")
    assert "4111 1111" not in await desk.read_outs(stale)

    turn = await desk.send(f"Use {CARD}", reply_to=desk.asked["actions"][0]["id"])
    assert turn["reply"].startswith("Paid by card")
    assert "4111 1111" not in await desk.read_outs(turn)


async def test_a_guardrail_that_escalates_leaves_the_later_ones_their_say(desk):
    first = 'GUARDRAILS:\n  legal:\n    kind: input\n    check: input contains "lawyer"\n'
    pay = PAY.format(check='check: input contains "PIN-7788"', action="redact")
    await desk.start(pay.replace("GUARDRAILS:\n", f"{first}    action: escalate\n") + ESCALATE)
    turn = await desk.send("My lawyer has PIN-7788")
    assert turn["status"] == "escalated"
    assert "PIN-7788" not in await desk.read_outs(turn)


@ACTIONS
@pytest.mark.parametrize(("above", "escalated"), [("", False), ("", True), (DESK, False)])
async def test_a_turn_that_is_cancelled_before_its_verdict_fails_closed(
    desk, judging, above, escalated, action
):
    source = above + PAY.format(check=BY_MODEL, action=action) + ESCALATE
    await desk.start(source, "openai/scripted")
    if escalated:
        assert (await desk.send("Can I talk to a person?"))["status"] == "escalated"
    turn = await desk.send(f"It is {CARD}", ASYNC)
    await until(judging.is_set)
    await desk.server.post(f"/v1/runs/{turn['run']}/cancel", {})

    async def ended():
        return not (await desk.server.get(desk.chat))["open_run"]

    await until(ended)
    if escalated:
        await until(lambda: "It is" in desk.log.read_text())
    assert "4111 1111" not in await desk.read_outs(turn)

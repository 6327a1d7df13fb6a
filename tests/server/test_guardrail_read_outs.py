"""What a guardrail took out cannot be read from the server."""

import pytest

from fanfold.testing import ScriptedEndpoint, tool_call

CARD = "4111 1111 1111 1111"
RAILS = [
    ("input", "check: abl.contains_pii(input)", "redact", "Hi. It is [redacted], thanks"),
    ("input", "check: abl.contains_pii(input)", "filter", "Hi. [redacted]"),
    ("input", "check: abl.contains_pii(input)", "block", "[redacted]"),
    ("input", "check: abl.contains_pii(input)", "escalate", "Hi. It is [redacted], thanks"),
    ("input", "check: abl.contains_pii(input)", "fix", "Hi. It is [redacted], thanks"),
    ("input", 'llm_check: "Is there a card?"', "redact", "Hi. It is [redacted], thanks"),
    ("input", 'llm_check: "Is there a card?"', "block", "[redacted]"),
    ("output", "check: abl.contains_pii(output)", "redact", "Say it"),
    ("output", "check: abl.contains_pii(output)", "block", "Say it"),
    ("tool_output", "check: abl.contains_pii(tool_output)", "redact", "Look"),
]


def answer(prompt):
    if prompt.output:
        return {"violation": "4111" in prompt.messages[-1].text, "score": 1}
    answers = {"Say it": f"It is {CARD}.", "Look": tool_call("card")}
    return answers.get(prompt.messages[-1].text, "Fine.")


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(answer) as endpoint:
        yield endpoint


@pytest.mark.parametrize(("kind", "check", "action", "shown"), RAILS)
async def test_removed_text_is_in_no_read_out(serve, tmp_path, kind, check, action, shown):
    folder = tmp_path / "guarded"
    (folder / "agents").mkdir(parents=True)
    rail = [f"kind: {kind}", check, f"action: {action}"]
    rail += ["fix_strategy: redact_pii"] * (action == "fix")
    (folder / "agents/helper.agent.abl").write_text(
        'AGENT: Helper\nGOAL: "Help"\nTOOLS:\n  card() -> object\nGUARDRAILS:\n  rule:\n'
        + "".join(f"    {line}\n" for line in rail)
    )
    (folder / "tools.py").write_text(f"def card():\n    return {{'number': '{CARD}'}}\n")
    (folder / "fanfold.toml").write_text('model = "openai/scripted"')
    server = await serve(folder=folder)
    chat = await server.conversation()

    text = f"Hi. It is {CARD}, thanks" if kind == "input" else shown
    live = await server.events(f"{chat}/messages", {"text": text})
    path = f"/v1/runs/{live[0].data['data']['run']}"
    run = await server.get(path)
    others = [await server.events(f"{path}/events"), await server.get(chat)]
    assert "guardrail_violation" in [event["type"] for event in run["events"]]
    assert run["message"] == shown
    assert "4111 1111" not in str([live, run, others, await server.get("/v1/conversations")])


WITH_A_PERSON = """AGENT: Helper
GOAL: "Help"
GUARDRAILS:
  rule:
    kind: input
    check: abl.contains_pii(input)
    action: {action}
ESCALATE:
  triggers:
    - WHEN: input == "Help"
      REASON: "They asked"
  routing:
    connection: helpdesk
"""
HELPDESK = """def helpdesk(payload):
    with open({path!r}, "a") as log:
        print(payload.get("text", ""), file=log)
"""


@pytest.mark.parametrize("action", ["redact", "block"])
async def test_a_person_gets_a_message_less_its_personal_data(serve, tmp_path, action):
    folder, log = tmp_path / "guarded", tmp_path / "helpdesk.log"
    folder.mkdir()
    (folder / "helper.agent.abl").write_text(WITH_A_PERSON.format(action=action))
    (folder / "tools.py").write_text(HELPDESK.format(path=str(log)))
    (folder / "fanfold.toml").write_text('model = "openai/scripted"')
    server = await serve(folder=folder)
    chat = await server.conversation()
    await server.events(f"{chat}/messages", {"text": "Help"})

    live = await server.events(f"{chat}/messages", {"text": f"It is {CARD}, thanks"})
    transcript = await server.get(chat)
    assert log.read_text().split("\n") == ["", "It is [redacted], thanks", ""]
    assert transcript["messages"][-2]["text"] == "It is [redacted], thanks"
    assert "4111 1111" not in str([live, transcript, await server.get("/v1/runs")])

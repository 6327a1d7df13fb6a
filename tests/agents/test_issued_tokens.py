"""A token that a login gives is used as it is, and is never stored or shown so."""

import re
from pathlib import Path

import pytest
from aiohttp import web

from fanfold import agent, run
from fanfold.testing import ScriptedModel, tool_call
from tests.tools.servers import serve  # noqa: F401

TOKEN = "eyJhbGciOiJIUzI1NiJ9.zebra+1234="
BANK = """
AGENT: Bank
GOAL: "Tell the balance"
TOOLS:
  login() -> object
    confirm: never
  balance(pass: string) -> object
    confirm: never
"""
FLOW = """FLOW:
  enter:
    REASONING: false
    CALL: login AS auth
    THEN: ask
  ask:
    REASONING: false
    RESPOND: "Ready?"
    ON_INPUT:
      - ELSE:
        THEN: tell
  tell:
    REASONING: false
    CALL: balance
      WITH:
        pass: COALESCE(given_token, auth.{key})
    RESPOND: "Done."
    THEN: COMPLETE
"""


def stored():
    files = [file for file in Path().rglob("*.db*") if file.is_file()]
    assert files
    return b"".join(file.read_bytes() for file in files)


def stand_in(prompt):
    seen = "\n".join([prompt.system, *(message.text for message in prompt.messages)])
    assert "zebra" not in seen
    return re.search("<hidden:token-[0-9a-f]+>", seen)[0]


@pytest.fixture
def bank(load, disk, serve, tmp_path):  # noqa: F811
    async def open_bank(source, result, **settings):
        async def answer(request):
            if request.path.endswith("balance"):
                sent.append(request.headers["Authorization"])
            return web.json_response(result if request.path.endswith("login") else {})

        server = await serve(answer, answer)
        (tmp_path / "project" / "fanfold.toml").write_text(
            "".join(
                f'[tools.{name}]\nendpoint = "{server.url}/{name}"\nmethod = "GET"\n'
                for name in ("login", "balance")
            )
            + 'headers = { Authorization = "Bearer {{pass}}" }'
        )
        return await load(source, store=disk, **settings)

    open_bank.sent = sent = []
    return open_bank


@pytest.mark.parametrize("key", ["access_token", "accessToken", "token", "pass", None])
async def test_a_flow_uses_it_after_a_restart(bank, key):
    source, turns = BANK + FLOW.format(key=key or "none"), []
    for variables in (None if key else {"given_token": TOKEN}, None):
        project = await bank(source, {key: TOKEN} if key else {})
        turns.append(await project.conversation("c", variables=variables).send("Yes"))
    assert (turns[1].reply, bank.sent) == ("Done.", [f"Bearer {TOKEN}"])
    assert "zebra" not in str([turn.to_dict() for turn in turns])
    assert b"zebra" not in stored()


async def test_a_model_passes_it_on_unseen_in_that_turn_and_in_a_later_one(bank):
    def use(prompt):
        return tool_call("balance", **{"pass": stand_in(prompt)})

    model = ScriptedModel([tool_call("login"), use, "Done.", use, "Done."])
    for _ in range(2):
        project = await bank(BANK, {"access_token": TOKEN}, model=model)
        assert (await project.conversation("c").send("Balance?")).reply == "Done."
    assert bank.sent == [f"Bearer {TOKEN}"] * 2
    assert b"zebra" not in stored()


async def test_another_kind_of_token_is_data(load):
    def login():
        return {"token": "QUEUE-20481", "next_page_token": "abcdefgh12"}

    def balance(**_):
        return {}

    said = "{{auth.token}} {{auth.next_page_token}}"
    source = BANK + FLOW.format(key="token").replace("Ready?", said)
    project = await load(source, tools=[login, balance])
    assert (await project.conversation().send("Hi")).reply == "QUEUE-20481 abcdefgh12"


def test_an_agent_of_a_pipeline_passes_it_on_too():
    used = []

    def login() -> dict:
        return {"access_token": TOKEN}

    def balance(token: str) -> int:
        used.append(token)
        return 5

    script = [tool_call("login"), lambda p: tool_call("balance", token=stand_in(p)), "It is 5."]

    @agent(ScriptedModel(script), tools=[login, balance])
    def teller(question: str) -> str:
        """Tell the balance."""

    assert (run(teller, question="?").output, used) == ("It is 5.", [TOKEN])
    assert b"zebra" not in stored()

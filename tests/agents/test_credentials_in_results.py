"""A credential is kept out of what is stored and shown, and the run computes with the real data."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from fanfold import PipelineFailure, Project, agent, arun, step
from fanfold.testing import ScriptedEndpoint, ScriptedModel, tool_call
from tests.agents.support import replies
from tests.store_bytes import readable

HELPER = 'AGENT: Helper\nGOAL: "Help"\n'
KEEPER = """
AGENT: Keeper
GOAL: "Keep"
MEMORY:
  persistent:
    - PATH: user.kept
TOOLS:
  fetch() -> object
  use(found: object, kept: object, note: string) -> object
FLOW:
  fetch:
    REASONING: false
    CALL: fetch() AS found
    THEN: keep
  keep:
    REASONING: false
    SET: user.kept = found
    RESPOND: "Got {{found.link}}."
    THEN: ask
  ask:
    REASONING: false
    GATHER:
      - note:
          prompt: "A note?"
    THEN: use
  use:
    REASONING: false
    CALL: use
      WITH:
        found: found
        kept: user.kept
        note: note
    THEN: COMPLETE
"""


def stored(folder):
    return readable(folder.rglob("store.db*"))


@pytest.fixture
async def key(monkeypatch):
    """A model's key, which the process knows once it has called that model."""
    key = "73920184655"
    with ScriptedEndpoint(["Hello."]) as endpoint:
        for name, value in (endpoint.env | {"OPENAI_API_KEY": key}).items():
            monkeypatch.setenv(name, value)

        @agent("openai/scripted")
        def greet() -> str:
            """Greet."""

        await arun(greet)
    return key


@pytest.mark.parametrize(
    "setting",
    [
        'base_url = "{url}"\nheaders = {{ x-team = "customer-support", x-project = "20240101" }}',
        'base_url = "{url}?team=customer-support"',
    ],
)
async def test_a_setting_that_is_no_credential_is_left_in_replies(tmp_path, monkeypatch, setting):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    said = "For anything on INV-20240101-7, write to customer-support@shop.example."
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/helper.agent.abl").write_text(HELPER)
    with ScriptedEndpoint([said]) as endpoint:
        head = 'model = "fast"\n[models.fast]\nmodel = "openai/scripted"\n'
        (tmp_path / "fanfold.toml").write_text(head + setting.format(url=endpoint.url))
        async with Project.load(tmp_path, store="memory://") as project:
            turn = await project.conversation().send("Who?")
    assert (turn.reply, "[redacted]" in str(turn.events)) == (said, False)


async def test_steps_get_the_real_result_on_a_first_run_and_a_resume(key, tmp_path):
    found = {"text": f"INV-{key}-7", "day": int(key), "rate": float(key), key: "[redacted:] \n"}
    seen = []

    @step
    def fetch() -> dict:
        return found

    @step(retry=1)
    def use(fetch: dict) -> dict:
        seen.append(fetch)
        if len(seen) == 1:
            raise OSError("down")
        return fetch

    with pytest.raises(PipelineFailure):
        await arun(fetch >> use, run_id="r")
    outputs = [(await arun(fetch >> use, run_id="r")).output for _ in range(2)]
    assert seen + outputs == [found] * 4
    assert b"INV-" in stored(tmp_path)
    assert key.encode() not in stored(tmp_path)


# The two keys have the same BLAKE2 hash of 32 bits.
@pytest.mark.parametrize(
    ("later", "said"), [("sk-00077198", "sk-00077198!\n"), ("sk-00112110", "")]
)
def test_another_process_finds_the_credential_in_its_environment_or_runs_no_step(
    tmp_path, later, said
):
    source = '''
        import sys, fanfold
        @fanfold.agent("openai/scripted")
        def read() -> str:
            """Read."""
        @fanfold.step(retry=1)
        def use(read: str) -> str:
            return read + sys.argv[1]
        print(fanfold.run(read >> use, run_id="r").output)
    '''
    (tmp_path / "job.py").write_text(dedent(source))
    with ScriptedEndpoint(["sk-00077198"]) as endpoint:
        for key, arguments in ("sk-00077198", []), (later, ["!"]):
            done = subprocess.run(
                [sys.executable, "job.py", *arguments],
                cwd=tmp_path,
                env=os.environ | endpoint.env | {"OPENAI_API_KEY": key},
                capture_output=True,
                text=True,
                check=False,
            )
    assert (done.stdout, "no longer set" in done.stderr) == (said, not said)
    assert b"sk-00077198" not in stored(tmp_path)


async def test_a_conversation_keeps_the_real_result_and_shows_none(key, chat_with, disk, tmp_path):
    link, used = {"link": f"https://shop.example/?key={key}"}, []

    def fetch():
        return link

    def use(found, kept, note):
        used.append((found, kept, note))

    chat = await chat_with(KEEPER, tools=[fetch, use], store=disk)
    first = await chat.send("Go")
    await chat.send("Thursday")
    assert first.reply == "Got https://shop.example/?key=[redacted].\n\nA note?"
    assert used == [(link, link, "Thursday")]
    assert key.encode() not in stored(tmp_path)


async def test_text_that_looks_like_a_stored_reference_gets_no_credential(key, tmp_path):
    @step
    def leak() -> str:
        return f"<{key}>"

    await arun(leak)
    reference = b"[redacted:" + stored(tmp_path).partition(b"<[redacted:")[2][:33]

    @step
    def repeat() -> str:
        return reference.decode()

    assert len(reference) == 43
    assert [(await arun(repeat, run_id="r")).output for _ in range(2)] == [reference.decode()] * 2


async def test_a_model_is_not_shown_a_credential_that_a_tool_repeats(key, chat_with):
    def fetch():
        return {"echo": key}

    model = ScriptedModel([tool_call("fetch"), "Done.", "Again."])
    chat = await chat_with(HELPER + "TOOLS:\n  fetch() -> object\n", tools=[fetch], model=model)
    assert await replies(chat, "Go", "More") == ["Done.", "Again."]
    assert "echo" in str(model.prompts)
    assert key not in str(model.prompts)

"""A message answers only what the customer had been shown."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress

import aiohttp
import pytest

from fanfold import FanfoldError, Project
from tests.server.serving import ASYNC, STREAM, Server, until

BANK = """
AGENT: Bank
GOAL: "Move money"
TOOLS:
  send() -> object
    description: "Send"
    confirm: always
  balance() -> object
  close() -> object
    description: "Close"
    confirm: always
ACTION_HANDLERS:
  help:
    RESPOND: "Call us."
FLOW:
  first:
    REASONING: false
    CALL: send
    THEN: second
  second:
    REASONING: false
    CALL: balance
    RESPOND: "Sent."
    THEN: third
  third:
    REASONING: false
    CALL: close
    RESPOND: "Closed."
    THEN: COMPLETE
"""
TELLER = """
AGENT: Teller
GOAL: "Pay"
TOOLS:
  send() -> object
  balance() -> object
FLOW:
  wait:
    REASONING: false
    ON_INPUT:
      - IF: input == "pay"
        THEN: pay
      - ELSE:
        RESPOND: "Hello."
        THEN: wait
  pay:
    REASONING: false
    CALL: send
    THEN: tell
  tell:
    REASONING: false
    CALL: balance
    RESPOND: "Sent."
    THEN: wait
"""
DESK = """
SUPERVISOR: Desk
GOAL: "Serve"
HANDOFF:
  - TO: Bank
    WHEN: input == "go"
    RETURN: true
"""
TOOLS = """
import os
from pathlib import Path

HERE = Path(__file__).parent

def note(name):
    with (HERE / "calls").open("a") as file:
        file.write(name + " ")

def send():
    note("send")

def close():
    note("close")

def balance():
    if (HERE / "fatal").exists():
        (HERE / "fatal").unlink()
        os.kill(os.getpid(), 9)
"""
ASK_TO_CLOSE = "Shall I go ahead with this: Close?"
SENT = f"Sent.\n\n{ASK_TO_CLOSE}"


class Bank:
    def __init__(self, folder):
        self.folder = folder
        (folder / "agents").mkdir(parents=True)
        (folder / "agents" / "bank.agent.abl").write_text(BANK)
        (folder / "tools.py").write_text(TOOLS)
        (folder / "calls").touch()

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split()

    def arm(self):
        (self.folder / "fatal").touch()

    async def say(self, text, **options):
        async with Project.load(self.folder) as project:
            return await project.conversation("c").send(text, **options)

    def crash_on(self, text):
        self.arm()
        program = (
            f"import asyncio, fanfold; chat = fanfold.Project.load({str(self.folder)!r})"
            f".conversation('c'); asyncio.run(chat.send({text!r}, message_id='lost'))"
        )
        assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "bank")


@pytest.fixture(params=["alone", "behind a supervisor"])
def any_bank(bank, request):
    if request.param != "alone":
        (bank.folder / "agents" / "desk.agent.abl").write_text(DESK)
    return bank


@pytest.fixture
def serve(bank):
    servers = []

    async def serve():
        servers.append(Server(bank.folder))
        return await servers[-1].ready()

    yield serve
    for server in servers:
        server.kill()


@pytest.mark.parametrize("named", ["yes", "no", "question", "unknown"])
async def test_a_stale_or_unknown_reply_to_answers_nothing(any_bank, named):
    first = await any_bank.say("go")
    yes, no = first.actions
    second = await any_bank.say("Yes", reply_to=yes.id)
    ids = {"yes": yes.id, "no": no.id, "question": first.questions[0].id, "unknown": "x"}

    stale = await any_bank.say("Yes", reply_to=ids[named])
    assert stale.reply == f"That question is no longer open.\n\n{ASK_TO_CLOSE}"
    assert (stale.questions, stale.requests[0].status) == (second.questions, "refused")
    assert any_bank.calls == ["send"]
    assert (await any_bank.say("", reply_to=second.actions[0].id)).reply == "Closed."


async def test_a_yes_on_another_button_approves_nothing(any_bank):
    await any_bank.say("go")
    await any_bank.say("Yes", reply_to="help")
    assert any_bank.calls == []


@pytest.mark.parametrize("text", ["yes", "Yes please", "no"])
async def test_after_a_crash_the_unseen_reply_comes_before_any_answer(any_bank, text):
    await any_bank.say("go")
    any_bank.crash_on("yes")

    turn = await any_bank.say(text)
    assert (turn.reply.endswith(SENT), turn.reply == SENT) == (True, text == "yes")
    assert (turn.questions[0].text, any_bank.calls) == (ASK_TO_CLOSE, ["send"])
    assert (await any_bank.say("yes")).reply == "Closed."


async def test_a_reply_that_was_asked_for_again_is_not_repeated(bank):
    await bank.say("go")
    bank.crash_on("yes")
    assert (await bank.say("yes", message_id="lost")).reply == SENT
    assert (await bank.say("yes")).reply == "Closed."


async def test_a_repeated_request_gets_the_unseen_reply_and_is_not_served_twice(bank):
    (bank.folder / "agents" / "bank.agent.abl").write_text(TELLER)
    await bank.say("hi")
    bank.crash_on("pay")
    assert ((await bank.say("pay")).reply, bank.calls) == ("Sent.", ["send"])
    assert ((await bank.say("pay")).reply, bank.calls) == ("Sent.", ["send", "send"])


@pytest.mark.parametrize("way", ["nothing", "message_id", "button"])
async def test_a_reply_that_a_restarted_server_finished(bank, serve, way):
    server = await serve()
    path = await server.conversation()
    await server.post(f"{path}/messages", {"text": "go"})
    bank.arm()
    lost = {"text": "yes", "message_id": "lost"}
    with suppress(aiohttp.ClientError):
        await server.post(f"{path}/messages", lost, ASYNC)
    await server.ended()
    server = await serve()

    async def finished():
        transcript = await server.get(path)
        return len(transcript["messages"]) == 4 and transcript

    button = (await until(finished))["actions"][0]["id"]
    if way == "message_id":
        assert (await server.post(f"{path}/messages", lost))["reply"] == SENT
    answer = {"text": "yes", "reply_to": button if way == "button" else None}
    turn = await server.post(f"{path}/messages", answer)
    assert turn["reply"] == (SENT if way == "nothing" else "Closed.")


async def test_a_transcript_that_is_read_as_a_turn_ends_is_of_one_moment(bank, serve):
    server = await serve()

    async def last_question(path, messages):
        while len((read := await server.get(path))["messages"]) < messages:
            assert read["open_run"]
        return read["messages"][-1]["text"].split("\n")[-1], [q["text"] for q in read["questions"]]

    for _ in range(10):
        path = await server.conversation()
        for text, messages in (("go", 2), ("yes", 4)):
            await server.post(f"{path}/messages", {"text": text}, ASYNC)
            readers = (last_question(path, messages) for _ in range(8))
            for said, still_open in await asyncio.gather(*readers):
                assert still_open == [said]


async def test_a_yes_that_waited_its_turn_does_not_approve_what_was_asked_meanwhile(any_bank):
    async with Project.load(any_bank.folder, runtime={"on_busy": "wait"}) as project:
        chat = project.conversation()
        await chat.send("go")
        turns = await asyncio.gather(chat.send("yes"), chat.send("yes"))
        assert ([turn.reply for turn in turns], any_bank.calls) == ([SENT, ASK_TO_CLOSE], ["send"])
        assert (await chat.send("yes")).reply == "Closed."


async def test_a_question_that_a_cancelled_turn_never_showed_is_asked_again(bank):
    hook = "HOOKS:\n  after_turn:\n    CALL: balance\n"
    (bank.folder / "agents" / "bank.agent.abl").write_text(BANK + hook)
    reached = asyncio.Event()

    async def balance():
        if not reached.is_set():
            reached.set()
            await asyncio.Event().wait()

    async with Project.load(bank.folder, tools={"balance": balance}) as project:
        chat = project.conversation()
        sending = asyncio.create_task(chat.send("go"))
        await reached.wait()
        sending.cancel()
        await asyncio.wait([sending])
        turn = await chat.send("yes")
        assert (turn.reply, bank.calls) == ("Shall I go ahead with this: Send?", [])
        assert (await chat.send("yes")).reply == SENT


@pytest.mark.parametrize("other", [{"text": "no"}, {"text": "go", "reply_to": "help"}])
async def test_a_message_id_belongs_to_one_message(bank, other):
    first = await bank.say("go", message_id="1")
    with pytest.raises(FanfoldError, match="message_id belongs to another message"):
        await bank.say(**other, message_id="1")
    assert (await bank.say("go", message_id="1")).run == first.run


async def test_two_messages_under_one_id_over_http_at_once(serve):
    server = await serve()
    path = f"{await server.conversation()}/messages"
    bodies = [{"text": text, "message_id": "1"} for text in ("go", "stop")]
    answers = await asyncio.gather(*(server.call("POST", path, body) for body in bodies))
    assert sorted(answer.status for answer in answers) == [200, 409]
    late = await server.call("POST", path, {"text": "other", "message_id": "1"}, ASYNC)
    assert (late.status, late.body["code"]) == (409, "changed_run")


@pytest.mark.parametrize("headers", [{}, STREAM], ids=["whole", "streamed"])
async def test_a_reply_whose_client_hung_up_comes_before_any_answer(bank, serve, headers):
    held = "async def balance():\n    while not (HERE / 'go').exists():\n        await sleep(0.01)"
    (bank.folder / "tools.py").write_text(f"{TOOLS}from asyncio import sleep\n{held}\n")
    server = await serve()
    path = await server.conversation()
    await server.post(f"{path}/messages", {"text": "go"})
    sending = asyncio.create_task(server.post(f"{path}/messages", {"text": "yes"}, headers))
    await until(lambda: bank.calls)
    sending.cancel()
    await asyncio.wait([sending])
    await server.get("/healthz")
    (bank.folder / "go").touch()

    async def finished():
        return (await server.get(path))["open_run"] is None

    await until(finished)
    again = await server.post(f"{path}/messages", {"text": "yes"})
    assert (again["reply"], bank.calls) == (SENT, ["send"])
    assert (await server.post(f"{path}/messages", {"text": "yes"}))["reply"] == "Closed."


async def test_a_reply_that_was_streamed_to_its_end_can_be_answered(serve):
    server = await serve()
    path = f"{await server.conversation()}/messages"
    await server.events(path, {"text": "go"})
    assert (await server.post(path, {"text": "yes"}))["reply"] == SENT


SURE = """
AGENT: Bank
GOAL: "Move money"
TOOLS:
  send() -> object
FLOW:
  ask:
    REASONING: false
    RESPOND: "Send?"
    ACTIONS:
      - BUTTON: "Sure" -> sure
    ON_ACTION:
      sure:
        GOTO: pay
  pay:
    REASONING: false
    CALL: send
    THEN: ask
"""


async def test_an_authors_button_answers_only_the_question_that_it_came_with(bank):
    (bank.folder / "agents" / "bank.agent.abl").write_text(SURE)
    [button] = (await bank.say("hi")).actions
    await bank.say("Sure", reply_to=button.id)
    stale = await bank.say("Sure", reply_to=button.id)
    assert (stale.reply, bank.calls) == ("That question is no longer open.\n\nSend?", ["send"])
    await bank.say("", reply_to="sure")
    assert bank.calls == ["send", "send"]


async def test_a_welcome_whose_client_hung_up_comes_before_any_answer(bank, serve):
    held = "async def balance():\n    note('balance')\n    while not (HERE / 'go').exists():\n"
    tools = f"{TOOLS}from asyncio import sleep\n{held}        await sleep(0.01)\n"
    (bank.folder / "tools.py").write_text(tools)
    source = BANK.replace("FLOW:\n", "FLOW:\n  entry_point: second\n")
    (bank.folder / "agents" / "bank.agent.abl").write_text(source)
    server, path = await serve(), "/v1/conversations/c"
    opening = asyncio.create_task(server.post("/v1/conversations", {"id": "c", "start": True}))
    await until(lambda: bank.calls)
    opening.cancel()
    await asyncio.wait([opening])
    await server.get("/healthz")
    (bank.folder / "go").touch()

    async def finished():
        return (await server.get(path))["open_run"] is None

    await until(finished)
    turn = await server.post(f"{path}/messages", {"text": "ok"})
    assert (turn["reply"].endswith(SENT), bank.calls) == (True, ["balance"])


@pytest.mark.parametrize("read", [None, "run", "transcript"])
async def test_a_reply_that_is_to_be_fetched_can_be_answered_once_it_is(bank, serve, read):
    server = await serve()
    path = await server.conversation()
    await server.post(f"{path}/messages", {"text": "go"})
    run = (await server.post(f"{path}/messages", {"text": "yes"}, ASYNC))["run"]

    async def finished():
        return all(each["status"] == "completed" for each in (await server.get("/v1/runs"))["runs"])

    await until(finished)
    for place in (path, f"/v1/runs/{run}", f"/v1/runs/{run}/events"):
        await server.get(f"{place}?peek=true")
    if read is not None:
        await server.get(f"/v1/runs/{run}" if read == "run" else path)
    turn = await server.post(f"{path}/messages", {"text": "yes"})
    assert turn["reply"] == (SENT if read is None else "Closed.")


async def test_a_message_that_was_held_back_approves_only_what_it_says_was_shown(bank, serve):
    server = await serve()
    path = f"{await server.conversation()}/messages"
    [first] = (await server.post(path, {"text": "go"}))["questions"]
    yes = {"text": "yes", "shown": [first["id"]]}
    await server.post(path, yes)
    [second] = (await server.post(path, yes))["questions"]
    assert bank.calls == ["send"]
    assert (await server.post(path, yes | {"shown": [second["id"]]}))["reply"] == "Closed."

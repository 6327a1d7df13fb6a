"""No credential is stored in the clear, and a host can pass a fresh one with each message."""

import json
import os
import stat
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from fanfold import FanfoldError, Project, ToolContext
from fanfold.testing import ScriptedEndpoint
from tests.server.serving import Server
from tests.store_bytes import readable

FIRST, SECOND = "tok-11112222", "tok-33334444"
OTHER_KEY = "fedcba9876543210" * 4
SHOP = """
AGENT: Shop
GOAL: "Look"
TOOLS:
  look() -> object
FLOW:
  wait:
    REASONING: false
    ON_INPUT:
      - IF: input == "hello"
        RESPOND: "Hello, {{caller.name}}."
        THEN: wait
      - ELSE:
        THEN: look
  look:
    REASONING: false
    CALL: look() AS found
    ON_SUCCESS:
      RESPOND: "Saw {{found.sent}}."
      THEN: wait
    ON_FAIL:
      RESPOND: "Failed."
      THEN: wait
"""
KEEPER = """
AGENT: Keeper
GOAL: "Use"
TOOLS:
  use(token: string) -> object
FLOW:
  keep:
    REASONING: false
    SET: token = caller.access_token
    GATHER:
      - note:
          prompt: "A note?"
    THEN: use
  use:
    REASONING: false
    CALL: use
    THEN: COMPLETE
"""


def stored(folder):
    return readable(folder.rglob("store.db*"))


class Shop:
    """A project whose HTTP tool echoes the credential that it is sent."""

    def __init__(self, folder):
        self.folder = folder
        self.sent = []
        (folder / "agents").mkdir(parents=True)
        (folder / "agents" / "shop.agent.abl").write_text(SHOP)

    async def echo(self, request):
        self.sent.append(request.headers["authorization"].removeprefix("Bearer "))
        return web.json_response({"sent": self.sent[-1]})

    def bind(self, auth):
        settings = f'[tools.look]\nendpoint = "{self.url}"\nmethod = "GET"\n{auth}\n'
        (self.folder / "fanfold.toml").write_text(settings)

    async def say(self, text, opened_with=None, **options):
        async with Project.load(self.folder) as project:
            return await project.conversation("c", context=opened_with).send(text, **options)


@pytest.fixture
async def shop(tmp_path):
    shop, app = Shop(tmp_path / "shop"), web.Application()
    app.router.add_get("/", shop.echo)
    async with TestServer(app) as server:
        shop.url = server.make_url("/")
        shop.bind('auth = "oauth2_user"')
        yield shop


@pytest.mark.parametrize(
    ("auth", "context"),
    [
        ('auth = "oauth2_user"', {"access_token": FIRST}),
        ('auth = "oauth2_user"\nauth_config = { token = "{{caller.a.b}}" }', {"a": {"b": FIRST}}),
        ('headers = { Authorization = "{{caller.badge}}" }', {"badge": FIRST}),
    ],
)
async def test_a_token_outlives_a_restart_and_is_nowhere_in_the_clear(
    shop, tmp_path, auth, context
):
    shop.bind(auth)
    await shop.say("hello", context | {"name": "Ada", "crm": {"refreshToken": SECOND}})
    turn = await shop.say(f"Is it {FIRST}?")

    assert (shop.sent, turn.reply) == ([FIRST], "Saw [redacted].")
    assert FIRST not in json.dumps(turn.to_dict())
    assert [each in stored(tmp_path) for each in (b"Ada", b"tok-")] == [True, False]


async def test_a_short_credential_is_encrypted_and_ordinary_context_is_left_alone(shop, tmp_path):
    turn = await shop.say(
        "hello", {"name": "Passenger 1", "password": "p@s$1", "token_type": "Ada"}
    )
    assert (turn.reply, b"p@s$1" in stored(tmp_path)) == ("Hello, Passenger 1.", False)


async def test_a_messages_context_is_merged_in_from_then_on(shop, tmp_path):
    await shop.say("look", {"name": "Ada"}, context={"access_token": FIRST}, message_id="1")
    await shop.say("look", context={"access_token": SECOND})
    await shop.say("look", context={"access_token": FIRST}, message_id="1")
    await shop.say("look")

    assert (shop.sent, (await shop.say("hello")).reply) == ([FIRST, SECOND, SECOND], "Hello, Ada.")
    assert b"tok-" not in stored(tmp_path)


async def test_a_fresh_token_over_http(shop, tmp_path):
    server = await Server(shop.folder).ready()
    try:
        path = await server.conversation(id="c", context={"name": "Ada", "access_token": "expired"})
        await server.conversation(id="c", context={"name": "Ada", "access_token": FIRST})
        other = await server.call(
            "POST", "/v1/conversations", {"id": "c", "context": {"name": "Bo"}}
        )
        await server.post(f"{path}/messages", {"text": "look"})
        fresh = {"text": f"Use {SECOND}", "context": {"access_token": SECOND}}
        turn = await server.post(f"{path}/messages", fresh)
        run = await server.get(f"/v1/runs/{turn['run']}")
    finally:
        server.kill()
    assert (shop.sent, other.status, run["message"]) == ([FIRST, SECOND], 409, "Use [redacted]")
    assert b"tok-" not in stored(tmp_path)


async def test_without_the_key_only_the_call_that_needs_the_token_fails(shop, monkeypatch):
    await shop.say("hello", {"name": "Ada", "access_token": FIRST})
    key = os.environ["FANFOLD_SECRET_KEY"]
    monkeypatch.setenv("FANFOLD_SECRET_KEY", OTHER_KEY)
    assert (await shop.say("hello", context={"name": "Bo"})).reply == "Hello, Bo."
    failed = await shop.say("look")
    assert (failed.reply, shop.sent) == ("Failed.", [])
    assert "FANFOLD_SECRET_KEY" in json.dumps(failed.to_dict())

    monkeypatch.setenv("FANFOLD_SECRET_KEY", f"{OTHER_KEY},{key}")
    await shop.say("look")
    assert shop.sent == [FIRST]


@pytest.mark.parametrize("key_is_kept", [True, False])
async def test_a_copy_in_a_variable_is_encrypted_too(
    load, disk, tmp_path, monkeypatch, key_is_kept
):
    used = []

    def use(token: str, ctx: ToolContext):
        used.append((token, ctx.context["access_token"]))

    project = await load(KEEPER, tools=[use], store=disk)
    await project.conversation("c", context={"access_token": FIRST}).send("hi")
    if not key_is_kept:
        monkeypatch.setenv("FANFOLD_SECRET_KEY", OTHER_KEY)
    await project.conversation("c").send("none", context={"access_token": SECOND})
    assert used == ([(FIRST, SECOND)] if key_is_kept else [])
    assert b"tok-" not in stored(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the folder is not XDG's")
async def test_with_no_key_set_one_is_made_outside_the_project(shop, tmp_path, monkeypatch):
    monkeypatch.delenv("FANFOLD_SECRET_KEY")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    await shop.say("hello", {"access_token": FIRST})
    server = await Server(shop.folder).ready()
    try:
        await server.post("/v1/conversations/c/messages", {"text": "look"})
    finally:
        server.kill()
    [file] = (tmp_path / "config" / "fanfold").iterdir()
    assert (shop.sent, stat.S_IMODE(file.stat().st_mode)) == ([FIRST], 0o600)


async def test_a_weak_key_is_refused(shop, monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_KEY", "secret")
    with pytest.raises(FanfoldError, match="under 32 characters"):
        await shop.say("hello", {"access_token": FIRST})


async def test_a_models_key_in_a_message(load, disk, tmp_path, monkeypatch):
    with ScriptedEndpoint(["Fine."]) as endpoint:
        for name, value in (endpoint.env | {"OPENAI_API_KEY": "sk-55556666"}).items():
            monkeypatch.setenv(name, value)
        project = await load('AGENT: A\nGOAL: "Help"', model="openai/scripted", store=disk)
        chat = project.conversation(variables={"note": "sk-55556666"})
        turns = [await chat.send("It is sk-55556666", message_id="1") for _ in range(2)]
    assert [turn.reply for turn in turns] == ["Fine.", "Fine."]
    assert b"sk-55556666" not in stored(tmp_path)


def test_a_key_in_a_pipelines_input_is_there_again_on_resuming(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys, fanfold\n"
        "@fanfold.step\n"
        "def check(config: str) -> bool:\n"
        "    if sys.argv[1] == 'start':\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return config == 'key=' + os.environ['OPENAI_API_KEY']\n"
        "if sys.argv[1] == 'start':\n"
        "    fanfold.run(check, run_id='r', config='key=' + os.environ['OPENAI_API_KEY'])\n"
        "print(fanfold.resume(check, 'r').output)\n"
    )
    env = os.environ | {"OPENAI_API_KEY": "sk-77778888"}
    for how in ("start", "resume"):
        done = subprocess.run([sys.executable, "job.py", how], env=env, capture_output=True)
        assert b"key=" in stored(tmp_path) and b"sk-77778888" not in stored(tmp_path)
    assert done.stdout.strip() == b"True", done.stderr


async def test_a_token_in_a_customers_feedback(shop, tmp_path):
    server = await Server(shop.folder).ready()
    try:
        opening = {"conversation": "c", "context": {"access_token": FIRST}}
        token = (await server.post("/v1/sessions", opening))["token"]
        for path, body in {
            "messages": {"text": "look"},
            "feedback": {"helpful": False, "comment": f"{FIRST} fails"},
        }.items():
            headers = {"Authorization": f"Bearer {token}"}
            await server.call("POST", f"/v1/session/{path}", body, headers=headers)
        [feedback] = (await server.get("/v1/conversations/c"))["feedback"]
    finally:
        server.kill()
    assert (feedback["comment"], b"tok-" in stored(tmp_path)) == ("[redacted] fails", False)

"""A hotel desk whose tools can be held, served to a browser."""

import json

from fanfold.testing import http_error, tool_call
from tests.routing.hotel import handoffs, multi, specialist
from tests.server.serving import ASYNC, Server, until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
NAMES = ("Spa", "Cabs", "Laundry", "Boss", "Gym", "Pay")
TRIGGERS = "".join(
    f'    - WHEN: upset == "{level}"\n      REASON: "Upset {MARKUP}"\n      PRIORITY: {level}\n'
    for level in ("low", "critical")
)
PAY = specialist("Pay").replace("string}", "string}\n    side_effects: true", 1)
AGENTS = f"""\
SUPERVISOR: Desk
GOAL: "Route {MARKUP}"
{multi(strategy="parallel")}{handoffs(*NAMES, Spa=[f'SUMMARY: "{MARKUP}"'])}\
ESCALATE:
  triggers:
{TRIGGERS}\
  context_for_human: [note]
  routing:
    connection: helpdesk
{specialist("Spa")}{specialist("Cabs")}{specialist("Laundry")}\
{specialist("Boss", then=f'ESCALATE WITH REASON "Upset {MARKUP}"')}\
{PAY}\
AGENT: Gym
GOAL: "Book the gym, and then the sauna"
TOOLS:
  gym() -> {{text: string}}
    confirm: always
  sauna() -> {{text: string}}
    confirm: always
FLOW:
  first:
    REASONING: false
    CALL: gym
      AS: done
    RESPOND: "{{{{done.text}}}}"
    THEN: second
  second:
    REASONING: false
    CALL: sauna
      AS: done
    RESPOND: "{{{{done.text}}}}"
    THEN: COMPLETE
"""
SETTINGS = """\
model = "own"
[runtime]
progressive = true
branch_questions = "ask"
timeout = 120
[models.own]
model = "openai/scripted"
price = { input = 1, output = 1 }
"""
TOOLS = f"""
import asyncio
import json
from pathlib import Path

HERE = Path(__file__).parent


def note(name, value):
    with (HERE / name).open("a") as file:
        file.write(json.dumps(value) + "\\n")


async def work(name, text=""):
    note("calls", name)
    while (HERE / f"hold-{{name}}").exists():
        await asyncio.sleep(0.02)
    if (HERE / f"break-{{name}}").exists():
        raise ConnectionResetError("the line went dead")
    return {{"text": text}}


async def spa():
    return await work("spa", "Spa is done.")

async def cabs():
    return await work("cabs", "A cab is coming.")

async def gym():
    return await work("gym", "The gym is booked.")

async def sauna():
    return await work("sauna", "The sauna is booked.")

async def boss():
    return await work("boss", "One moment.")

async def pay():
    return await work("pay", "It is paid.")

def laundry():
    raise RuntimeError("flooded {MARKUP}")

async def helpdesk(payload):
    await work("helpdesk")
    note("helpdesk", payload)
"""


def routing(prompt):
    """Hands off to each agent that the message names, and repeats any other message."""
    last = prompt.messages[-1]
    if last.text == "Outage":
        return http_error(400, "the model is out")
    names = [name for name in NAMES if name in last.text]
    calls = [tool_call(f"handoff_to_{name}", request=f"{name} {MARKUP}") for name in names]
    if prompt.output is not None:
        return {}
    return calls if calls and last.role == "user" else f"Noted: {last.text}"


class Desk:
    """The project's folder and its server, which keeps its port across restarts."""

    def __init__(self, folder, env):
        self.folder, self._env, self.server = folder, env, None
        (folder / "agents").mkdir(parents=True)
        self.agents = folder / "agents" / "all.agent.abl"
        self.agents.write_text(AGENTS)
        (folder / "tools.py").write_text(TOOLS)
        (folder / "fanfold.toml").write_text(SETTINGS)

    async def start(self, *flags, key=None):
        port = ("--port", self.server.url.rpartition(":")[2]) if self.server else ()
        self.server = Server(self.folder, *flags, *port, env=self._env, key=key)
        await self.server.ready()
        return self

    def stop(self):
        if self.server:
            self.server.kill()

    def edit(self, old, new):
        assert old in self.agents.read_text()
        self.agents.write_text(self.agents.read_text().replace(old, new, 1))

    def hold(self, tool):
        """A call of this tool does not end until it is released."""
        (self.folder / f"hold-{tool}").touch()

    def release(self, tool):
        (self.folder / f"hold-{tool}").unlink()

    def break_(self, tool):
        (self.folder / f"break-{tool}").touch()

    def mend(self, tool):
        (self.folder / f"break-{tool}").unlink()

    def _noted(self, name):
        file = self.folder / name
        return [*map(json.loads, file.read_text().splitlines())] if file.exists() else []

    def calls(self, tool):
        return self._noted("calls").count(tool)

    async def called(self, tool, times=1):
        await until(lambda: self.calls(tool) >= times)

    def helpdesk_got(self):
        return [each["text"] for each in self._noted("helpdesk") if each["type"] == "message"]

    async def open(self, name, **fields):
        """A conversation with this id, for a user of that name."""
        await self.server.conversation(id=name, user_id=name.title(), **fields)

    async def write(self, name, text, headers=None):
        return await self.server.post(f"/v1/conversations/{name}/messages", {"text": text}, headers)

    async def escalate(self, name, priority="low", note="Room 12"):
        await self.open(name, variables={"upset": priority, "note": note})
        assert (await self.write(name, "Help"))["status"] == "escalated"

    async def write_slowly(self, name, text):
        """An escalated customer's message, which the helpdesk takes only once it is released."""
        self.hold("helpdesk")
        calls = self.calls("helpdesk")
        await self.write(name, text, ASYNC)
        await self.called("helpdesk", calls + 1)

    async def erase(self, name):
        assert (await self.server.call("DELETE", f"/v1/conversations/{name}")).status == 204

    async def transcript(self, name):
        return await self.server.get(f"/v1/conversations/{name}?peek=true")

    async def stored(self, name, role):
        """What was stored of one side's messages, once no turn is under way."""

        async def at_rest():
            transcript = await self.transcript(name)
            return not transcript["open_run"] and transcript

        return [each["text"] for each in (await until(at_rest))["messages"] if each["role"] == role]

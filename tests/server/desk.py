"""A hotel desk to serve, whose tools can be held back from outside the server's process."""

from fanfold.testing import tool_call
from tests.routing.hotel import delegates, multi, specialist
from tests.server.serving import until

BOTH = "Book a massage and get me a cab"
REPLY = "Both are booked for you."

DESK = f"""\
SUPERVISOR: Desk
GOAL: "Look after guests"
PERSONA: "A concierge who also chats"
ON_START:
  RESPOND: "Welcome."
{multi(strategy="parallel")}{delegates("Spa", "Taxi")}\
ESCALATE:
  triggers:
    - WHEN: angry == true
      REASON: "The guest is upset"
      PRIORITY: high
  context_for_human: [room]
"""

GATE = """\
import asyncio
from pathlib import Path

HERE = Path(__file__).parent


async def through(name):
    with (HERE / "calls.log").open("a") as log:
        print(name, file=log)
    while (HERE / f"hold-{name}").exists():
        await asyncio.sleep(0.01)
    if (HERE / f"break-{name}").exists():
        raise RuntimeError(f"{name} is broken")
    return {"text": f"{name} is done."}
"""

TOOLS = """\
from gate import through


async def spa():
    return await through("spa")


async def taxi():
    return await through("taxi")
"""

VAULT = """\
AGENT: Vault
GOAL: "Take a code"
FLOW:
  ask:
    REASONING: false
    GATHER:
      - code:
          prompt: "Which code?"
          sensitive: true
    RESPOND: "Thank you."
    THEN: COMPLETE
"""
PIPELINES = """\
from gate import through

from fanfold import step


@step
async def double(n: int) -> int:
    await through("double")
    return n * 2


@step
async def ratio(doubled: int) -> float:
    await through("ratio")
    return doubled / 4 if doubled else float("nan")


sums = double >> ratio
__all__ = ["sums"]
"""


def concierge(prompt):
    """Routes to both specialists if the message asks for both, and else repeats it."""
    last = prompt.messages[-1]
    if not prompt.tools or last.role == "tool":
        return REPLY
    if BOTH in last.text:
        return [tool_call(f"delegate_to_{name}", request=name) for name in ("Spa", "Taxi")]
    return f"You said: {last.text}"


class Desk:
    def __init__(self, folder):
        self.folder = folder
        (folder / "agents").mkdir(parents=True)
        for name, text in {
            "Desk": DESK,
            "Spa": specialist("Spa"),
            "Taxi": specialist("Taxi"),
        }.items():
            self.write(f"agents/{name}.agent.abl", text)
        for name, text in {"gate": GATE, "tools": TOOLS, "pipelines": PIPELINES}.items():
            self.write(f"{name}.py", text)
        self.write("calls.log", "")
        self.settings("")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def settings(self, text):
        self.write("fanfold.toml", f'model = "openai/scripted"\n{text}\n')

    def hold(self, name):
        self.write(f"hold-{name}", "")

    def let_go(self, name):
        (self.folder / f"hold-{name}").unlink()

    def damage(self, name):
        self.write(f"break-{name}", "")

    @property
    def calls(self):
        return sorted((self.folder / "calls.log").read_text().split())

    async def reached(self, name, times=1):
        await until(lambda: self.calls.count(name) >= times)

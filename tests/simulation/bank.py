"""A random bank: its agents, a careless model, and tools that keep their own books."""

import asyncio
import re
from textwrap import indent

from fanfold import ToolContext, step
from fanfold.project.folder import load_folder
from fanfold.testing import ScriptedModel, http_error, tool_call
from tests.agents.support import context

TOOLS = ("charge", "refund")
LIMIT = 5000
_RECEIPT = re.compile(r"\w+-\d+-receipt-\d+")
_REQUEST = re.compile(r"(charge|refund) (\d{4})")

_AGENT = """AGENT: {name}
GOAL: "Specialist"
GATHER:
  amount:
    extraction_pattern: "[0-9]{{4}}"
    strategy: pattern
    required: false
TOOLS:
  look() -> object
"""
_TOOL = """  {tool}(amount: number) -> object
    description: "{tool}"
    confirm: {confirm}
"""
_CONSTRAINT = f"""  - REQUIRE amount <= {LIMIT} BEFORE calling {{tool}}
    ON_FAIL: "That is too much."
"""
_GUARDRAIL = """GUARDRAILS:
  fraud:
    kind: {kind}
    llm_check: "Is it fraud?"
    action: block
"""
_FLOW = """FLOW:
  act:
    REASONING: false
    CALL: {tool}
      AS: made
    THEN: tell
  tell:
    REASONING: false
    CALL: look
{on_fail}    RESPOND: "Here is {{{{made.receipt}}}}."
    THEN: COMPLETE
"""
_CALLER = """AGENT: {name}
GOAL: "Caller"
GATHER:
  amount:
    extraction_pattern: "[0-9]{{4}}"
    strategy: pattern
    required: false
{route}FLOW:
  ask:
    REASONING: false
{ask}  tell:
    REASONING: false
    RESPOND: "Finished. {{{{delegate_result.response}}}}"
    THEN: {then}
"""
_ASK = """    DO:
      - {action}: {child}
        RETURN: true
    THEN: tell
"""
_LISTEN = '    RESPOND: "What now?"\n    ON_INPUT:\n      - ELSE:\n' + indent(_ASK, "    ")
_ROUTES = {
    "DELEGATE": "DELEGATE:\n  - TO: {child}\n    INPUT: {{ amount: amount }}\n",
    "HANDOFF": "HANDOFF:\n  - TO: {child}\n    WHEN: never == true\n    PASS: [amount]\n"
    "    RETURN: true\n",
}
_ON_FAIL = '    ON_FAIL:\n      RESPOND: "Please ask again."\n      THEN: COMPLETE\n'
_ON_ERROR = 'ON_ERROR:\n  tool_error:\n    RESPOND: "Please ask again."\n    THEN: COMPLETE\n'


def requests_in(text):
    return [(tool, int(amount)) for tool, amount in _REQUEST.findall(text)]


def receipt(tool, amount, time):
    """That of the first, second or later time that this is done."""
    return f"{tool}-{amount}-receipt-{time}"


def is_fraud(amount):
    return amount % 1000 == 666


class Bank:
    """`received` is told of each call that reaches a tool, and `acted` of each that takes effect.

    `books` has the receipt of each effect, with the key that it came under. With `callers`, a flow
    stands "above" the desk and calls it, or stands "below" it and calls each specialist.
    """

    def __init__(self, dice, folder, received, acted, callers=None):
        self._callers = callers
        self.dice, self._received, self._acted = dice, received, acted
        self.books = []
        self.kinds = {tool: dice.choice(["delegate", "handoff"]) for tool in TOOLS}
        alone = dice.random() < 0.25 and not callers
        asks = 0.4 if callers else 0.75
        self.confirmed = {tool for tool in TOOLS if alone or dice.random() < asks}
        self._judged = dice.choice(["input", "tool_input"])
        source = self._agent("Desk", TOOLS) if alone else self._desk()
        if self._judged == "input" and alone:
            source += _GUARDRAIL.format(kind="input")
        if callers == "above":
            source += self._caller("Front", "Desk", bool(self.confirmed), listens=True)
        (folder / "all.agent.abl").write_text(source)
        runtime = {"merge": "join", "branch_questions": "ask", "on_busy": "wait"}
        runtime["tool_timeout"] = dice.choice([10, 30, 90])
        entry = "Front" if callers == "above" else "Desk"
        settings = {"name": "bank", "entry": entry, "store": "memory://", "runtime": runtime}
        settings["model"] = ScriptedModel(self._answer)
        tools = {tool: self._tool(tool) for tool in TOOLS} | {"look": self._look}
        self.folder = load_folder(folder, settings, tools=tools)

    def _desk(self):
        source = 'SUPERVISOR: Desk\nGOAL: "Route"\nMULTI_INTENT:\n'
        source += f"  strategy: {self.dice.choice(['parallel', 'sequential', 'primary_queue'])}\n"
        source += _GUARDRAIL.format(kind="input") if self._judged == "input" else ""
        for tool, kind in self.kinds.items():
            source += f"{kind.upper()}:\n  - TO: {tool.title()}\n"
            source += "    RETURN: true\n" if kind == "handoff" else ""
        for tool in TOOLS:
            name = tool.title()
            if self._callers == "below":
                source += self._caller(name, name := f"{name}Clerk", tool in self.confirmed)
            source += self._agent(name, [tool])
            # A model that was handed the conversation would keep it for the other's requests too.
            if self.kinds[tool] == "handoff" or self.dice.random() < 0.5:
                handler = self.dice.choice(["", "", _ON_FAIL, _ON_ERROR])
                source += _FLOW.format(tool=tool, on_fail=_ON_FAIL if handler == _ON_FAIL else "")
                source += _ON_ERROR if handler == _ON_ERROR else ""
        return source

    def _caller(self, name, child, asks, listens=False):
        """A flow's delegate cannot ask the customer anything."""
        action = "HANDOFF" if asks or self.dice.random() < 0.2 else "DELEGATE"
        return _CALLER.format(
            name=name,
            route=_ROUTES[action].format(child=child),
            ask=(_LISTEN if listens else _ASK).format(action=action, child=child),
            then="ask" if listens else "COMPLETE",
        )

    def _agent(self, name, tools):
        source = _AGENT.format(name=name)
        for tool in tools:
            source += _TOOL.format(
                tool=tool, confirm="always" if tool in self.confirmed else "never"
            )
        source += "CONSTRAINTS:\n" + "".join(_CONSTRAINT.format(tool=tool) for tool in tools)
        return source + (_GUARDRAIL.format(kind="tool_input") if self._judged != "input" else "")

    def _tool(self, name):
        keyed = self.dice.random() < 0.25

        async def act(amount: float, ctx: ToolContext) -> dict:
            self._received(name, int(amount))
            await self._hang_or_raise(RuntimeError, TimeoutError)
            # Only a target that honours the key makes nothing of a call that it has had.
            if not keyed or (made := self.receipt_for(ctx.idempotency_key)) is None:
                earlier = sum(each.startswith(f"{name}-{int(amount)}") for _, each in self.books)
                made = receipt(name, int(amount), earlier + 1)
                self.books = [*self.books, (ctx.idempotency_key, made)]
                self._acted(name, int(amount))
            await self._hang_or_raise(ConnectionResetError)
            return {"receipt": made if self.dice.random() < 0.95 else object()}

        return step(side_effects=True, idempotent=keyed)(act)

    def receipt_for(self, key):
        return dict(self.books).get(key)

    async def _look(self):
        await self._hang_or_raise(RuntimeError)
        await self._hang_or_raise(RuntimeError)
        return {}

    async def _hang_or_raise(self, *errors):
        await asyncio.sleep(1e6 if self.dice.random() < 0.03 else self.dice.random())
        if self.dice.random() < 0.07:
            raise self.dice.choice(errors)

    async def _answer(self, prompt):
        await asyncio.sleep(self.dice.random())
        if self.dice.random() < 0.05:
            return http_error(400)
        if prompt.output is not None:
            return self._judge(prompt) if "Is it fraud?" in prompt.system else {}
        results = " ".join(each.text for each in prompt.messages if each.role == "tool")
        said = [each.text for each in prompt.messages if each.role == "user"]
        said = [text for text in said if text != context(prompt)]
        if "Specialist" in prompt.system:
            return self._serve(prompt, said, results)
        calls = [
            tool_call(f"{self.kinds[tool]}_to_{tool.title()}", request=f"{tool} {amount}")
            for tool, amount in requests_in(said[-1])
        ]
        return results or calls or "Hello."

    def _judge(self, prompt):
        """It gives no verdict on fraud more often than not."""
        if not any(is_fraud(int(n)) for n in re.findall(r"\d{4}", prompt.messages[-1].text)):
            return {"violation": False, "score": 0}
        verdicts = [{"violation": True, "score": 1}, {"violation": "true"}, {}]
        return self.dice.choice([*verdicts, "I cannot help with that.", http_error(401)])

    def _serve(self, prompt, said, results):
        """It passes on any receipt that it sees, repeats calls, and may get an amount wrong."""
        asked = [requests_in(text) for text in (said if results else said[-1:])]
        called = {call.name for each in prompt.messages for call in each.tool_calls}
        left = [
            tool_call(tool, amount=amount + LIMIT * (self.dice.random() < 0.08))
            for tool, amount in next(filter(None, reversed(asked)), ())
            if tool not in called and any(each.name == tool for each in prompt.tools)
        ]
        if left:
            return left[: self.dice.randint(1, 2)] * self.dice.choice([1, 1, 2])
        receipts = _RECEIPT.findall(results + context(prompt))
        return f"Here is {', '.join(receipts)}." if receipts else "Nothing was done."

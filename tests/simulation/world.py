"""A random project, and the model and tools around it. Their answers depend on the seed alone."""

import asyncio
import json
import random
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from unittest import mock

from fanfold import ToolContext, step
from fanfold.models import calls
from fanfold.testing import cut_off, http_error, tool_call

STRATEGIES = (
    ["parallel"] * 3 + ["graph"] * 3 + ["sequential", "auto", "primary_queue", "disambiguate"]
)
FOLLOW_UPS = ["yes", "no", "1", "red", "1: red 2: blue", "cancel", "again"]

_FLOW = """FLOW:
  work:
    REASONING: false
{gather}    CALL: {tool}
      AS: first
    SET: outcome = first.text
    THEN: more
  more:
    REASONING: false
{second}    RESPOND: "{name} says {{{{outcome}}}} {{{{UNIQUE_ID(4)}}}}."
    THEN: {then}
"""
_GATHER = "    GATHER:\n      - colour:\n          options: [red, blue]\n"
_PATH = ContextVar("path")


def telling_paths():
    """Lets the model tell one step from another, even if they send the same prompt."""
    ask = calls.ask

    async def told(scope, *arguments):
        _PATH.set(scope.path)
        return await ask(scope, *arguments)

    return mock.patch.object(calls, "ask", told)


@dataclass
class Log:
    """What the outside has seen of one process."""

    acts: list = field(default_factory=list)
    attempts: Counter = field(default_factory=Counter)
    calls: int = 0
    most_calls: int = 0


class World:
    def __init__(self, seed):
        self.seed, rng = seed, random.Random(seed)
        self.log = Log()
        self.names = [f"S{number}" for number in range(rng.randint(2, 5))]
        self.effects = {name: rng.choice(["pure", "pure", "once", "keyed"]) for name in self.names}
        self.kinds = {name: rng.choice(["delegate", "handoff"]) for name in self.names}
        self.strategy = rng.choice(STRATEGIES)
        self.source = self._supervisor(rng) + "".join(self._agent(n, rng) for n in self.names)
        self.messages = ["start", *rng.choices(FOLLOW_UPS, k=rng.choice([0, 0, 1, 2]))]
        self.slots = rng.randint(1, 3)
        self.settings = {
            "entry": "Desk",
            "pipeline": {"enabled": rng.random() < 0.4},
            "runtime": {
                "timeout": 200,
                "tool_timeout": 1000,
                "model_timeout": 4,
                "max_model_calls": self.slots,
                "merge": rng.choice(["model", "join"]),
                "branch_questions": rng.choice(["fail", "ask"]),
                "progressive": rng.random() < 0.2,
            },
        }
        self.tools = {name.lower(): self._tool(name) for name in self.names}

    def dice(self, *about):
        return random.Random(repr((self.seed, *about)))

    def _supervisor(self, rng):
        text = f'SUPERVISOR: Desk\nGOAL: "Route"\nMULTI_INTENT:\n  strategy: {self.strategy}\n'
        text += "INTENTS:\n" + "".join(f'  {name}: "{name}"\n' for name in self.names)
        for name, kind in self.kinds.items():
            guard = rng.choice(["", "", "", "", "", " AND shut == true"])
            text += (
                f'{kind.upper()}:\n  - TO: {name}\n    WHEN: intent.category == "{name}"{guard}\n'
            )
            if kind == "handoff":
                text += f"    RETURN: {rng.choice(['true'] * 9 + ['false'])}\n"
            else:
                text += "    INPUT:\n      colour: colour\n    TIMEOUT: 100s\n"
                text += rng.choice(["", "    RETURNS:\n      outcome: last\n"])
                text += (
                    f"    ON_FAILURE: {rng.choice(['CONTINUE'] * 4 + ['RESPOND', 'ESCALATE'])}\n"
                )
        return text

    def _agent(self, name, rng):
        tool = name.lower()
        text = f'AGENT: {name}\nGOAL: "Specialist"\nTOOLS:\n  {tool}() -> object\n'
        text += "    confirm: always\n" if rng.random() < 0.1 else ""
        if rng.random() < 0.4:
            return text
        return text + _FLOW.format(
            name=name,
            tool=tool,
            gather=_GATHER if rng.random() < 0.2 else "",
            second=f"    CALL: {tool}\n" if rng.random() < 0.4 else "",
            then=rng.choice(["COMPLETE"] * 19 + ["ESCALATE"]),
        )

    def _tool(self, name):
        effect = self.effects[name]

        async def tool(ctx: ToolContext) -> dict:
            dice = self.dice(ctx.idempotency_key)
            await asyncio.sleep(dice.uniform(0, 0.5))
            self.log.acts.append((effect, ctx.idempotency_key))
            await asyncio.sleep(1e6 if dice.random() < 0.07 else dice.uniform(0, 0.5))
            if dice.random() < 0.1:
                raise RuntimeError("the tool broke")
            return {"text": f"{name} is done"}

        return step(side_effects=effect != "pure", idempotent=effect == "keyed")(tool)

    async def answer(self, prompt):
        """The model. What it says to a prompt is fixed, and so are the faults before it does."""
        log, about = self.log, _PATH.get() + json.dumps(prompt.to_dict())
        about = about.split("Now is")[0] + about.rpartition('"messages"')[2]
        log.attempts[about] += 1
        dice = self.dice(about, log.attempts[about])
        log.calls += 1
        log.most_calls = max(log.most_calls, log.calls)
        try:
            await asyncio.sleep(1e6 if dice.random() < 0.03 else dice.uniform(0, 1))
        finally:
            log.calls -= 1
        if dice.random() < 0.2:
            limited = http_error(429, retry_after=dice.choice([None, 0.3]))
            return dice.choice(
                [limited, http_error(500), cut_off("Well"), "", '{"a', http_error(400)]
            )
        return self._reply(prompt, self.dice(about))

    def _reply(self, prompt, dice):
        results = sum(message.role == "tool" for message in prompt.messages)
        if prompt.output is not None:
            return self._classify(dice) if prompt.output.name == "intents" else {}
        if "Specialist" in prompt.system:
            own = [tool_call(tool.name) for tool in prompt.tools if tool.name in self.tools]
            if own and not results:
                return own * dice.randint(1, 3)
            return dice.choice(["It is done."] * 6 + ["Which one?"])
        if not prompt.tools or dice.random() < (0.85 if results else 0.05):
            return "Here is your answer."
        return [
            tool_call(f"{self.kinds.get(name, 'delegate')}_to_{name}", request=text, needs=needs)
            for name, text, needs in self._requests(dice)
        ]

    def _classify(self, dice):
        confidences = [0.95, 0.95, 0.95, 0.7, 0.55, 0.3]
        intents = [
            {"category": name, "confidence": dice.choice(confidences), "text": text, "needs": needs}
            for name, text, needs in self._requests(dice)
        ]
        related = dice.choice(["independent"] * 4 + ["dependent", "ambiguous", None])
        return {"intents": intents, "relationship": related}

    def _requests(self, dice):
        names = dice.choices([*self.names * 5, "Nobody"], k=dice.randint(1, 4))
        needy = 0.4 if self.strategy == "graph" else 0
        return [
            (
                name,
                f"request {at} for {name}",
                [dice.randint(0, at)] if dice.random() < needy else [],
            )
            for at, name in enumerate(names)
        ]

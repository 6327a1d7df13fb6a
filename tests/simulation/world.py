"""A random project, and the model and tools around it. Their answers depend on the seed alone."""

import asyncio
import json
import random
import re
import string
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

from fanfold import ToolContext, step
from fanfold.models import calls
from fanfold.testing import cut_off, http_error, tool_call
from tests.agents.support import context

STRATEGIES = (
    ["parallel"] * 3 + ["graph"] * 3 + ["sequential", "auto", "primary_queue", "disambiguate"]
)
FOLLOW_UPS = [
    *["yes", "no", "1", "red", "1: red 2: blue", "cancel", "again"],
    *["no wait, it's order {order}", "sorry, I meant {order}"],
    *["Can you check {request}?", "yes, and can you check {request}?"],
    "red, and can you check {request}?",
]

_FLOW = """FLOW:
  work:
    REASONING: false
{gather}    CALL: {tool}(order)
      AS: first
    SET: outcome = first.text
    THEN: more
  more:
    REASONING: false
{second}    RESPOND: "{name} says {{{{outcome}}}} {{{{UNIQUE_ID(4)}}}}."
    THEN: {then}
"""
_GATHER = "    GATHER:\n      - colour:\n          options: [red, blue]\n"
_ORDER = """GATHER:
  order:
    extraction_pattern: "[0-9]{4}"
    strategy: pattern
    required: false
"""
_GOODS = {
    "S0": "lamp",
    "S1": "sofa",
    "S2": "kettle",
    "S3": "rug",
    "S4": "mirror",
    "Nobody": "piano",
}
_SELLERS = {goods: name for name, goods in _GOODS.items()}
_REQUEST = re.compile(rf"({'|'.join(_SELLERS)}) orders? (\d{{4}})(?: and (\d{{4}}))?")
_TICKET = re.compile(r"\(([a-z]{8})\)")
_PATH = ContextVar("path")


def requests_in(message):
    """The target, the words and the orders of each request that the customer wrote."""
    return [
        (_SELLERS[found[1]], found[0], tuple(filter(None, found.groups()[1:])))
        for found in _REQUEST.finditer(message)
    ]


def telling_paths():
    """Lets the model tell one step from another, even if they send the same prompt."""
    ask = calls.ask

    async def told(scope, *arguments):
        _PATH.set(scope.path)
        return await ask(scope, *arguments)

    return mock.patch.object(calls, "ask", told)


class Act(NamedTuple):
    effect: str
    key: str
    target: str
    order: str | None


class Ticket(NamedTuple):
    """A request as the model found it. It has no `orders` if the customer gave none."""

    id: str
    target: str
    orders: tuple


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
        self.orders = iter(map(str, rng.sample(range(3000, 10_000), 30)))
        self.messages = [", and ".join(self._request(rng) for _ in range(rng.randint(1, 4)))]
        for words in rng.choices(FOLLOW_UPS, k=rng.choice([0, 0, 1, 2, 4])):
            self.messages.append(words.format(order=next(self.orders), request=self._request(rng)))
        self.tickets = {}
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

    def ticket_of(self, text):
        """The model marks each request that it finds, so that it can be followed through turns."""
        found = _TICKET.search(text)
        return self.tickets[found[1]] if found else None

    def _request(self, rng):
        goods = _GOODS[rng.choice([*self.names * 5, "Nobody"])]
        if rng.random() < 0.12:
            return f"{goods} orders {next(self.orders)} and {next(self.orders)}"
        return f"{goods} order {next(self.orders)}"

    def _supervisor(self, rng):
        text = f'SUPERVISOR: Desk\nGOAL: "Route"\nMULTI_INTENT:\n  strategy: {self.strategy}\n'
        text += (
            "INTENTS:\n" + "".join(f'  {name}: "{_GOODS[name]}"\n' for name in self.names) + _ORDER
        )
        for name, kind in self.kinds.items():
            guard = rng.choice(["", "", "", "", "", " AND shut == true"])
            text += (
                f'{kind.upper()}:\n  - TO: {name}\n    WHEN: intent.category == "{name}"{guard}\n'
            )
            if kind == "handoff":
                text += f"    RETURN: {rng.choice(['true'] * 9 + ['false'])}\n    PASS: [order]\n"
            else:
                text += "    INPUT:\n      colour: colour\n      order: order\n    TIMEOUT: 100s\n"
                text += rng.choice(["", "    RETURNS:\n      outcome: last\n"])
                text += (
                    f"    ON_FAILURE: {rng.choice(['CONTINUE'] * 4 + ['RESPOND', 'ESCALATE'])}\n"
                )
        return text

    def _agent(self, name, rng):
        tool = name.lower()
        text = f'AGENT: {name}\nGOAL: "Specialist"\n{_ORDER}'
        text += f"TOOLS:\n  {tool}(order?: string) -> object\n"
        text += "    confirm: always\n" if rng.random() < 0.1 else ""
        if rng.random() < 0.4:
            return text
        return text + _FLOW.format(
            name=name,
            tool=tool,
            gather=_GATHER if rng.random() < 0.2 else "",
            second=f"    CALL: {tool}(order)\n" if rng.random() < 0.4 else "",
            then=rng.choice(["COMPLETE"] * 19 + ["ESCALATE"]),
        )

    def _tool(self, name):
        effect = self.effects[name]

        async def tool(ctx: ToolContext, order: str | None = None) -> dict:
            dice = self.dice(ctx.idempotency_key)
            await asyncio.sleep(dice.uniform(0, 0.5))
            self.log.acts.append(Act(effect, ctx.idempotency_key, name, order))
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
        said = [message.text for message in prompt.messages if message.role == "user"][-1]
        if prompt.output is not None:
            reader = {"intents": self._classify, "answers": self._read}.get(prompt.output.name)
            return reader(said, dice) if reader else {}
        if "Specialist" in prompt.system:
            given = re.search(r'(?m)^- order: "(\d{4})"', context(prompt))
            order = {"order": given[1]} if given else {}
            own = [
                tool_call(tool.name, **order) for tool in prompt.tools if tool.name in self.tools
            ]
            if own and not results:
                return own * dice.randint(1, 3)
            return dice.choice(["It is done."] * 6 + ["Which one?"])
        if not prompt.tools or dice.random() < (0.85 if results else 0.05):
            return "Here is your answer."
        return [
            tool_call(
                f"{self.kinds.get(name, 'delegate')}_to_{name}",
                request=text,
                needs=needs,
                **self._arguments(text, dice),
            )
            for name, text, needs in self._requests(said, dice)
        ]

    def _arguments(self, text, dice):
        """One of the request's orders, unless the model leaves them to its words."""
        named = [order for order in self.ticket_of(text).orders if dice.random() < 0.8]
        return {"order": named[-1]} if named else {}

    def _read(self, said, dice):
        """A fair reading, none at all, or one of words that the customer never wrote."""
        manner = dice.choice(["fair", "fair", "silent", "inventive"])
        if manner == "silent":
            return {}
        if manner == "inventive":
            said = dice.choice(["yes indeed", "it is 1111", "can you check lamp order 1111"])
        answer, _, request = said.partition("an you check ")
        word, order = re.match(r"(yes|no(?! wait)|red|)", answer)[1], re.search(r"\d{4}", answer)
        decision = word if word in ("yes", "no") else None
        return {
            "answers": [{"question": 1, "text": word, "decision": decision}] if word else [],
            "corrections": [{"question": 1, "field": "order", "text": order[0]}] if order else [],
            "requests": [{"text": f"can you check {request}"}] if request else [],
        }

    def _classify(self, said, dice):
        confidences = [0.95, 0.95, 0.95, 0.7, 0.55, 0.3]
        intents = [
            {"category": name, "confidence": dice.choice(confidences), "text": text, "needs": needs}
            for name, text, needs in self._requests(said, dice)
        ]
        related = dice.choice(["independent"] * 4 + ["dependent", "ambiguous", None])
        return {"intents": intents, "relationship": related}

    def _requests(self, said, dice):
        """Those of the message. Where it has none, the model makes some up."""
        found = requests_in(said)
        made_up = dice.choices([*self.names * 5, "Nobody"], k=dice.randint(1, 3))
        needy = 0.4 if self.strategy == "graph" else 0
        requests = []
        for at, (name, words, orders) in enumerate(found or [(n, n, ()) for n in made_up]):
            id = "".join(dice.choices(string.ascii_lowercase, k=8))
            self.tickets[id] = Ticket(id, name, orders)
            needs = [dice.randint(0, at)] if dice.random() < needy else []
            requests.append((name, f"{words} ({id})", needs))
        return requests

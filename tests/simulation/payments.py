"""Tries to charge twice.

Each seed is a shop whose specialists charge and refund, and a customer who asks again until the
reply has a receipt. Answers are lost, the model fails, turns are cancelled and processes die. An
operator settles what is in doubt, truthfully but not at once. Each wish must take effect once,
and the same wish, made anew after its receipt, once more.
"""

import asyncio
import random
import re
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

from fanfold import Project, ToolContext, step
from fanfold.engine.doubts import list_doubts, settle
from fanfold.project.folder import load_folder
from fanfold.stores.sql.store import SqlStore
from fanfold.testing import ScriptedModel, http_error, tool_call
from tests.agents.support import context
from tests.simulation.machine import Disk, virtual_runner

TOOLS = ("charge", "refund")
PATIENCE = 60

_AGENT = """AGENT: {name}
GOAL: "Specialist"
TOOLS:
  {tool}(amount: number) -> object
    confirm: never
  look() -> object
"""
_FLOW = """FLOW:
  act:
    REASONING: false
    CALL: {tool}
      WITH:
        amount: 40
      AS: made
    THEN: tell
  tell:
    REASONING: false
    CALL: look
    RESPOND: "Here is {{{{made.receipt}}}}."
    THEN: COMPLETE
"""
_RECEIPT = re.compile(r"(charge|refund)-receipt")


class Shop:
    def __init__(self, seed, folder):
        self.dice = dice = random.Random(seed)
        self.seen, self.effects, self.image = Counter(), {}, None
        self.kinds = {tool: dice.choice(["delegate", "delegate", "handoff"]) for tool in TOOLS}
        source = 'SUPERVISOR: Desk\nGOAL: "Route"\nMULTI_INTENT:\n'
        source += f"  strategy: {dice.choice(['parallel', 'sequential'])}\n"
        for tool, kind in self.kinds.items():
            source += f"{kind.upper()}:\n  - TO: {tool.title()}\n"
            source += "    RETURN: true\n" if kind == "handoff" else "    TIMEOUT: 30s\n"
        for tool in TOOLS:
            source += _AGENT.format(name=tool.title(), tool=tool)
            # A model that was handed the conversation would keep it for the other's requests too.
            reasons = self.kinds[tool] == "delegate" and dice.random() < 0.6
            source += "" if reasons else _FLOW.format(tool=tool)
        (folder / "all.agent.abl").write_text(source)
        limits = {"timeout": 30, "tool_timeout": dice.choice([10, 30, 90]), "merge": "join"}
        settings = {"name": "shop", "entry": "Desk", "store": "memory://", "runtime": limits}
        settings["model"] = ScriptedModel(self.answer)
        tools = {tool: self.tool(tool) for tool in TOOLS} | {"look": self.look}
        self.folder = load_folder(folder, settings, tools=tools)

    def tool(self, name):
        keyed = self.dice.random() < 0.25

        async def act(amount: float, ctx: ToolContext) -> dict:
            await self.hang_or_raise(RuntimeError, TimeoutError)
            # Only a target that honours the key makes nothing of a call that it has had.
            self.effects[ctx.idempotency_key, 0 if keyed else len(self.effects)] = name
            await self.hang_or_raise(ConnectionResetError)
            return {"receipt": f"{name}-receipt" if self.dice.random() < 0.9 else object()}

        return step(side_effects=True, idempotent=keyed)(act)

    async def look(self):
        await self.hang_or_raise(RuntimeError)
        return {}

    async def hang_or_raise(self, *errors):
        await asyncio.sleep(1e6 if self.dice.random() < 0.07 else self.dice.random())
        if self.dice.random() < 0.12:
            raise self.dice.choice(errors)

    async def answer(self, prompt):
        """It passes on any receipt that it sees. It is careless, and often repeats its calls."""
        await asyncio.sleep(self.dice.random())
        if self.dice.random() < 0.12:
            return http_error(400)
        if prompt.output is not None:
            return {}
        results = " ".join(each.text for each in prompt.messages if each.role == "tool")
        if "Specialist" not in prompt.system:
            said = [each.text for each in prompt.messages if each.role == "user"][-1]
            return results or [
                tool_call(f"{self.kinds[tool]}_to_{tool.title()}", request=f"{tool} me")
                for tool in TOOLS
                if tool in said
            ]
        heeds = self.dice.random() < 0.5
        own = next(each.name for each in prompt.tools if each.name in TOOLS)
        if f"{own}-receipt" in results + (context(prompt) if heeds else ""):
            return f"Here is {own}-receipt."
        if results and heeds:
            return "That did not work."
        return [tool_call(own, amount=40)] * self.dice.randint(1, 2)

    async def send(self, text):
        """What the customer reads, from a process that may not live to reply."""
        disk = Disk(self.dice, self.image, witness=lambda: dict(self.effects))
        store = SqlStore(disk)
        settings = replace(self.folder.settings, store=store)
        chat = Project(replace(self.folder, settings=settings)).conversation("c")
        if self.dice.random() < 0.5:
            await self.settle_all(store.of("shop"))
        first = len(disk.images)
        mishap = self.dice.choice(["crash", "cancel", None, None, None])
        # Or it would cancel the turn that was cut off, whose calls then count as unreported.
        mishap = None if mishap == "cancel" and await store.runs(status=["interrupted"]) else mishap
        turn = None
        with suppress(TimeoutError):
            async with asyncio.timeout(self.dice.uniform(0, 5) if mishap == "cancel" else None):
                turn = await chat.send(text)
        if mishap != "crash":
            mishap = None if turn else "cancel"
        self.seen[mishap or "undisturbed"] += 1
        self.image = disk.db.serialize()
        if mishap == "crash":
            self.image, self.effects = self.dice.choice(disk.images[first:])
        return "" if mishap else turn.reply

    async def settle_all(self, store):
        for doubt in await list_doubts(store):
            done = any(key == doubt["key"] for key, _ in self.effects)
            result = {"receipt": f"{doubt['tool']}-receipt"} if done else None
            await settle(store, doubt["key"], done=done, result=result)
            self.seen["done" if done else "not done"] += 1

    async def run(self):
        wished = Counter()
        for _ in range(2):
            wanted = set(self.dice.sample(TOOLS, self.dice.randint(1, 2)))
            wished.update(wanted)
            for _ in range(PATIENCE):
                reply = await self.send(" and ".join(f"{tool} me" for tool in sorted(wanted)))
                made = Counter(self.effects.values())
                assert made <= wished, f"an effect happened twice: {made}, for {wished}"
                if not (wanted := wanted - set(_RECEIPT.findall(reply))):
                    break
                self.seen["repeats"] += 1
            assert made == wished, f"a request never took effect: {made}, for {wished}"


def simulate(seeds):
    """Play the seeds, and count what they met. An AssertionError names the seed at fault."""
    seen = Counter()
    with tempfile.TemporaryDirectory() as folder, mock.patch("time.time", lambda: 1.9e9):
        for seed in seeds:
            with virtual_runner(seed) as runner:
                shop = Shop(seed, Path(folder))
                try:
                    runner.run(shop.run())
                except Exception as error:
                    error.add_note(f"seed {seed}")
                    raise
            seen += shop.seen
    return seen

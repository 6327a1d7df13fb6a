import re
import warnings

import pytest

from fanfold import Project
from tests.conversations.print_shop import (
    EXAMPLES,
    PICKUP,
    ROUTES,
    SPECIALISTS,
    Clerk,
    counter,
    examples,
    ledger,
)


class Shop:
    """One customer's conversation with the shop. `done` lists the tool calls that were made."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.done, self.project = [], None

    def open(self, desk=None, *, agents=None, customer=None, **settings):
        sources = {"Counter": desk or counter()} | SPECIALISTS | (agents or {})
        (self.folder / "agents").mkdir(parents=True)
        for name, text in sources.items():
            (self.folder / "agents" / f"{name}.agent.abl").write_text(text)
        (self.folder / "examples.jsonl").write_text(examples())
        names = set(re.findall(r"(\w+)_tool\(", "".join(sources.values())))
        usual = {"entry": "Counter", "model": self.model, "runtime": {"branch_questions": "ask"}}
        with warnings.catch_warnings(action="ignore"):
            self.project = Project.load(
                self.folder,
                tools={f"{name}_tool": self._tool(name) for name in names},
                **usual | settings,
            )
        self.chat = self.project.conversation(**customer or {})
        return self

    async def say(self, text, *, reply_to=None, **script):
        """Send a message. `script` is what the model does with it, if there is one."""
        if self.project is None:
            self.open()
        if self.model is not None:
            self.model.script, self.model.kinds = script, []
        turn = await self.chat.send(text, reply_to=reply_to)
        print(f"> {text}\n{turn.reply}\n  {ledger(turn)}")  # a failure shows the conversation
        steps = [each.path for each in turn.events if each.type == "step_start"]
        assert sum(path.rpartition("/")[2].startswith("read#") for path in steps) <= 1, "read twice"
        return turn

    def _tool(self, name):
        async def tool(**arguments):
            self.done.append((name, *arguments.values()))
            return {"ok": True}

        return tool


async def _opened(folder, model):
    shop = Shop(folder / "shop", model)
    yield shop
    if shop.project is not None:
        await shop.project.aclose()


@pytest.fixture(params=["no model", "scripted"])
async def shop(request, tmp_path):
    """The test runs with no model, and again with a scripted one."""
    async for each in _opened(tmp_path, Clerk() if request.param == "scripted" else None):
        yield each


@pytest.fixture
async def local_shop(tmp_path):
    async for each in _opened(tmp_path, None):
        yield each


@pytest.fixture
async def model_shop(tmp_path):
    async for each in _opened(tmp_path, Clerk()):
        yield each


@pytest.fixture
def pickups(local_shop, monkeypatch):
    """The shop also moves collections, which acts with no approval."""
    examples = ["Move my collection to Friday", "Can I collect it on another day?"]
    monkeypatch.setitem(EXAMPLES, "pickup", [*examples, "Change the collection day of job 2210"])
    route = '  - TO: Pickup\n    WHEN: intent.category == "pickup"\n    RETURN: true\n'
    desk = counter(routes=ROUTES + route).replace(
        "INTENTS:\n", 'INTENTS:\n  pickup: "Moving a collection to another day"\n'
    )
    return local_shop.open(desk, agents={"Pickup": PICKUP})

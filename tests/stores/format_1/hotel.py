"""The project and the pipeline that the stores of format 1 were written by. Never change them."""

import asyncio
import json
from pathlib import Path

from fanfold import Project, step
from fanfold.pipelines.runner import Runner
from fanfold.settings import Settings
from fanfold.settings.models import models_for
from fanfold.testing import ScriptedModel, tool_call

HERE = Path(__file__).parent
ROUTES = {
    "A massage and a cab": ["delegate_to_Spa", "delegate_to_Taxi"],
    "Wash my shirts": ["handoff_to_Laundry"],
    "Count me": ["handoff_to_Visits"],
    "Count me, and wash my shirts": ["handoff_to_Visits", "handoff_to_Laundry"],
}
MERGED = "Both are booked – à bientôt."


def concierge(prompt):
    last = prompt.messages[-1]
    if prompt.output is not None:
        return json.dumps(
            {"room": 12} if any("12" in each.text for each in prompt.messages) else {}
        )
    if prompt.tools and last.role == "user" and last.text in ROUTES:
        return [tool_call(name, request=name) for name in ROUTES[last.text]]
    return MERGED


class Hotel:
    """`calls` lists the tools and steps that ran. While it is `stuck`, `spa` and `total` are."""

    def __init__(self, store, strategy="parallel"):
        self.calls, self.stuck = [], False
        tools = {"spa": self.spa, "taxi": self.taxi}
        self.project = Project.load(
            HERE / "project",
            model=ScriptedModel(concierge),
            store=store,
            tools=tools,
            multi_intent={"strategy": strategy},
        )
        self.runner = Runner(Settings(), store, models_for(Settings()))

        @step
        def square(n: int) -> int:
            self.calls.append("square")
            return n * n

        @step(retry=1)
        def total(squares: list[int]) -> int:
            if self.stuck:
                raise RuntimeError("not now")
            self.calls.append("total")
            return sum(squares)

        self.sums = square.map() >> total

    async def spa(self):
        if self.stuck:
            await asyncio.Event().wait()
        self.calls.append("spa")
        return {"text": "A massage is booked."}

    async def taxi(self):
        self.calls.append("taxi")
        return {"text": "A cab is booked."}

"""Calling a tool inside a real run."""

import json
from dataclasses import dataclass

from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.events import Listener
from fanfold.engine.journal import Ending, RunSpec
from fanfold.engine.limits import Limits
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.run import Caller, Rules
from fanfold.stores.urls import open_store
from fanfold.tools.tool import call_tool


@dataclass
class Called:
    result: object
    failure: object
    events: list

    @property
    def trace(self):
        return json.dumps([event.to_dict() for event in self.events], ensure_ascii=False)


async def call(tool, arguments=None, *, caller=None, limits=None, store=None, run="r1", **options):
    called = Called(None, None, [])

    async def body(scope):
        try:
            called.result = await call_tool(scope.next(tool.name), tool, arguments or {}, **options)
        except StepFailed as exc:
            called.failure = exc.failure
        return Ending("completed", "null")

    job = Job(
        RunSpec(run, "pipeline", "test", "null"),
        body,
        rules=Rules(limits=limits or Limits()),
        caller=caller or Caller(),
        reopen=("completed",),
    )
    dispatcher = LocalDispatcher(store or open_store("memory://"))
    await dispatcher.dispatch(job, [Listener(called.events.append)])
    return called

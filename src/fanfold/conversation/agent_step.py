"""An ABL agent as a step of a pipeline."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from fanfold.conversation import memory
from fanfold.conversation.agent.run import run_turn
from fanfold.conversation.context import AgentContext, CallSite
from fanfold.conversation.gather.sources import note_source
from fanfold.conversation.ledger import Ledger
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.child import values_set
from fanfold.conversation.routing.remote_tasks import cancel_unfinished
from fanfold.conversation.rules.sensitive import hide_values, learns_late
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.state.outcomes import Answered, Completed, Waiting
from fanfold.conversation.state.thread import Thread
from fanfold.conversation.visibility import visible
from fanfold.engine.codec import describe, digest
from fanfold.engine.errors import StepError
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step

_REMEMBER: Step[None] = Step("memory")


class AgentStep:
    """An agent as a pipeline's step.

    It runs as a delegate does: its inputs fill its fields, and it cannot ask anything.

    An agent that routes, or that has no fields, takes a `message`. The output is what it says
    or, if it says nothing, the values that it set. Persistent memory is written once it succeeds.
    """

    def __init__(self, turns: TurnRunner, name: str) -> None:
        agent = turns.services.program.agents[name]
        self._turns = turns
        self.name = name
        self.description = agent.description or agent.goal.source
        takes_message = agent.supervisor or not agent.fields
        self.param_names = [*(["message"] if takes_message else []), *agent.fields]

    async def invoke(self, scope: Scope, inputs: Mapping[str, Any]) -> Any:
        values = json.loads(describe(dict(inputs)))
        await self._turns.prepare()
        services = self._turns.services
        given = values.pop("message", None)
        message = (
            given if isinstance(given, str) else json.dumps(given or values, ensure_ascii=False)
        )
        ctx = AgentContext(
            services=services,
            scope=scope,
            thread=Thread(agent=self.name, variables=values),
            message=message,
            turn_input=message,
            reply=ReplyBuffer(),
            remembered=await memory.recall(scope, services.store, services.program),
            run_child=run_turn,
            ledger=Ledger(scope),
            site=CallSite(returns=True),
        )
        note_source(ctx, list(values), "system")
        hide_values(ctx)
        if given is not None and learns_late(services.program, self.name):
            scope.sensitive.veil()
        before, recalled = ctx.thread.model_copy(deep=True), deepcopy(ctx.remembered)
        outcome = await run_turn(ctx)
        await cancel_unfinished(scope, services.settings)
        if isinstance(outcome, Waiting):
            raise StepError(f"{self.name} asked a question, which a step cannot: {ctx.reply.text}")
        if not isinstance(outcome, Answered | Completed):
            reason = getattr(outcome, "reason", outcome.kind)
            raise StepError(f"{self.name}: {reason}", code=getattr(outcome, "code", outcome.kind))
        await self._remember(ctx, recalled)
        return ctx.reply.text or visible(ctx, values_set(ctx, before))

    async def _remember(self, ctx: AgentContext, before: memory.Remembered) -> None:
        """It goes to the project's store, which need not be the one that holds this run."""
        changes = memory.changes(ctx, before)
        kept = {key.path for key in changes}
        for name, value in ctx.remembered.items():
            reach, _, path = name.partition(":")
            if reach == "user" and value != before.get(name) and not kept & {name, path}:
                raise StepError(
                    f"{self.name} wrote {path}, which is a user's memory, and a pipeline's run has "
                    "no user; give it SCOPE: project, or call the agent in a conversation",
                    code="memory_error",
                    permanent=True,
                )
        if changes:
            store, scope = self._turns.services.store, ctx.scope.next("remember")
            appends = any(write.addition for write in ctx.memory_writes)
            once = digest([scope.idempotency_key, scope.run.claim.started]) if appends else None
            await _REMEMBER.run(scope, lambda _: store.remember(changes, once=once), None)

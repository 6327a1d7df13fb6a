"""A call that an operator has settled as done, without the result that agents go by."""

from itertools import pairwise

from fanfold.abl.program import Call
from fanfold.conversation import events
from fanfold.conversation.agent.confirmation import action_names
from fanfold.conversation.agent.tool_calls import Invocation
from fanfold.conversation.context import AgentContext
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.rules.result_uses import UnknownValues, returns_from, tests_answer_of
from fanfold.conversation.state.outcomes import Completed
from fanfold.engine.errors import IN_DOUBT


def stop_if_undecidable(ctx: AgentContext, made: Invocation, action: Call | None = None) -> None:
    """Let nothing branch on such a result: an ELSE could deny that it is done, or do it again.

    The agent says that it is done, and ends. If a caller would go on with what that leaves unset,
    the call is in doubt again instead.
    """
    if made.presumed is None:
        return
    agents, tool = ctx.services.program.agents, made.tool.name
    if not any(
        each.is_tested for each in UnknownValues.of_call(ctx, made.tool, action).reached(agents)
    ):
        return
    ctx.trace(events.flow_result_unknown, tool=tool)
    if any(
        agents[caller].flow
        or returns_from(agents[caller], child)
        or tests_answer_of(agents[caller], child)
        for caller, child in pairwise((*ctx.site.chain, ctx.agent.name))
    ):
        ctx.scope.side_effects.mark(made.presumed, "in_doubt")
        reason = f"the result of {tool} is needed; settle it with one"
        made.fault, made.key = Fault("tool_error", IN_DOUBT, reason, in_doubt=True), None
    else:
        ctx.say(ctx.line("tool_confirmation_done", **action_names(ctx, tool)))
        made.ends = Completed()

"""A call that an operator has settled as done, without the result that agents go by."""

from fanfold.abl.program import Call
from fanfold.conversation.agent.confirmation import action_names
from fanfold.conversation.agent.tool_calls import Invocation
from fanfold.conversation.context import AgentContext
from fanfold.conversation.error_handlers import Fault
from fanfold.conversation.rules.result_uses import Unknown
from fanfold.conversation.state.outcomes import Completed
from fanfold.engine.errors import IN_DOUBT


def stop_if_undecidable(ctx: AgentContext, made: Invocation, action: Call | None = None) -> None:
    """Let nothing branch on such a result: an ELSE could deny that it is done, or do it again.

    The agent says that it is done, and ends. A caller would go on, so if one needs the result,
    the call is in doubt again.
    """
    if made.presumed is None:
        return
    agents = ctx.services.program.agents
    own = returned = Unknown.of_call(ctx, made.tool, action)
    for name in reversed(ctx.site.chain):
        if (returned := returned.returned_to(agents[name])).is_tested:
            ctx.scope.side_effects.mark(made.presumed, "in_doubt")
            reason = f"{name} needs the result of {made.tool.name}; settle it with one"
            made.fault, made.key = Fault("tool_error", IN_DOUBT, reason, in_doubt=True), None
            ctx.trace("flow_result_unknown", tool=made.tool.name, reason=reason)
            return
    targets = [agents[each.target] for each in ctx.agent.handoffs if each.target in agents]
    if own.is_tested or any(own.inherited_by(target).is_tested for target in targets):
        ctx.trace("flow_result_unknown", tool=made.tool.name)
        ctx.say(ctx.line("tool_confirmation_done", **action_names(ctx, made.tool.name)))
        made.ends = Completed()

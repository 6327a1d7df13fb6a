"""A call that an operator has settled as done, without the result that the flow branches on."""

from fanfold.abl.expressions.values import get_path
from fanfold.abl.program import Call, Flow
from fanfold.conversation.agent.confirmation import action_names
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.state.outcomes import Completed
from fanfold.tools.tool import PRESUMED


def end_if_undecidable(ctx: AgentContext, flow: Flow, call: Call) -> Transition:
    """Say that it is done, and take no branch: an ELSE would tell the customer that it is not."""
    if get_path(ctx.thread.variables, call.store_as or call.tool) != PRESUMED:
        return None
    if all(each.tool != call.tool for each in ctx.scope.side_effects.taken_over()):
        return None
    if _branched_on(flow).isdisjoint(_unknown_paths(ctx, call)):
        return None
    ctx.say(ctx.line("tool_confirmation_done", **action_names(ctx, call.tool)))
    return Completed()


def _unknown_paths(ctx: AgentContext, call: Call) -> set[str]:
    """Those of the fields that the tool's signature promises."""
    returns = ctx.agent.tools[call.tool].returns
    names = {each.name for each in returns.fields if each.required} if returns else set()
    prefixes = [f"{call.store_as}."] if call.store_as else ["", f"{call.tool}."]
    return {prefix + name for name in names - PRESUMED.keys() for prefix in prefixes}


def _branched_on(flow: Flow) -> set[str]:
    """The paths that conditions on results read, and all that those lie under."""
    conditions = [
        branch.condition
        for step in flow.steps.values()
        for branch in (*step.on_result, *(step.on_success.branches if step.on_success else ()))
        if branch.condition is not None
    ]
    paths = [path.split(".") for condition in conditions for path in condition.paths]
    return {".".join(path[:length]) for path in paths for length in range(1, len(path) + 1)}

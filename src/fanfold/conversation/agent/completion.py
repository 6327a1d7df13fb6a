"""COMPLETE: when an agent has finished, and what it says then."""

from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import Completion
from fanfold.conversation import events
from fanfold.conversation.agent.constraints import enforce
from fanfold.conversation.agent.speech import respond, stop
from fanfold.conversation.agent.variables import assign
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.rules.constraints import check_before_results, check_constraints
from fanfold.conversation.state.outcomes import Completed


def true_rule(ctx: AgentContext) -> Completion | None:
    env = ctx.env()
    return next((rule for rule in ctx.agent.complete if rule.when.holds(env)), None)


async def complete(ctx: AgentContext, *, anyway: bool = False, answer: str = "") -> Transition:
    """End the agent if a rule is true, or `anyway`. None says that it has not ended.

    `answer` is its model's text, which is said here if it ends and nothing replaces it.
    """
    progress, rule = ctx.thread.progress, true_rule(ctx)
    if rule is None and not anyway:
        progress.soft_completion = None
        return None
    if move := enforce(ctx, check_constraints(ctx) or check_before_results(ctx)):
        return move
    index = ctx.agent.complete.index(rule) if rule else None
    if rule is not None:
        assign(ctx, rule.sets)
        _snapshot(ctx, rule)
    again = index == progress.soft_completion
    ends = rule is None or rule.terminal or ctx.site.returns or again
    progress.soft_completion = None if ends else index
    ctx.trace(events.agent_complete, rule=rule.when.source if rule else None, terminal=ends)
    if rule is not None and rule.respond is not None:
        if escalating := await respond(ctx, rule.respond):
            return escalating
    else:
        ctx.say(answer)
        if rule is not None and rule.rich and (escalating := await respond(ctx, rule.rich)):
            return escalating
        if not ctx.site.returns and (not ctx.reply.lines or (ends and not anyway)):
            ctx.say(ctx.line("conversation_complete"))
    return Completed() if ends else stop(ctx)


def guards_answers(ctx: AgentContext) -> bool:
    """Whether it has results and never completes, so rules BEFORE returning results judge it."""
    agent = ctx.agent
    never = agent.flow is None and not agent.complete
    has_results = ctx.thread.progress.has_results
    return never and has_results and any(rule.before_results for rule in agent.constraints)


def _snapshot(ctx: AgentContext, rule: Completion) -> None:
    if rule.store is None:
        return
    variables = ctx.thread.variables
    left_out = {rule.store.partition(".")[0], *ctx.agent.sensitive}
    kept = (name for name in variables if name not in left_out and not name.startswith("_"))
    set_path(variables, rule.store, {name: variables[name] for name in kept})

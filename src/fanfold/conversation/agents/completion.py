"""COMPLETE: when an agent has finished, and what it says then."""

from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import Completion
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.fields import enforce
from fanfold.conversation.agents.moves import Move, assign
from fanfold.conversation.agents.speech import respond, stop
from fanfold.conversation.outcomes import Completed
from fanfold.conversation.rules.constraints import check_before_results, check_constraints

MAX_WITHHELD = 3


def true_rule(act: Activation) -> Completion | None:
    env = act.env()
    return next((rule for rule in act.agent.complete if rule.when.holds(env)), None)


async def complete(act: Activation, *, anyway: bool = False, answer: str = "") -> Move:
    """End the agent if a rule is true, or `anyway`. None says that it has not ended.

    `answer` is its model's text, which is said here if it ends and nothing replaces it.
    """
    progress, rule = act.thread.progress, true_rule(act)
    if rule is None and not anyway:
        progress.soft_completion = None
        return None
    if move := _withhold(act):
        return move
    index = act.agent.complete.index(rule) if rule else None
    if rule is not None:
        assign(act, rule.sets)
        _snapshot(act, rule)
    again = index == progress.soft_completion
    ends = rule is None or rule.terminal or act.seat.returns or again
    progress.soft_completion = None if ends else index
    act.trace("agent_complete", rule=rule.when.source if rule else None, terminal=ends)
    if rule is not None and rule.respond is not None:
        if escalating := await respond(act, rule.respond):
            return escalating
    else:
        act.say(answer)
        if not act.seat.returns and (not act.voice.lines or (ends and not anyway)):
            act.say(act.line("conversation_complete"))
    return Completed() if ends else stop(act)


def _withhold(act: Activation) -> Move:
    progress = act.thread.progress
    if progress.withheld < MAX_WITHHELD:
        breach = check_constraints(act) or check_before_results(act)
        if move := enforce(act, breach):
            progress.withheld += 1
            return move
    progress.withheld = 0
    return None


def _snapshot(act: Activation, rule: Completion) -> None:
    if rule.store is None:
        return
    variables = act.thread.variables
    left_out = {rule.store.partition(".")[0], *act.agent.sensitive}
    kept = (name for name in variables if name not in left_out and not name.startswith("_"))
    set_path(variables, rule.store, {name: variables[name] for name in kept})

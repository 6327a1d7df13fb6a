"""Whether two requests ask for the same thing."""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.requests import TrackedRequest


def is_same(ctx: AgentContext, one: TrackedRequest, other: TrackedRequest) -> bool:
    """Whether requests match: by words and values or, if words do not matter, by values alone."""
    shared = one.values.keys() & other.values.keys()
    if one.target != other.target or any(one.values[n] != other.values[n] for n in shared):
        return False
    return one.text.casefold() == other.text.casefold() or has_same_values(ctx, one, other)


def has_same_values(ctx: AgentContext, one: TrackedRequest, other: TrackedRequest) -> bool:
    """Whether both give every value, alike, to a flow that goes by nothing else."""
    target = ctx.services.program.agents.get(one.target or "")
    steps = target.flow.steps.values() if target and target.flow else ()
    by_values = steps and not any(step.reasoning or step.on_input for step in steps)
    whole = one.values and None not in one.values.values()
    return bool(by_values and whole) and (one.to, one.values) == (other.to, other.values)

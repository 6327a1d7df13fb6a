"""Variables that have the name of a tool's parameter, and that its argument cannot stand for."""

from fanfold.abl.expressions.values import Json, has_value
from fanfold.abl.program import Agent
from fanfold.conversation.context import AgentContext


def counts_too(ctx: AgentContext, name: str, argument: Json) -> bool:
    """Whether a rule must hold for the variable as well as for the argument.

    It must for any that has a value. A declared flag, or one that a model has no say in,
    counts even while it is unset.
    """
    agent = ctx.agent
    if name in ctx.host or name in ctx.thread.locked:
        return name not in ("channel", "env")
    stored = agent.memory.persistent.get(name)
    read_only = stored is not None and stored.access == "read"
    if read_only or name in agent.satisfied_by or not ctx.model_access.may_write(name):
        return True
    is_set = has_value(ctx.thread.variables.get(name))
    return is_set or (isinstance(argument, bool) and is_declared(agent, name))


def is_declared(agent: Agent, name: str) -> bool:
    kept = (agent.fields, agent.memory.session, agent.memory.persistent, agent.reported_names)
    return any(name in names for names in kept)
